/* Channels: a callback for each condition. */
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/conformance/probe.h"

static tl_channel channel;
static fd_pair pair;
static void (*after_callback)(void);

static void called(void *arg, tl_channel which, const char *name)
{
    EXPECT(which.sub.bits == channel.sub.bits && arg == &channel);
    trace(name);
    if (after_callback)
        after_callback();
}

static void on_close(tl_ctx *ctx UNUSED, void *arg, tl_channel which)
{
    called(arg, which, "close");
}

static void on_error(tl_ctx *ctx UNUSED, void *arg, tl_channel which)
{
    called(arg, which, "error");
}

static void on_read(tl_ctx *ctx, void *arg, tl_channel which, int64_t now)
{
    EXPECT(now == tl_now(ctx));
    called(arg, which, "read");
}

static void on_write(tl_ctx *ctx UNUSED, void *arg, tl_channel which)
{
    called(arg, which, "write");
}

static void on_drop(tl_ctx *ctx UNUSED, void *arg)
{
    EXPECT(arg == &channel);
    trace("drop");
}

static void add_channel(int fd, bool reading, bool writing)
{
    tl_channel_opts opts = tl_channel_make(fd, &channel);
    opts.on_close = on_close;
    opts.on_error = on_error;
    opts.on_read = on_read;
    opts.on_write = on_write;
    opts.on_drop = on_drop;
    opts.flags = TL_OWN_FD;
    MUST(tl_channel_add(fx.ctx, &opts, &channel));
    ck_assert(!tl_channel_is_reading(fx.ctx, channel) && !tl_channel_is_writing(fx.ctx, channel));
    MUST(tl_channel_set_reading(fx.ctx, channel, reading));
    MUST(tl_channel_set_writing(fx.ctx, channel, writing));
}

static void expect_event(const char *callbacks)
{
    uint64_t before = loop_stats().events;
    RUN_UNTIL(loop_stats().events > before);
    expect_trace(callbacks);
}

static void expect_no_event(void)
{
    settle();
    expect_trace("");
    expect_idle();
}

/* A socket that is readable, writable, in error and hung up, all at once. */
static int reset_socket(void)
{
    pair = make_tcp_pair();
    put(pair.far, "unread");
    await_fd(pair.near, POLLIN);
    reset_connection(pair.far);
    await_fd(pair.near, 0);
    return pair.near;
}

LOOP_TEST(reading_and_writing_are_switched_separately)
{
    add_channel(make_fired_eventfd(), false, false);
    expect_no_event();
    MUST(tl_channel_set_writing(fx.ctx, channel, true));
    ck_assert(!tl_channel_is_reading(fx.ctx, channel) && tl_channel_is_writing(fx.ctx, channel));
    expect_event("write");
    MUST(tl_channel_set_reading(fx.ctx, channel, true));
    MUST(tl_channel_set_writing(fx.ctx, channel, false));
    ck_assert(tl_channel_is_reading(fx.ctx, channel) && !tl_channel_is_writing(fx.ctx, channel));
    expect_event("read");
    MUST(tl_channel_set_writing(fx.ctx, channel, true));
    MUST(tl_channel_disable_all(fx.ctx, channel));
    ck_assert(!tl_channel_is_reading(fx.ctx, channel) && !tl_channel_is_writing(fx.ctx, channel));
    expect_no_event();
}

LOOP_TEST(error_comes_before_read_and_read_before_write)
{
    add_channel(reset_socket(), true, true);
    expect_event("error read write");
}

LOOP_TEST(with_reading_disabled_a_hang_up_is_a_close_and_comes_first)
{
    add_channel(reset_socket(), false, true);
    expect_event("close error write");
}

LOOP_TEST(close_waits_until_nothing_is_left_to_read)
{
    pair = make_pipe();
    put(pair.far, "last words");
    SYS(close(pair.far));
    add_channel(pair.near, true, false);
    expect_event("read");
    MUST(tl_channel_set_reading(fx.ctx, channel, false));
    settle();
    drain(pair.near);
    MUST(tl_channel_set_reading(fx.ctx, channel, true));
    expect_event("close");
}

static void delete_channel(void)
{
    MUST(tl_delete(fx.ctx, channel.sub));
    ck_assert(!tl_channel_is_reading(fx.ctx, channel));
    trace("deleted");
}

static void stop_writing(void)
{
    MUST(tl_channel_set_writing(fx.ctx, channel, false));
}

static void stop_everything(void)
{
    MUST(tl_channel_disable_all(fx.ctx, channel));
}

LOOP_TEST(a_channel_deleted_by_one_callback_gets_no_other)
{
    after_callback = delete_channel;
    add_channel(reset_socket(), true, true);
    expect_event("error deleted drop");
    ck_assert(!is_open(pair.near));
    ck_assert_int_eq(tl_channel_set_reading(fx.ctx, channel, true), -ENOENT);
    ck_assert_int_eq(tl_channel_disable_all(fx.ctx, channel), -ENOENT);
}

LOOP_TEST_EACH(interest_is_checked_again_between_callbacks, 2)
{
    after_callback = _i ? stop_everything : stop_writing;
    add_channel(reset_socket(), true, true);
    expect_event(_i ? "error" : "error read");
}

LOOP_TEST(every_callback_is_optional)
{
    tl_channel_opts opts = tl_channel_make(reset_socket(), NULL);
    MUST(tl_channel_add(fx.ctx, &opts, &channel));
    MUST(tl_channel_set_writing(fx.ctx, channel, true));
    expect_event("");
    MUST(tl_channel_set_reading(fx.ctx, channel, true));
    expect_event("");
}

LOOP_TEST(a_channel_is_refused_as_a_subscriber_would_be)
{
    tl_channel_opts opts = tl_channel_make(make_file(), "drop");
    MUST(tl_channel_add(fx.ctx, &opts, &channel));
    ck_assert_int_eq(tl_channel_set_reading(fx.ctx, channel, true), -EPERM);
    ck_assert(!tl_channel_is_reading(fx.ctx, channel));
    opts.on_drop = trace_drop;
    ck_assert_int_eq(tl_channel_add(fx.ctx, &opts, &channel), -EEXIST);
    opts.fd = make_eventfd();
    opts.flags = 0x8000;
    ck_assert_int_eq(tl_channel_add(fx.ctx, &opts, &channel), -EINVAL);
    expect_trace("");
}

static bool try_retain(void *alive)
{
    trace(*(bool *)alive ? "retain" : "gone");
    return *(bool *)alive;
}

static void release(void *alive UNUSED)
{
    trace("release");
}

LOOP_TEST(a_plain_subscriber_does_not_pass_for_a_channel)
{
    tl_channel impostor = {add_paused(make_eventfd())};
    ck_assert_int_lt(tl_channel_tie(fx.ctx, impostor, NULL, try_retain, release), 0);
}

LOOP_TEST(a_tied_owner_lives_through_the_callbacks_and_once_gone_silences_them)
{
    static bool alive = true;
    add_channel(reset_socket(), true, true);
    MUST(tl_channel_tie(fx.ctx, channel, &alive, try_retain, release));
    expect_event("retain error read write release");
    alive = false;
    expect_event("gone");
    ck_assert(!tl_channel_is_reading(fx.ctx, channel) && !tl_channel_is_writing(fx.ctx, channel));
    expect_no_event();
}

LOOP_TEST(a_tied_owner_is_released_even_if_a_callback_deletes_the_channel)
{
    static bool alive = true;
    after_callback = delete_channel;
    add_channel(make_fired_eventfd(), true, false);
    MUST(tl_channel_tie(fx.ctx, channel, &alive, try_retain, release));
    expect_event("retain read deleted release drop");
}

static int calls;

static void count_and_disable(tl_ctx *ctx, void *arg UNUSED, tl_channel which)
{
    calls++;
    MUST(tl_channel_disable_all(ctx, which));
}

static void read_once(tl_ctx *ctx, void *arg, tl_channel which, int64_t now UNUSED)
{
    count_and_disable(ctx, arg, which);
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
