#!/usr/bin/env bash
# tools/demo fits one screen, shows what it promises, and shows the build's output only on failure.
set -euo pipefail
cd "$(dirname "$0")/../.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
screen=$work/screen

fail() {
    cat "$screen"
    echo "FAIL: $*"
    exit 1
}

fits_the_screen() {
    (($(wc -l <"$screen") <= 30 && $(wc -L <"$screen") <= 80)) || fail "it does not fit 80 by 30"
}

tools/demo >"$screen" 2>&1 || fail "status $?"
fits_the_screen
grep -qE '^  libuv( +[0-9.]+ (us|bytes)){4}$' "$screen" || fail "no figures for libuv"
for backend in io_uring epoll poll; do
    grep -qE "^  $backend( +[0-9.]+){4}$" "$screen" || fail "no figures for $backend"
done
grep -qE 'It drew [0-9]+ faults, and still fails with [1-3]:' "$screen" || fail "no shrunk failure"
! grep -E 'INFO|Loading|MISSED' "$screen" || fail "that is not for the demo"
cat "$screen"

# Too few fds for the last column. The Bazel server is running already, and keeps its own limit.
(ulimit -n 4096 && tools/demo) >"$screen" 2>&1 || fail "status $? with few fds"
fits_the_screen
[[ $(grep -c '^  A figure is missing: .*fds' "$screen") == 1 ]] || fail "no reason for the gap"

printf '#!/bin/sh\necho "the compiler is on fire" >&2; exit 1\n' >"$work/bazel"
chmod +x "$work/bazel"
! PATH=$work:$PATH tools/demo >"$screen" 2>&1 || fail "it passed over a failed build"
grep -q 'on fire' "$screen" || fail "it hid the output of a failed build"
