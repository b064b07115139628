#!/bin/sh
# man-page.sh PTOP PAGE: prints the manual page with its commands rewritten from their --help
set -eu
ptop=$1
page=$2

help_as_roff() {
    # Unescaped, these become typographic marks, and an example cannot be pasted.
    sed -e 's/\\/\\e/g; s/-/\\-/g; s/`/\\(ga/g' -e "s/'/\\\\(aq/g" | awk '
        NR == 1 { sub(/^Usage: /, ""); print ".SS \"" $0 "\""; next }
        NR == 2 { print; next }
        /^$/ { next }
        /^Examples:$/ { print ".PP\nExamples:\n.RS\n.EX"; in_examples = 1; next }
        in_examples { sub(/^  /, ""); print "\\&" $0; next }
        /^[^ ]/ { print ".PP\n.I " $0; next }
        /^                    / { sub(/^ +/, ""); print "\\&" $0; next }
        {
            sub(/^ +/, "")
            gap = match($0, /  +/)
            print ".TP\n\\fB" (gap ? substr($0, 1, gap - 1) : $0) "\\fR"
            if (gap) print "\\&" substr($0, gap + RLENGTH)
        }
        END { print ".EE\n.RE" }'
}

sed '/^\.SH COMMANDS$/q' "$page"
for command in $("$ptop" --complete '' | cut -f1); do
    "$ptop" "$command" --help | help_as_roff
done
sed -n '/^\.SH KEYS$/,$p' "$page"
