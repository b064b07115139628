# Completion for ptop, which works out the candidates itself.

# Fails if there are none, and fish then offers files.
function __ptop_find_candidates
    set -l words (commandline -opc)
    set -l typed (commandline -ct | string replace -ra '[\'"]' '')
    set -l program (string replace -r '^~/' $HOME/ -- $words[1])
    command -q $program; or return
    set -g __ptop_candidates ($program --complete $words[2..] "$typed" 2>/dev/null)
    set -q __ptop_candidates[1]
end

complete -c ptop -n __ptop_find_candidates -f -a '(string join \n -- $__ptop_candidates)'
