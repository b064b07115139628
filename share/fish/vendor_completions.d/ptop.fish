# Completion for ptop, which works out the candidates itself.

function __ptop_candidates
    set -l words (commandline -opc)
    set -l typed (commandline -ct)
    ptop --complete $words[2..] "$typed" 2>/dev/null
end

complete -c ptop -a '(__ptop_candidates)'
