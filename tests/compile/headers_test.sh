#!/usr/bin/env bash
# What the public headers let a compiler accept, and what they make it refuse.
# usage: headers_test.sh COMPILER
set -euo pipefail
export LC_ALL=C

compiler=$1
strict=(-Wall -Wextra -Wconversion -Wshadow -Wundef -Wcast-qual -pedantic-errors -Werror)
status=0

fail() {
    printf 'FAIL: %s\n' "$@"
    status=1
}

# compile LANGUAGE SOURCE FLAG...
compile() {
    local -A standard=([c]=c11 [c++]=c++17)
    "$compiler" -x "$1" -std="${standard[$1]}" -Iinclude "${@:3}" - <<<"$2" 2>&1
}

# accepts LANGUAGE SOURCE
accepts() {
    compile "$1" "$2" -fsyntax-only "${strict[@]}" || fail "$1 refuses: $2"
}

# refuses LANGUAGE SOURCE REASON [FLAG...]: with no warning flags, so only a hard error counts.
refuses() {
    local said
    if said=$(compile "$1" "$2" -fsyntax-only "${@:4}"); then
        fail "$1 accepts: $2"
    elif ! grep -Eq "error.*($3)" <<<"$said"; then
        fail "$1 refuses for the wrong reason: $2" "$said"
    fi
}

each_header_compiles_alone_and_only_on_64_bit_linux() {
    local header source
    for header in include/thinloop/*.h; do
        source="#include <${header#include/}>"
        accepts c "$source"$'\n'"$source"
        accepts c++ "$source"$'\n'"$source"
        refuses c "$source" 'needs 64-bit Linux' -U__LP64__
    done
    refuses c++ '#include <thinloop/thinloop.h>' 'needs 64-bit Linux' -U__linux__
    if [[ $(uname -m) == x86_64 ]]; then
        refuses c '#include <thinloop/base.h>' 'needs 64-bit Linux' -m32
    fi
}

umbrella_has_every_header_but_those_for_backends_and_other_libraries() {
    local header included
    included=$(compile c '#include <thinloop/thinloop.h>' -M)
    for header in include/thinloop/*.h; do
        [[ $included == *"$header"* || $header =~ /(backend|extension|injector|mock|runtime|sim|tls|wrapper)\.h$ ]] ||
            fail "thinloop.h lacks $header"
    done
}

narrow_handle_cannot_run_or_free_the_loop() {
    local call program='#include <thinloop/loop.h>
        int use(HANDLE *it) { return CALL; }'
    for call in 'tl_loop_run(it)' 'tl_loop_run_once(it, 0)' 'tl_loop_prepare(it, NULL)' \
        'tl_loop_free(it)'; do
        local source=${program/CALL/$call}
        accepts c "${source/HANDLE/tl_loop}"
        accepts c++ "${source/HANDLE/tl_loop}"
        refuses c "${source/HANDLE/tl_ctx}" 'not compatible with any'
        refuses c++ "${source/HANDLE/tl_ctx}" 'cannot convert|no matching function'
    done
}

# handler_of DECLARATION
handler_of() {
    echo "#include <thinloop/handler.h>
        struct payload;
        $1;
        TL_HANDLER(handler, struct payload, function);
        tl_event_fn *used = handler;"
}

handler_of_another_signature_is_an_error() {
    local language declaration
    for language in c c++; do
        accepts $language "$(handler_of 'void function(tl_ctx *, struct payload *)')"
        for declaration in 'int function(tl_ctx *)' 'void function(tl_ctx *, tl_ctx *)' \
            'void function(int)' 'void function(void *)' 'void function(tl_event *)' \
            'void function(tl_loop *)' 'struct other; void function(struct other *)'; do
            refuses $language "$(handler_of "$declaration")" 'a TL_HANDLER function returns void'
        done
    done
    accepts c++ "$(handler_of 'void function(uint32_t) noexcept')"
}

# instructions LANGUAGE SOURCE
instructions() {
    compile "$1" "$2" -O2 -S -o - | grep -E $'^\t[a-z]'
}

handler_costs_nothing_over_one_written_by_hand() {
    local language injected by_hand
    injected=$(handler_of 'void function(uint32_t, struct payload *, tl_ctx *)')
    by_hand=${injected/TL_HANDLER(handler, struct payload, function);/'
        static void handler(tl_ctx *ctx, void *self, const tl_event *event)
        { function(event->interest, (struct payload *)self, ctx); }'}
    [[ $by_hand != *TL_HANDLER* ]]
    for language in c c++; do
        instructions $language "$by_hand" >"$TEST_TMPDIR/by_hand.s"
        instructions $language "$injected" | diff "$TEST_TMPDIR/by_hand.s" - ||
            fail "TL_HANDLER costs something in $language"
    done
}

each_header_compiles_alone_and_only_on_64_bit_linux
umbrella_has_every_header_but_those_for_backends_and_other_libraries
narrow_handle_cannot_run_or_free_the_loop
handler_of_another_signature_is_an_error
handler_costs_nothing_over_one_written_by_hand
exit $status
