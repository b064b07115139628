#!/bin/sh
# Fails if a folder of src/ includes from one that it may not (docs/architecture.md has the table).
set -eu
status=0

may_include() {
    if grep -rnE '^#include "[a-z_]+/' "src/$1" | grep -vE "#include \"($1|$2)/"; then
        echo "src/$1 may include only from: $2" >&2
        status=1
    fi
}

may_include base base
may_include symbols base
may_include unwind 'base|symbols'
may_include core 'base|symbols|unwind'
may_include hw 'base|symbols|core'
may_include formats 'base|symbols|core'
may_include ui 'base|symbols|core|formats'

if grep -rnE '^#include <(ncursesw/)?(n?curses|term)\.h>' src | grep -v '^src/ui/'; then
    echo "only src/ui may use ncurses" >&2
    status=1
fi
exit $status
