#!/bin/sh
# packages.sh install SET...      installs the missing packages of scripts/packages/SET.txt
# packages.sh explain PACKAGE...  says how to install these, and fails
set -eu
lists=$(dirname "$0")/packages

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

is_installed() {
    dpkg-query -W -f '${Status}\n' "$1" 2>/dev/null | grep -q 'ok installed'
}

# A line of a list is a Debian package, then optionally the only architecture that needs it.
packages_of() {
    for set in "$@"; do
        sed 's/#.*//' "$lists/$set.txt" | while read -r package only; do
            if [ -n "$package" ] && [ "${only:-$(uname -m)}" = "$(uname -m)" ]; then
                echo "$package"
            fi
        done
    done
}

install_missing() {
    if ! command -v apt-get >/dev/null; then
        echo "No apt-get here, so nothing is installed. Debian's names for what is needed:" >&2
        packages_of "$@" | xargs >&2
        return
    fi
    missing=$(for package in $(packages_of "$@"); do is_installed "$package" || echo "$package"; done | xargs)
    [ -n "$missing" ] || return 0
    echo "Installing missing packages: $missing"
    # shellcheck disable=SC2086 # a list of words
    if ! { as_root apt-get update -qq &&
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null; }; then
        echo "That failed. As root, run: apt-get install $missing" >&2
        exit 1
    fi
}

action=$1
shift
case $action in
install) install_missing "$@" ;;
explain)
    echo "ptop needs these packages to build: $*" >&2
    echo "On Debian or Ubuntu: sudo apt-get install $*   (or let 'make run' do it)" >&2
    exit 1
    ;;
*)
    echo "usage: $0 install SET... | explain PACKAGE..." >&2
    exit 2
    ;;
esac
