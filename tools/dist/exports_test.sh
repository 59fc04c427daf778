#!/usr/bin/env bash
# For each of the three libraries: its export list, its public headers, and its shared and static
# forms name the same functions, and it needs no library that it should not.
set -euo pipefail
export LC_ALL=C

status=0

fail() {
    echo "$1"
    status=1
}

# listed LIST
listed() {
    sed -En 's/^ *(tl_\w+);$/\1/p' "$1"
}

# declared HEADER...: in those very files, and not in what they include.
declared() {
    printf '#include "%s"\n' "$@" |
        gcc -xc -Iinclude -fsyntax-only -aux-info "$TEST_TMPDIR/prototypes" -
    grep -Ff <(printf '/* %s:\n' "$@") "$TEST_TMPDIR/prototypes" |
        sed -En 's|^.* extern [^(]*\b(\w+) \(.*|\1|p'
}

# exported SHARED_LIBRARY
exported() {
    nm --dynamic --extern-only --defined-only "$1" |
        awk '$2 != "A" { sub(/@.*/, "", $3); print $3 }'
}

# archived STATIC_LIBRARY: it hides nothing, so all else in it must have the internal prefix.
archived() {
    nm --extern-only --defined-only "$1" | awk 'NF == 3 && $3 !~ /^(tl)?__/ { print $3 }'
}

# matches LIST LABEL: compares the names on its input with the list.
matches() {
    sort -u | diff -U0 --label listed --label "$2" <(listed "$1" | sort) -
}

# check_names LIBRARY LIST HEADER...
check_names() {
    local advice="List each new public function of $1 in the last node of $2."
    declared "${@:3}" | matches "$2" "declared in the headers" || fail "$advice"
    exported "tools/dist/$1.so.1" | matches "$2" "exported by $1.so.1" || fail "$advice"
    archived "tools/dist/$1.a" | matches "$2" "defined by $1.a" || fail "$advice"
}

# dynamic LIBRARY TAG: the values of that tag in the shared library's dynamic section.
dynamic() {
    readelf --dynamic "tools/dist/$1.so.1" | sed -En "s/.*\($2\).*\[(.*)\]/\1/p"
}

# check_linking LIBRARY NEEDED...: besides libc.
check_linking() {
    [[ $(dynamic "$1" SONAME) == "$1.so.1" ]] || fail "The soname of $1 must be $1.so.1."
    dynamic "$1" NEEDED | sed -E '/^(libc\.|ld-)/d; s/\.so.*//' | sort |
        diff <(printf '%s\n' "${@:2}" | sort) - || fail "$1 must need libc and only these: ${*:2}."
    if dynamic "$1" 'R.*PATH' | grep _solib; then
        fail "$1 must not search Bazel's folders."
    fi
}

mapfile -t headers < <(printf '%s\n' include/thinloop/*.h | grep -vE '/(sim|tls).h')
check_names libthinloop tools/dist/exports.lds "${headers[@]}"
check_linking libthinloop liburing

check_names libthinloop-tls tools/dist/exports-tls.lds include/thinloop/tls.h
check_linking libthinloop-tls libthinloop libssl libcrypto

check_names libthinloop-sim tools/dist/exports-sim.lds include/thinloop/sim.h
check_linking libthinloop-sim libthinloop
exit $status
