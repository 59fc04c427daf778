/* Histograms, gauges, and reading them from another thread. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "tests/conformance/ops/recorder.h"
#include "tests/conformance/virtual_time.h"
#include "tests/support/custom_kinds.h"

static tl_metrics *metrics;
static recorder a, b, c;

static tl_histogram histogram_at(size_t index)
{
    tl_histogram histogram = tl_histogram_make();
    MUST(tl_metrics_histogram(metrics, index, &histogram));
    return histogram;
}

static tl_stats published(void)
{
    tl_stats stats = tl_stats_make();
    MUST(tl_metrics_stats(metrics, &stats));
    return stats;
}

static void take_a_while(tl_ctx *ctx UNUSED, void *arg, const tl_tick *tick UNUSED)
{
    virtual_time.now += *(int64_t *)arg;
}

static void turn_of(int64_t duration_ns)
{
    tl_timer_opts timer = tl_timer_make(take_a_while, &duration_ns);
    MUST(tl_timer_after(fx.ctx, &timer, TL_SEC, NULL));
    ck_assert_int_eq(turn(TL_FOREVER), 1);
}

VIRTUAL_TEST(turns_and_the_lateness_of_timers_are_measured)
{
    turn_of(TL_SEC);
    MUST(tl_metrics_start(fx.ctx, &metrics));
    virtual_time.late_ns = 5;
    for (int i = 1; i <= 100; i++)
        turn_of(i * TL_USEC);
    tl_histogram turns = histogram_at(TL_HISTOGRAM_TURN), late = histogram_at(TL_HISTOGRAM_TIMER);
    ck_assert_str_eq(turns.name, "turn");
    ck_assert(turns.count == 100 && turns.sum_ns == 5050 * TL_USEC &&
              turns.max_ns == 100 * TL_USEC);
    for (int percent = 1; percent <= 100; percent++) {
        int64_t found = tl_histogram_quantile(&turns, percent / 100.0 - 1e-9);
        ck_assert(found >= percent * TL_USEC && found <= percent * TL_USEC * 9 / 8);
    }
    ck_assert(late.count == 100 && late.buckets[5] == 100 && tl_histogram_quantile(&late, 0) == 5);
    memset(turns.buckets, 0, 100 * sizeof *turns.buckets); /* as if an earlier reading had those */
    ck_assert_int_le(tl_histogram_quantile(&turns, 0.9), 100 * TL_USEC - 1);
    tl_histogram none = histogram_at(TL_HISTOGRAM_TASK);
    ck_assert(none.count == 0 && tl_histogram_quantile(&none, 0.5) == 0);
    ck_assert_int_eq(tl_metrics_histogram(metrics, TL_HISTOGRAM_OPERATIONS, &none), -ENOENT);
    MUST(tl_metrics_stop(fx.ctx));
    turn_of(1);
    ck_assert_uint_eq(histogram_at(TL_HISTOGRAM_TURN).count, 100);
    tl_metrics_release(metrics);
}

VIRTUAL_TEST(each_bucket_takes_what_lies_between_its_bound_and_the_one_before)
{
    MUST(tl_metrics_start(fx.ctx, &metrics));
    for (size_t i = 0; i + 1 < TL_HISTOGRAM_BUCKETS; i++) {
        turn_of(tl_histogram_bound(i));
        turn_of(tl_histogram_bound(i) + 1);
    }
    turn_of(TL_SEC * 100000);
    tl_histogram turns = histogram_at(TL_HISTOGRAM_TURN);
    for (size_t i = 0; i < TL_HISTOGRAM_BUCKETS; i++)
        ck_assert_uint_eq(turns.buckets[i], i ? 2 : 1);
    tl_metrics_release(metrics);
}

VIRTUAL_TEST(each_kind_of_operation_has_a_histogram_of_its_latency)
{
    static char byte;
    static struct iovec into = {&byte, 1};
    fd_pair pair = make_socket_pair();
    tl_sub sub = add_paused(pair.near);
    MUST(tl_metrics_start(fx.ctx, &metrics));
    MUST(tl_recv(fx.ctx, sub, op_of(&a), &byte, 1, 0));
    MUST(tl_custom(fx.ctx, sub, op_of(&b), &custom_recv_inline, &into));
    for (int i = 0; i < 2; i++) {
        virtual_time.now += TL_MSEC;
        put(pair.far, "x");
        REPEAT_UNTIL((i ? b : a).finals, turn(0));
    }
    MUST(tl_pwrite_sync(fx.ctx, add_paused(make_file()), op_of(&c), "x", 1, 0));
    AWAIT(&c);
    static const char *const names[] = {"recv", "my recv", "pwrite"};
    for (size_t i = 0; i < 3; i++) {
        tl_histogram found = histogram_at(TL_HISTOGRAM_OPERATIONS + i);
        ck_assert_str_eq(found.name, names[i]);
        ck_assert(found.count == 1 && (i == 2 || found.sum_ns == (int64_t)(i + 1) * TL_MSEC));
    }
    tl_metrics_release(metrics);
}

static int64_t nothing(int fd UNUSED, void *arg UNUSED)
{
    return 0;
}

LOOP_TEST(kinds_past_the_limit_share_a_histogram)
{
    char name[16];
    tl_custom_kind kind = {sizeof kind, name, .run = nothing, .flags = TL_CUSTOM_NONBLOCKING};
    tl_sub sub = add_paused(-1);
    MUST(tl_metrics_start(fx.ctx, &metrics));
    for (int i = 0; i < 70; i++) {
        SYS(snprintf(name, sizeof name, "kind %d", i));
        MUST(tl_custom(fx.ctx, sub, op_of(&a), &kind, NULL));
        AWAIT(&a);
    }
    tl_histogram named = histogram_at(TL_HISTOGRAM_OPERATIONS + 59);
    tl_histogram rest = histogram_at(TL_HISTOGRAM_OPERATIONS + 60);
    ck_assert_str_eq(named.name, "kind 59");
    ck_assert_str_eq(rest.name, "other");
    ck_assert_uint_eq(rest.count, 10);
    tl_metrics_release(metrics);
}

static void ignore(tl_ctx *ctx UNUSED, tl_task *task UNUSED, int status UNUSED)
{
}

LOOP_TEST_EACH(a_posted_tasks_wait_is_measured_whenever_the_remote_was_made, 2)
{
    static tl_task task = {.on_run = ignore};
    tl_remote *remote = NULL;
    if (_i)
        MUST(tl_remote_acquire(fx.ctx, &remote));
    MUST(tl_metrics_start(fx.ctx, &metrics));
    if (!_i)
        MUST(tl_remote_acquire(fx.ctx, &remote));
    int64_t before = monotonic_ns();
    MUST(tl_remote_post(remote, &task));
    int64_t after = monotonic_ns();
    WAIT_UNTIL(monotonic_ns() > after + TL_MSEC);
    turn(0);
    MUST(tl_defer(fx.ctx, tl_no_sub(), &task));
    turn(0);
    tl_histogram waits = histogram_at(TL_HISTOGRAM_TASK);
    ck_assert(waits.count == 1 && waits.sum_ns >= TL_MSEC &&
              waits.sum_ns <= monotonic_ns() - before);
    tl_remote_release(remote);
    tl_metrics_release(metrics);
}

static void keep(recorder *record)
{
    if (record->last.buf)
        MUST(tl_buf_keep(fx.ctx, record->last.buf));
}

TEST(gauges_follow_subscribers_operations_work_and_buffers)
{
    static gate held;
    static recorder work[3];
    tl_loop_opts opts = fixture_opts();
    opts.max_workers = 1;
    open_loop(opts);
    fd_pair pair = make_socket_pair();
    tl_sub sub = add_paused(pair.near), owner = add_paused(-1);
    make_pool(3, 8);
    a.then = keep;
    MUST(tl_recv_stream(fx.ctx, sub, op_of(&a), make_pool(4, 8)));
    for (int i = 0; i < COUNT_OF(work); i++)
        MUST(tl_work(fx.ctx, owner, op_of(&work[i]), wait_at_gate, &held));
    put(pair.far, "x");
    RUN_UNTIL(a.calls == 1 && held.entered && loop_stats().queued_work == 2);
    tl_stats stats = loop_stats();
    ck_assert(stats.subscribers == 2 && stats.operations == 4);
    ck_assert(stats.free_buffers == 6 && stats.completions == 1);
    MUST(tl_delete(fx.ctx, owner));
    ck_assert(loop_stats().queued_work == 0 && loop_stats().subscribers == 1);
    held.open = true;
    RUN_UNTIL(loop_stats().operations == 1);
    ck_assert(loop_stats().completions == 4 && loop_stats().queued_work == 0);
}

TEST(work_that_has_been_done_is_not_queued_though_the_loop_has_yet_to_hear)
{
    static gate open = {.open = true};
    static recorder work[20];
    tl_loop_opts opts = virtual_time_opts();
    opts.max_workers = 1;
    open_loop(opts);
    for (int i = 0; i < COUNT_OF(work); i++)
        MUST(tl_work(fx.ctx, add_paused(-1), op_of(&work[i]), wait_at_gate, &open));
    turn(0);
    WAIT_UNTIL(open.entered == COUNT_OF(work));
    ck_assert_uint_eq(loop_stats().queued_work, 0);
}

static _Atomic bool is_stuck, has_read;

static void get_stuck(tl_ctx *ctx UNUSED, tl_task *task UNUSED, int status UNUSED)
{
    is_stuck = true;
    WAIT_UNTIL(has_read);
}

static void *read_meanwhile(void *arg UNUSED)
{
    for (uint64_t turns = 0; !is_stuck; sched_yield()) {
        uint64_t now = histogram_at(TL_HISTOGRAM_TURN).count;
        EXPECT(now >= turns && published().subscribers == 1);
        turns = now;
    }
    EXPECT(histogram_at(TL_HISTOGRAM_TURN).count == 1000 && published().turns == 1000);
    has_read = true;
    return NULL;
}

LOOP_TEST(another_thread_reads_while_the_loop_runs_is_stuck_and_has_gone)
{
    static tl_task task = {.on_run = get_stuck};
    add_paused(-1);
    MUST(tl_metrics_start(fx.ctx, &metrics));
    pthread_t reader;
    MUST(-pthread_create(&reader, NULL, read_meanwhile, NULL));
    for (int i = 0; i < 1000; i++)
        turn(0);
    MUST(tl_defer(fx.ctx, tl_no_sub(), &task));
    turn(0);
    MUST(-pthread_join(reader, NULL));
    close_loop();
    ck_assert(published().turns == 1001 && published().subscribers == 0);
    tl_metrics_release(metrics);
}
