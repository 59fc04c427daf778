/* Replies under tl_loop_run, which may sleep through the success of a write. The peer is another
 * thread, so that nothing else wakes the loop. */
#include <pthread.h>

#include <thinloop/extension.h>

#include "tests/net/probe.h"

static tl_conn conn;
static int peer, reason = 1, replies, drains;
static void (*after_reply)(tl_ctx *ctx);

static void echo(tl_ctx *ctx, void *self UNUSED, tl_conn id, tl_buffer *input)
{
    MUST(tl_conn_send(ctx, id, input->data, input->size));
    tl_buffer_consume(input, input->size);
    replies++;
    if (after_reply)
        after_reply(ctx);
}

static void quit(tl_ctx *ctx, void *self UNUSED, tl_conn id UNUSED, int why)
{
    reason = why;
    MUST(tl_quit(ctx));
}

static void give_up(tl_ctx *ctx UNUSED, void *arg UNUSED, const tl_tick *tick UNUSED)
{
    ck_abort_msg("the loop slept through something that was waited for");
}

static tl_conn_opts echo_opts(void)
{
    tl_conn_opts opts = tl_conn_make(echo, NULL);
    opts.on_close = quit;
    opts.flags = TL_CONN_NODELAY;
    return opts;
}

static void serve(tl_conn_opts opts, void *(*play_peer)(void *))
{
    fd_pair pair = make_tcp_pair();
    peer = pair.far;
    MUST(tl_conn_adopt(fx.ctx, &opts, SYS(dup(pair.near)), &conn, NULL));
    close(pair.near);
    tl_timer_opts timer = tl_timer_make(give_up, NULL);
    MUST(tl_timer_after(fx.ctx, &timer, patience_ns(), NULL));
    (void)pattern(0); /* which the first call makes */
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, play_peer, NULL) == 0);
    MUST(tl_loop_run(fx.loop));
    EXPECT(pthread_join(thread, NULL) == 0);
}

static void await_pattern(size_t *got, size_t end)
{
    REPEAT_UNTIL(read_pattern(peer, got, end), await_fd(peer, POLLIN));
}

static void *ask_once(void *arg UNUSED)
{
    EXPECT(write_pattern(peer, &(size_t){0}, 64));
    await_pattern(&(size_t){0}, 64);
    return NULL;
}

enum {
    REQUESTS = 200
};

static void *ask_one_at_a_time(void *arg UNUSED)
{
    for (size_t sent = 0, got = 0; got < (size_t)REQUESTS * 64;) {
        EXPECT(write_pattern(peer, &sent, sent + 64));
        await_pattern(&got, sent);
    }
    SYS(shutdown(peer, SHUT_WR));
    return NULL;
}

LOOP_TEST(a_request_takes_one_turn_and_on_io_uring_one_system_call)
{
    if (backend_is("poll"))
        not_applicable("the backend has no quiet sends");
    serve(echo_opts(), ask_one_at_a_time);
    EXPECT(reason == 0 && replies == REQUESTS);
    const uint64_t opening_and_closing = 20;
    tl_stats stats = loop_stats();
    ck_assert_uint_le(stats.turns, REQUESTS + opening_and_closing);
    ck_assert_uint_le(stats.syscalls,
                      REQUESTS * (backend_is("io_uring") ? 1 : 3) + opening_and_closing);
}

enum {
    FLOOD = 24 << 20
};

/* Reads only once it cannot write, so that replies of every size meet a full socket. */
static void *flood(void *arg UNUSED)
{
    for (size_t sent = 0, got = 0, step = 1; got < FLOOD; step = step * 3 % 100003) {
        if (write_pattern(peer, &sent, sent + step < FLOOD ? sent + step : FLOOD) && sent < FLOOD)
            continue;
        await_pattern(&got, got + step < sent ? got + step : sent);
    }
    SYS(shutdown(peer, SHUT_WR));
    return NULL;
}

LOOP_TEST(replies_that_the_socket_does_not_take_whole_lose_nothing)
{
    serve(echo_opts(), flood);
    ck_assert_int_eq(reason, 0);
}

static void close_when_drained(tl_ctx *ctx, void *self UNUSED, tl_conn id)
{
    drains++;
    MUST(tl_conn_close(ctx, id));
}

LOOP_TEST(on_drained_does_not_wait_for_the_next_request)
{
    tl_conn_opts opts = echo_opts();
    opts.on_drained = close_when_drained;
    serve(opts, ask_once);
    EXPECT(drains == 1 && reason == 0);
}

static void close_now(tl_ctx *ctx)
{
    MUST(tl_conn_close(ctx, conn));
}

LOOP_TEST(a_close_does_not_wait_for_the_next_request)
{
    after_reply = close_now;
    serve(echo_opts(), ask_once);
    ck_assert_int_eq(reason, 0);
}

static bool quit_when_sent(tl_ctx *ctx, void *arg UNUSED, tl_phase phase UNUSED)
{
    if (replies && !tl_conn_queued(ctx, conn))
        MUST(tl_quit(ctx));
    return false;
}

/* The first of those comes before the write starts, and the second after. */
LOOP_TEST_EACH(a_hook_that_watches_the_queue_sees_it_empty, 2)
{
    tl_hook_opts hook =
        tl_hook_make(_i ? TL_PHASE_BEFORE_SLEEP : TL_PHASE_END_OF_TURN, quit_when_sent, NULL);
    MUST(tl_hook_add(fx.ctx, &hook, NULL));
    serve(echo_opts(), ask_once);
    EXPECT(reason == 1 && tl_conn_queued(fx.ctx, conn) == 0);
}

static bool send_more_once(tl_ctx *ctx, void *arg UNUSED, tl_phase phase UNUSED)
{
    if (replies == 1) {
        replies++;
        MUST(tl_conn_send(ctx, conn, pattern(64), 1000));
    }
    return false;
}

static void *expect_more(void *arg UNUSED)
{
    EXPECT(write_pattern(peer, &(size_t){0}, 64));
    await_pattern(&(size_t){0}, 1064);
    SYS(shutdown(peer, SHUT_WR));
    return NULL;
}

LOOP_TEST(bytes_that_are_sent_just_after_a_write_has_started_follow_it_at_once)
{
    tl_hook_opts hook = tl_hook_make(TL_PHASE_BEFORE_SLEEP, send_more_once, NULL);
    MUST(tl_hook_add(fx.ctx, &hook, NULL));
    serve(echo_opts(), expect_more);
    ck_assert_int_eq(reason, 0);
}

static int trigger;

static void send_frame(tl_ctx *ctx, void *self UNUSED, const tl_event *event)
{
    drain(event->fd);
    ck_assert_uint_eq(tl_conn_queued(ctx, conn), 0);
    MUST(tl_conn_send(ctx, conn, pattern(64), 64));
}

static void *ask_and_trigger(void *arg)
{
    ask_once(arg);
    fire(trigger);
    await_pattern(&(size_t){64}, 128);
    SYS(shutdown(peer, SHUT_WR));
    return NULL;
}

LOOP_TEST(a_handler_does_not_find_a_reply_queued_that_the_peer_has_read)
{
    if (backend_is("poll"))
        not_applicable("the backend has no quiet sends");
    tl_sub_opts sub = tl_sub_make(trigger = make_eventfd(), TL_READ, send_frame);
    MUST(tl_add(fx.ctx, &sub, NULL, NULL));
    tl_conn_opts opts = echo_opts();
    opts.max_output = 100;
    serve(opts, ask_and_trigger);
    ck_assert_int_eq(reason, 0);
}

static int syncs;

static bool sync_log(tl_ctx *ctx, void *arg UNUSED, tl_phase phase UNUSED)
{
    if (replies) {
        EXPECT(tl_fd_unread(ctx, peer) == 0);
        syncs++;
        MUST(tl_quit(ctx));
    }
    return false;
}

/* As a server does that makes its log durable before it acknowledges. */
LOOP_TEST(no_reply_leaves_before_the_before_wait_and_poll_hooks_have_run)
{
    fd_pair pair = make_socket_pair();
    tl_conn_opts opts = echo_opts();
    peer = pair.far;
    MUST(tl_conn_adopt(fx.ctx, &opts, SYS(dup(pair.near)), &conn, NULL));
    tl_hook_opts hook = tl_hook_make(TL_PHASE_BEFORE_WAIT | TL_PHASE_POLL, sync_log, NULL);
    MUST(tl_hook_add(fx.ctx, &hook, NULL));
    put(peer, "x");
    MUST(tl_loop_run(fx.loop));
    EXPECT(syncs == 2 && drain(peer) == 1);
}

/* A backend with a clock of its own, whose quiet sends are confirmed half a second late. */
static tl_backend table;
static tl_host *its_host;
static int64_t now = TL_SEC;
static bool has_pending, has_slept_twice;
static int waits_to_skip; /* before it confirms */

static int64_t read_clock(tl_driver *driver UNUSED)
{
    return now;
}

static int64_t send_and_keep_quiet(tl_driver *driver UNUSED, tl_request *request)
{
    EXPECT(tl_request_run(request) == (int64_t)request->size);
    has_pending = true;
    return TL_SEND_PENDING;
}

static int wait_and_confirm(tl_driver *driver, tl_ready *records, int capacity, int64_t deadline)
{
    if (has_pending && waits_to_skip-- > 0) {
        has_slept_twice |= waits_to_skip == 0 && deadline != TL_DEADLINE_NOW;
    } else {
        now += has_pending ? TL_SEC / 2 : 0;
        has_pending = false;
        tl_host_confirm_sends(its_host);
    }
    return bare_backend()->wait(driver, records, capacity, TL_DEADLINE_NOW);
}

static int open_and_opt_in(tl_host *host, const tl_backend_opts *opts, tl_driver **out)
{
    its_host = host;
    tl_extension extension = tl_extension_make(&table);
    extension.send_quietly = send_and_keep_quiet;
    MUST(tl_host_extend(host, &extension));
    return bare_backend()->open(host, opts, out);
}

static void open_on_late_backend(void)
{
    table = *bare_backend();
    table.open = open_and_opt_in;
    table.wait = wait_and_confirm;
    table.clock = read_clock;
    tl_loop_opts loop = fixture_opts();
    loop.backend = &table;
    open_loop(loop);
}

static bool quit_when_confirmed(tl_ctx *ctx, void *arg UNUSED, tl_phase phase UNUSED)
{
    if (now > TL_SEC)
        MUST(tl_quit(ctx));
    return false;
}

TEST(the_loop_sleeps_through_a_write_only_once)
{
    open_on_late_backend();
    waits_to_skip = 3;
    fd_pair pair = make_socket_pair();
    tl_conn_opts opts = echo_opts();
    MUST(tl_conn_adopt(fx.ctx, &opts, SYS(dup(pair.near)), &conn, NULL));
    tl_hook_opts hook = tl_hook_make(TL_PHASE_END_OF_TURN, quit_when_confirmed, NULL);
    MUST(tl_hook_add(fx.ctx, &hook, NULL));
    MUST(tl_conn_send(fx.ctx, conn, "x", 1));
    MUST(tl_loop_run(fx.loop));
    EXPECT(!has_slept_twice);
}

TEST(hearing_late_of_a_write_does_not_postpone_the_idle_timeout)
{
    open_on_late_backend();
    static probe a;
    tl_conn_opts opts = probe_opts();
    opts.on_drained = NULL;
    opts.idle_ns = TL_SEC;
    adopt_pair(&a, opts, make_socket_pair());
    say(&a, "x");
    REPEAT_UNTIL(now > TL_SEC, turn(0));
    now = 2 * TL_SEC - 1;
    for (int i = 0; i < 5; i++)
        turn(0);
    EXPECT(!a.closed);
    now++;
    REPEAT_UNTIL(a.closed, turn(0));
    ck_assert_int_eq(a.reason, -ETIMEDOUT);
}
