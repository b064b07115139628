# shellcheck shell=sh
# Functions that every step in a guest can call.

# Runs a program without privilege.
as_user() {
    # shellcheck disable=SC2016 # for the user's shell to expand
    su nobody -c 'PATH=$0 exec "$@"' -- "$PATH" "$@"
}

# Runs a program in the background until the step ends, and sets $pid.
start() {
    "$@" &
    pid=$!
    started="${started:-} $pid"
    trap 'kill $started 2>/dev/null || true' EXIT
}
