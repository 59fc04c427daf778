/* What connections cost, and what is left when they have gone. */
#include <stdio.h>

#include "tests/net/probe.h"

/* A sanitizer finds a leak in fewer, and takes several times as long over each. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define MANY 10000
#else
#define MANY 100000
#endif

static size_t opens, closes;

static void count_open(tl_ctx *ctx UNUSED, void *self UNUSED, tl_conn conn UNUSED, void *arg UNUSED)
{
    opens++;
}

static void count_close(tl_ctx *ctx UNUSED, void *self UNUSED, tl_conn conn UNUSED,
                        int reason UNUSED)
{
    closes++;
}

static void echo(tl_ctx *ctx, void *self UNUSED, tl_conn conn, tl_buffer *input)
{
    size_t whole = input->size - input->size % 4;
    if (tl_conn_send(ctx, conn, input->data, whole))
        MUST(tl_conn_abort(ctx, conn, -ENOMEM));
    tl_buffer_consume(input, whole);
}

static tl_conn_opts counted_opts(void)
{
    tl_conn_opts opts = tl_conn_make(echo, NULL);
    opts.on_open = count_open;
    opts.on_close = count_close;
    opts.idle_ns = 3600 * TL_SEC;
    return opts;
}

/* Unix sockets, because this many TCP connections would leave the machine short of ports. */
static void start_counted_server(void)
{
    char name[64];
    (void)snprintf(name, sizeof name, "@thinloop-%d-%lld", getpid(), (long long)monotonic_ns());
    plan_server(name);
    server.conn = counted_opts();
    start_server();
}

static int connect_unix(void)
{
    int fd = SYS(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0));
    SYS(connect(fd, &server.address.as.any, server.address.size));
    return fd;
}

/* In batches, with every tenth leaving a reply unread and half a frame unconsumed. */
static void churn(size_t count)
{
    enum {
        BATCH = 100
    };
    for (size_t end = closes + count; closes < end;) {
        size_t goal = closes + BATCH;
        for (int i = 0; i < BATCH; i++) {
            int fd = connect_unix();
            if (i % 10 == 0)
                put(fd, "pingpi");
            close(fd);
        }
        RUN_UNTIL(closes == goal);
    }
    settle();
}

LOOP_TEST(many_connections_leave_fds_and_memory_as_they_were)
{
    start_counted_server();
    churn(1000);
    int fds = open_fd_count();
    size_t bytes = fx.memory.bytes;
    churn(MANY);
    ck_assert_uint_eq(opens, 1000 + MANY);
    ck_assert_int_eq(open_fd_count(), fds);
    /* The loop's tables and spares follow the most that were open at once, which varies. */
    ck_assert_uint_le(fx.memory.bytes, bytes + 16 * KIB);
    ck_assert_uint_eq(tl_server_conn_count(fx.ctx, server.id), 0);
}

LOOP_TEST_EACH(an_idle_connection_costs_at_most_512_bytes, 2)
{
    size_t count = 2030, bytes = 0, blocks = 0;
    need_room_for_fds(4100);
    start_counted_server();
    for (size_t i = 0; i <= count; i++) {
        int peer;
        if (_i) {
            fd_pair pair = make_socket_pair();
            MUST(tl_conn_adopt(fx.ctx, &server.conn, SYS(dup(pair.near)), NULL, NULL));
            close(pair.near);
            peer = pair.far;
        } else {
            peer = close_at_end(connect_unix());
        }
        if (i % 100 == 0) {
            put(peer, "ping");
            expect_text(peer, "ping");
        }
        /* The first pays for the pool. */
        bytes = i ? bytes : fx.memory.bytes;
        blocks = i ? blocks : fx.memory.blocks;
        if (i % 100 == 0)
            RUN_UNTIL(opens == i + 1);
    }
    RUN_UNTIL(opens == count + 1);
    size_t headers = 16 * (fx.memory.blocks - blocks);
#ifdef __SANITIZE_ADDRESS__
    bytes += 16 * count; /* there a subscriber also holds its size, to poison its payload */
#endif
    ck_assert_uint_le((fx.memory.bytes - bytes + headers) / count, 512);
}

LOOP_TEST(steady_traffic_allocates_nothing)
{
    start_counted_server();
    int peer = close_at_end(connect_unix());
    size_t calls = 0, written = 0, got = 0;
    const size_t sizes[] = {6, 2, 1001, 3, 20000, 20001, 3};
    for (int round = 0; round < 20; round++) {
        calls = round == 5 ? fx.memory.calls : calls;
        for (int i = 0; i < COUNT_OF(sizes); i++) {
            EXPECT(write_pattern(peer, &written, written + sizes[i]));
            REPEAT_UNTIL(read_pattern(peer, &got, written - written % 4), turn(TL_MSEC));
        }
    }
    ck_assert_uint_eq(fx.memory.calls, calls);
}

static bool replied, client_over;

static void await_reply(tl_ctx *ctx, void *self UNUSED, tl_conn conn, tl_buffer *input)
{
    if (input->size < 100000)
        return;
    EXPECT(memcmp(input->data, pattern(0), input->size) == 0);
    replied = true;
    MUST(tl_conn_close(ctx, conn));
}

static void note_over(tl_ctx *ctx UNUSED, void *self UNUSED, tl_conn conn UNUSED, int reason UNUSED)
{
    client_over = true;
}

static void converse(void)
{
    tl_address_text text;
    tl_conn_opts conn = tl_conn_make(await_reply, NULL);
    conn.on_close = note_over;
    tl_client_opts opts = tl_client_make(tl_address_name(&server.address, &text), &conn);
    tl_conn client = {0};
    replied = client_over = false;
    int error = tl_client_connect(fx.ctx, &opts, &client, NULL);
    if (!error && (error = tl_conn_send(fx.ctx, client, pattern(0), 100000))) {
        ck_assert_uint_eq(tl_conn_queued(fx.ctx, client), 0);
        MUST(tl_conn_close(fx.ctx, client));
    }
    EXPECT(error == 0 || error == -ENOMEM);
    RUN_UNTIL(client_over || !client.sub.bits);
}

TEST(each_allocation_may_fail)
{
    for (size_t nth = 1;; nth++) {
        open_loop(fixture_opts());
        size_t refused = fx.memory.refused;
        fx.memory.fail_at = fx.memory.calls + nth;
        plan_server("127.0.0.1:0");
        server.conn = counted_opts();
        int error = tl_server_start(fx.ctx, &server.opts, &server.id);
        if (error) {
            ck_assert_int_eq(error, -ENOMEM);
            start_server();
        }
        MUST(tl_server_address(fx.ctx, server.id, &server.address));
        converse();
        bool failed = fx.memory.refused > refused;
        fx.memory.fail_at = 0;
        if (failed)
            converse();
        EXPECT(replied);
        close_loop();
        ck_assert_uint_eq(opens, closes);
        if (!failed) {
            ck_assert_uint_gt(nth, 10);
            return;
        }
    }
}
