#!/usr/bin/env bash
# smoke_test.sh BENCH [--peers]: the benchmark runs, and its subjects' own checks pass. No timing is
# asserted. With --peers it must have every peer, and otherwise it must say that it has none.
set -euo pipefail
bench=$1
peers=${2:-}
cd "$TEST_SRCDIR/$TEST_WORKSPACE"
out=$TEST_TMPDIR/out err=$TEST_TMPDIR/err
interval='\[[0-9.]+, [0-9.]+\]'

fail() {
    echo "FAILED: $*" >&2
    cat "$out" "$err" >&2
    exit 1
}

quick() {
    "$bench" --quick --dir "$TEST_TMPDIR" --examples tools/examples "$@" >"$out" 2>"$err" ||
        fail "status $? from $*"
}

refused() {
    local cause=$1 status=0
    shift
    "$bench" "$@" >"$out" 2>"$err" || status=$?
    [[ $status == 2 && ! -s $out && $(wc -l <"$err") == 1 ]] || fail "$* gave status $status"
    grep -qF -e "$cause" "$err" || fail "$* did not mention $cause"
}

bad_arguments_get_one_line_and_status_2() {
    refused "'dispatch/none'" dispatch/all-16 dispatch/none
    refused --fast --fast
    refused --svg --svg
    refused "'none'" --serve none
    refused "'3x'" --starts 3x
    refused "'0'" --starts 0
    refused "'0'" --seconds 0
    refused "'1%'" --precision 1%
    refused "'nan'" --precision nan
    refused "cannot be given with" --starts 3 --seconds 3
    refused "No such file" --dir "$TEST_TMPDIR/none"
    refused "No such file" --markdown "$TEST_TMPDIR/none/page.md"
    refused "No such file" --headlines "$TEST_TMPDIR/none/page.md"
    refused "directory" --svg "$out"
}

a_name_selects_its_rows_and_their_baselines() {
    quick --list dispatch/one-of-10/epoll
    [[ $(<"$out") == $'dispatch/one-of-10/bare\ndispatch/one-of-10/epoll' ]] || fail "a whole name"
    quick --list dispatch/one-of-10
    ! grep -q one-of-100 "$out" || fail "a whole part matched a longer one"
    quick --list dispatch/all-16/io
    grep -qx dispatch/all-16/io_uring-edge "$out" || fail "a prefix"
}

a_row_with_another_baseline_is_also_compared_with_the_first_subject() {
    quick --list latency/p50/epoll-spin
    [[ $(<"$out") == "$(printf 'latency/p50/%s\n' libuv{,-spin} bare-spin epoll-spin)" ]] ||
        fail "its rows"
}

a_page_keeps_its_prose_and_gets_one_set_of_tables() {
    local page=$TEST_TMPDIR/page.md
    printf '%s\n' before '<!-- bench dispatch -->' stale '<!-- /bench dispatch -->' after >"$page"
    for _ in 1 2; do
        quick --starts 2 --markdown "$page" --svg "$TEST_TMPDIR/charts" dispatch/all-16/epoll
    done
    [[ $(grep -xE 'before|stale|after' "$page") == $'before\nafter' ]] || fail "$(<"$page")"
    [[ $(grep -c '^| .epoll. | [0-9]' "$page") == 1 ]] || fail "$(<"$page")"
    grep -qE "^\| .epoll. \| .*\([0-9.]+ $interval\)" "$page" || fail "no interval: $(<"$page")"
    grep -qF -- '-- --quick --starts 2 dispatch' "$page" || fail "another command: $(<"$page")"
    grep -q '>epoll</text>' "$TEST_TMPDIR/charts/dispatch-all.svg" || fail "no chart"
}

a_sweep_is_drawn_with_a_line_for_each_subject() {
    quick --svg "$TEST_TMPDIR/sweep" load/{p50,cpu}-{50,100}k/epoll
    if grep -q 'needs 2 CPUs' "$out"; then
        echo "SKIP a_sweep_is_drawn_with_a_line_for_each_subject: it needs 2 CPUs"
        return
    fi
    [[ $(grep -cE "points='([-0-9.]+,[-0-9.]+ ){2}'" "$TEST_TMPDIR/sweep/load.svg") == 2 ]] ||
        fail "$(<"$TEST_TMPDIR/sweep/load.svg")"
}

# The cell must be the ratio that the full table has for the same pair.
the_headlines_are_those_of_the_run() {
    local pages=("$TEST_TMPDIR"/{one,two}.md) ratio
    printf '%s\n' before '<!-- bench headlines -->' stale '<!-- /bench headlines -->' >"${pages[0]}"
    quick --csv --headlines "${pages[0]}" --headlines "${pages[1]}" files/cached-read/epoll
    ratio=$(awk -F, '$1 == "files/cached-read/epoll" { print $5 }' "$out")
    [[ $(grep -xE 'before|stale' "${pages[0]}") == before ]] || fail "$(<"${pages[0]}")"
    for page in "${pages[@]}"; do
        awk -F'|' -v ratio="$ratio" '/^\| [A-Z].*libuv,/ { rows++; off = $5 - ratio; uring = $4 }
            END { exit !(rows == 1 && uring == " " && off * off < 0.006 ^ 2) }' "$page" ||
            fail "$(<"$page")"
    done
}

# The number of starts behind a row's ratio, from a text report.
starts_of() {
    sed -nE "s|^$1 .* $interval +([0-9]+)  [a-z]+\$|\1|p" "$out"
}

starts_go_on_until_a_ratio_settles_or_the_time_is_up() {
    local row=dispatch/all-16/epoll
    quick --starts 4 $row
    [[ $(starts_of $row) == 4 ]] || fail "--starts"
    quick --seconds 3600 --precision 100 $row
    (($(starts_of $row) >= 10)) || fail "settled too soon"
    quick --seconds 1 --precision 0.000001 $row
    (($(starts_of $row) >= 3)) || fail "too few starts"
}

one_start_leaves_a_target_undecided() {
    "$bench" --starts 1 dispatch/all-256/epoll >"$out" 2>"$err" || fail "status $?"
    grep -qE '^dispatch/all-256/epoll .*1.03 of bare +undecided$' "$out" || fail "the verdict"
}

# Were the kernel to take the messages, a server that copies them would seem to need no memory.
lagging_readers_leave_the_copies_in_the_server() {
    quick --csv tcp/fanout-bytes/epoll-copy
    if grep -q 'needs 2 CPUs' "$err"; then
        echo "SKIP lagging_readers_leave_the_copies_in_the_server: it needs 2 CPUs"
        return
    fi
    # A quick run has 21 readers.
    awk -F, '/epoll-copy/ { held = $2 } END { exit held < 21 * 48 * 1024 }' "$out" || fail "too little"
}

absent_peers_are_named() {
    quick dispatch/all-16/lib tls/bulk/epoll
    for package in libev-dev libevent-dev libssl-dev libuv1-dev; do
        grep -q "built without $package" "$out" || fail "no word of $package"
    done
}

a_subject_that_fails_fails_the_run() {
    local status=0
    mkdir "$TEST_TMPDIR/broken"
    ln -s /bin/false "$TEST_TMPDIR/broken/echo"
    "$bench" --quick --examples "$TEST_TMPDIR/broken" echo/cpu/epoll >"$out" 2>"$err" || status=$?
    if grep -q 'needs 2 CPUs' "$out"; then
        echo "SKIP a_subject_that_fails_fails_the_run: it needs 2 CPUs"
        return
    fi
    [[ $status == 1 ]] || fail "status $status"
    grep -q 'epoll.*FAILED' "$out" || fail "the row was not named"
}

# every_row_is_measured PREFIX...: unless this machine or this build rules it out.
every_row_is_measured() {
    local excuses='no edge mode|the hard limit is'
    [[ -n $peers ]] || excuses+='|built without'
    [[ -n ${THINLOOP_NO_SKIP:-} ]] || excuses+='|the kernel refuses|O_DIRECT|needs 2 CPUs'
    quick --csv "$@"
    ! grep -vE "$excuses" "$err" || fail "rows were left out"
    [[ $(head -n 1 "$out") == name,value,unit,baseline,ratio ]] || fail "the heading"
    ! tail -n +2 "$out" | grep -vE '^[^,]+,-?[0-9.]+,(ns|bytes|x|%),(,|[^,]+,[^,]+)$' || fail "a row"
    for prefix; do
        grep -q "^$prefix" "$out" || grep -q "Left out .${prefix%%/*}" "$err" ||
            fail "nothing of $prefix"
    done
}

if [[ -n $peers ]]; then
    every_row_is_measured dispatch/all-16/lib post/throughput/lib timers/rearm-1000/lib \
        timers/rearm-random-1000/lib timers/lateness-p50/lib latency/p50/lib \
        files/{randread-qd32,cached-read,commit,open}/lib \
        tcp/{echo-1,echo-256,bulk,idle-bytes}/lib \
        tcp/{reply-p50,fanout,fanout-bytes,file}/lib udp/{echo,bulk}/lib kv/{get,incr-logged}/epoll \
        tls/{echo-256,bulk,handshake,idle-bytes}
    the_headlines_are_those_of_the_run
else
    bad_arguments_get_one_line_and_status_2
    a_name_selects_its_rows_and_their_baselines
    a_row_with_another_baseline_is_also_compared_with_the_first_subject
    a_page_keeps_its_prose_and_gets_one_set_of_tables
    starts_go_on_until_a_ratio_settles_or_the_time_is_up
    one_start_leaves_a_target_undecided
    lagging_readers_leave_the_copies_in_the_server
    absent_peers_are_named
    a_subject_that_fails_fails_the_run
    every_row_is_measured dispatch/one-of-10x4 dispatch/all-256 dispatch/delete post/throughput \
        post/round-trip/spin timers/rearm-1000 timers/lateness latency/p50/{io_uring,bare}- files \
        tcp/{echo-1,echo-256,bulk,churn}/{epoll,io_uring,liburing} \
        tcp/idle-bytes/{epoll,io_uring} tcp/{reply-p50,fanout,fanout-bytes,file} udp/{echo,bulk} \
        latency/{busy-p50,sparse-cpu}/epoll-adaptive echo/cpu/epoll sim
    a_sweep_is_drawn_with_a_line_for_each_subject
fi
