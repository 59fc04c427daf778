#!/usr/bin/env bash
# Each of the three library targets brings its own backends, and liburing only if it needs it.
set -euo pipefail

# describe TARGET: its backends, then "liburing" if it loads or contains any of that.
describe() {
    local program=tests/compile/with_$1
    "$program"
    if readelf --wide --dynamic --syms "$program" | grep -E 'liburing|\bio_uring_' >/dev/null; then
        echo liburing
    fi
}

expect() {
    diff -u <(printf '%s\n' "${@:2}") <(describe "$1")
}

expect thinloop io_uring epoll poll liburing
expect thinloop_io_uring io_uring liburing
expect thinloop_epoll epoll
