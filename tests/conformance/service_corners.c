/* Corners of channels, slow reports and posting. */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/conformance/probe.h"

static int calls;

static void count_and_disable(tl_ctx *ctx, void *arg UNUSED, tl_channel channel)
{
    calls++;
    MUST(tl_channel_disable_all(ctx, channel));
}

static void read_once(tl_ctx *ctx, void *arg, tl_channel channel, int64_t now UNUSED)
{
    count_and_disable(ctx, arg, channel);
}

static tl_channel add_reading(const tl_channel_opts *opts)
{
    tl_channel channel;
    MUST(tl_channel_add(fx.ctx, opts, &channel));
    MUST(tl_channel_set_reading(fx.ctx, channel, true));
    return channel;
}

/* The condition is level-triggered, so a channel that tells nobody has the loop spin for good. */
static void expect_on_read_to_hear(int fd)
{
    tl_channel_opts opts = tl_channel_make(fd, NULL);
    opts.on_read = read_once;
    add_reading(&opts);
    RUN_UNTIL(calls || loop_stats().events > 100);
    ck_assert_int_eq(calls, 1);
}

LOOP_TEST(a_channel_with_no_on_close_reads_the_end_of_a_pipe)
{
    fd_pair pipe = make_pipe();
    close(pipe.far);
    expect_on_read_to_hear(pipe.near);
}

LOOP_TEST(a_channel_with_no_on_error_reads_the_error)
{
    int fd = close_at_end(SYS(socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)));
    int other = close_at_end(SYS(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)));
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    SYS(bind(other, (struct sockaddr *)&address, sizeof address));
    address = address_of(other);
    /* Connected to itself, it keeps its port and refuses everybody else. */
    SYS(connect(other, (struct sockaddr *)&address, sizeof address));
    SYS(connect(fd, (struct sockaddr *)&address, sizeof address));
    put(fd, "x");
    await_fd(fd, POLLERR);
    expect_on_read_to_hear(fd);
}

LOOP_TEST(a_channel_on_a_terminal_that_hangs_up_is_closed)
{
    int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (master < 0)
        skip("no pseudo-terminals");
    SYS(unlockpt(master));
    int terminal = SYS(open(ptsname(master), O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC));
    tl_channel_opts opts = tl_channel_make(close_at_end(terminal), NULL);
    opts.on_close = count_and_disable;
    add_reading(&opts);
    close(master);
    RUN_UNTIL(calls || loop_stats().events > 100);
    ck_assert_int_eq(calls, 1);
}

static tl_slow_report last_report;
static int reports;

static void keep_report(tl_ctx *ctx UNUSED, void *arg UNUSED, const tl_slow_report *report)
{
    last_report = *report;
    reports++;
}

static void take_time(tl_ctx *ctx, void *arg UNUSED)
{
    for (int64_t start = tl_clock(ctx); tl_clock(ctx) == start;)
        continue;
}

static int64_t slow_call(tl_ctx *ctx, void *arg)
{
    take_time(ctx, arg);
    return 0;
}

static void *call_slowly(void *remote)
{
    MUST(tl_remote_call(remote, slow_call, NULL, TL_FOREVER, NULL));
    return NULL;
}

LOOP_TEST(a_slow_blocking_call_is_reported_with_its_own_function)
{
    MUST(tl_report_slow(fx.ctx, 0, keep_report, NULL));
    pthread_t caller;
    MUST(-pthread_create(&caller, NULL, call_slowly, loop_remote()));
    RUN_UNTIL(reports);
    MUST(-pthread_join(caller, NULL));
    EXPECT(last_report.function == (tl_any_fn *)slow_call);
    ck_assert_int_eq(reports, 1);
}

LOOP_TEST(a_channels_slow_drop_is_reported_with_its_own_function)
{
    tl_channel_opts opts = tl_channel_make(make_eventfd(), NULL);
    opts.on_drop = take_time;
    tl_channel channel = add_reading(&opts);
    MUST(tl_report_slow(fx.ctx, 0, keep_report, NULL));
    MUST(tl_delete(fx.ctx, channel.sub));
    EXPECT(last_report.function == (tl_any_fn *)take_time);
    ck_assert_int_eq(reports, 1);
}

LOOP_TEST(a_timers_slow_drop_is_reported_with_its_owner)
{
    tl_timer_opts opts = tl_timer_make(tally_tick, &calls);
    opts.on_drop = take_time;
    opts.owner = add_paused(-1);
    tl_timer timer;
    MUST(tl_timer_after(fx.ctx, &opts, HOUR, &timer));
    MUST(tl_report_slow(fx.ctx, 0, keep_report, NULL));
    MUST(tl_timer_cancel(fx.ctx, timer));
    ck_assert_int_eq(reports, 1);
    ck_assert_uint_eq(last_report.sub.bits, opts.owner.bits);
}

enum {
    POSTERS = 2
};

static atomic_long accepted, runs;
static atomic_int finished;
static tl_task shared;

static void count_run(tl_ctx *ctx UNUSED, tl_task *task UNUSED, int status UNUSED)
{
    /* Each poster may have one post that it has yet to count. */
    EXPECT(++runs <= accepted + POSTERS);
}

static void offer(tl_remote *remote)
{
    int error = tl_remote_post(remote, &shared);
    EXPECT(!error || error == -EBUSY);
    if (!error)
        accepted++;
}

static void *keep_offering(void *remote)
{
    for (int64_t end = monotonic_ns() + 300 * TL_MSEC; monotonic_ns() < end;)
        for (int i = 0; i < 100; i++)
            offer(remote);
    finished++;
    return NULL;
}

LOOP_TEST(a_task_that_two_threads_keep_offering_runs_once_for_each_acceptance)
{
    shared = tl_task_make(count_run, NULL);
    pthread_t posters[POSTERS];
    for (int i = 0; i < POSTERS; i++)
        MUST(-pthread_create(&posters[i], NULL, keep_offering, loop_remote()));
    RUN_UNTIL(finished == POSTERS);
    for (int i = 0; i < POSTERS; i++)
        MUST(-pthread_join(posters[i], NULL));
    turn(0);
    ck_assert_int_eq(runs, accepted);
}
