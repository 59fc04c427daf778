/* The layer on the mock: short writes, an error at each step, and exact times. */
#include "tests/net/mock_kernel.h"

static probe a, b;

static void send_from_task(tl_ctx *ctx UNUSED, tl_task *task UNUSED, int status UNUSED)
{
    say(&a, "+task");
}

static void defer_a_send(tl_ctx *ctx, probe *self, int event)
{
    static tl_task task = {.on_run = send_from_task};
    if (event == DATA && self->got == 6)
        MUST(tl_defer(ctx, tl_no_sub(), &task));
}

LOOP_TEST(a_turns_sends_leave_as_one_write)
{
    a.echo = true;
    a.then = defer_a_send;
    open_probe(&a, probe_opts());
    feed(&a, "one", 3);
    feed(&a, "two", 3);
    turns();
    char text[32] = "";
    MUST(tl_mock_drain(fx.ctx, held(TL_REQ_SEND), text, sizeof text));
    ck_assert_str_eq(text, "onetwo+task");
    turns();
    EXPECT(!held_write());
}

LOOP_TEST_EACH(short_writes_keep_the_order_and_the_fin_comes_last, 3)
{
    static char bytes[MIB];
    const size_t steps[] = {1, 777, 70001}, step = steps[_i], total = 300 * step;
    int peer = open_probe(&a, probe_opts());
    for (size_t sent = 0, got = 0; got < total; turns()) {
        if (sent < total) {
            MUST(tl_conn_send(fx.ctx, a.conn, pattern(sent), 3 * step));
            if ((sent += 3 * step) == total)
                MUST(tl_conn_shutdown(fx.ctx, a.conn));
            turns();
        }
        EXPECT(!poll_now(peer, POLLIN));
        size_t count = MUST(tl_mock_drain(fx.ctx, held_write(), bytes, step));
        EXPECT(memcmp(bytes, pattern(got), count) == 0);
        got += count;
    }
    EXPECT(read(peer, bytes, 1) == 0 && saw(&a, DRAINED) && !a.closed);
}

static size_t buffer_size_of(probe *self)
{
    const tl_request *stream = tl_mock_find(fx.ctx, fd_of(self), TL_REQ_RECV_STREAM);
    return stream->group->size;
}

static void turn_to_bulk(probe *self)
{
    feed(self, pattern(0), buffer_size_of(self));
    turns();
}

LOOP_TEST(a_connection_moves_to_large_buffers_and_back_with_its_traffic)
{
    a.patterned = true;
    open_probe(&a, probe_opts());
    size_t small = buffer_size_of(&a);
    turn_to_bulk(&a);
    ck_assert_uint_eq(buffer_size_of(&a), 65 * KIB);
    for (int i = 0; i < 16; i++, turns())
        feed(&a, pattern(a.got), 10);
    ck_assert_uint_eq(buffer_size_of(&a), small);
    ck_assert_uint_eq(a.got, small + 160);
}

static const char *shown_at;

static void pass_on_twice(tl_ctx *ctx, void *self UNUSED, tl_conn conn UNUSED, tl_buffer *input)
{
    shown_at = input->data;
    if (input->size < 30000) {
        tl_buffer_consume(input, input->size);
        return;
    }
    MUST(tl_conn_send(ctx, b.conn, input->data + 4, input->size - 4));
    MUST(tl_conn_send(ctx, a.conn, input->data, input->size));
    tl_buffer_consume(input, input->size);
}

LOOP_TEST(a_large_input_is_sent_on_without_a_copy_and_outlives_its_connection)
{
    tl_conn_opts opts = probe_opts();
    opts.on_data = pass_on_twice;
    open_probe(&a, opts);
    open_probe(&b, probe_opts());
    turn_to_bulk(&a);
    turn_to_bulk(&b);
    feed(&a, pattern(0), 30000);
    turns();
    const tl_request *loan = tl_mock_find(fx.ctx, fd_of(&b), TL_REQ_SEND);
    ck_assert_ptr_eq(loan->data, shown_at + 4);
    ck_assert_mem_eq(tl_mock_find(fx.ctx, fd_of(&a), TL_REQ_SEND)->data, pattern(0), 30000);
    MUST(tl_conn_abort(fx.ctx, a.conn, -EIO));
    for (int i = 0; i < 100; i++, turns())
        feed(&b, pattern(1), 30000);
    ck_assert_mem_eq(loan->data, pattern(4), 29996);
}

LOOP_TEST_EACH(a_failed_write_closes_once_with_its_error, 3)
{
    open_probe(&a, probe_opts());
    say(&a, "0123456789");
    turns();
    say(&a, "behind");
    if (_i > 0)
        complete(held_write(), 4);
    if (_i > 1)
        MUST(tl_conn_close(fx.ctx, a.conn));
    complete(held_write(), -EHOSTUNREACH);
    ck_assert_str_eq(a.log, "oc");
    ck_assert_int_eq(a.reason, -EHOSTUNREACH);
}

LOOP_TEST(bytes_ahead_of_a_receive_error_are_delivered)
{
    open_probe(&a, probe_opts());
    feed(&a, "last", 4);
    complete(held(TL_REQ_RECV_STREAM), -EIO);
    ck_assert_str_eq(a.log, "odc");
    ck_assert_int_eq(a.reason, -EIO);
}

LOOP_TEST(bytes_and_an_end_that_beat_the_cancel_wait_for_the_resume)
{
    open_probe(&a, probe_opts());
    MUST(tl_mock_resist_cancel(fx.ctx, held(TL_REQ_RECV_STREAM)));
    MUST(tl_conn_pause(fx.ctx, a.conn));
    turns();
    feed(&a, "late", 4);
    complete(held(TL_REQ_RECV_STREAM), 0);
    ck_assert_str_eq(a.log, "o");
    MUST(tl_conn_resume(fx.ctx, a.conn));
    turns();
    ck_assert_str_eq(a.log, "ode");
    EXPECT(!held(TL_REQ_RECV_STREAM));
}

LOOP_TEST(a_resume_that_overtakes_the_cancel_receives_again)
{
    open_probe(&a, probe_opts());
    MUST(tl_mock_resist_cancel(fx.ctx, held(TL_REQ_RECV_STREAM)));
    MUST(tl_conn_pause(fx.ctx, a.conn));
    turns();
    MUST(tl_conn_resume(fx.ctx, a.conn));
    turns();
    complete(held(TL_REQ_RECV_STREAM), -ECANCELED);
    feed(&a, "again", 5);
    turns();
    ck_assert_str_eq(a.text, "again");
}

LOOP_TEST(on_close_waits_until_the_kernel_lets_go_of_the_output)
{
    open_probe(&a, probe_opts());
    say(&a, "in the kernel");
    turns();
    MUST(tl_mock_resist_cancel(fx.ctx, held_write()));
    MUST(tl_conn_abort(fx.ctx, a.conn, -EPROTO));
    turns();
    EXPECT(!a.closed);
    ck_assert_mem_eq(held_write()->data, "in the kernel", 13);
    complete(held_write(), 13);
    ck_assert_str_eq(a.log, "oc");
    ck_assert_int_eq(a.reason, -EPROTO);
}

LOOP_TEST(a_refused_watch_for_resets_closes_with_the_error)
{
    open_probe(&a, probe_opts());
    MUST(tl_mock_fail(fx.ctx, TL_MOCK_MODIFY, -ENOSPC));
    MUST(tl_conn_pause(fx.ctx, a.conn));
    turns();
    EXPECT(a.closed && a.reason == -ENOSPC);
}

LOOP_TEST(backoff_doubles_to_its_cap_and_the_last_error_is_the_reason)
{
    tl_conn_opts conn = probe_opts();
    conn.idle_ns = TL_MSEC;
    tl_client_opts opts = tl_client_make("127.0.0.1:1", &conn);
    opts.retries = 4;
    opts.backoff_ns = TL_SEC;
    opts.max_backoff_ns = 5 * TL_SEC;
    probe_connect(&a, opts);
    turns();
    const int64_t delays[] = {TL_SEC, 2 * TL_SEC, 4 * TL_SEC, 5 * TL_SEC};
    for (int i = 0; i < COUNT_OF(delays); i++) {
        complete(held(TL_REQ_CONNECT), -ECONNREFUSED);
        pass(delays[i] - 1);
        EXPECT(!held(TL_REQ_CONNECT));
        pass(1);
    }
    complete(held(TL_REQ_CONNECT), -ENETUNREACH);
    ck_assert_str_eq(a.log, "c");
    ck_assert_int_eq(a.reason, -ENETUNREACH);
}

LOOP_TEST(a_timed_out_try_is_retried_and_its_deadline_ends_with_it)
{
    tl_conn_opts conn = probe_opts();
    conn.high_water = 4;
    tl_client_opts opts = tl_client_make("127.0.0.1:1", &conn);
    opts.timeout_ns = TL_SEC;
    opts.retries = 1;
    probe_connect(&a, opts);
    say(&a, "waiting");
    turns();
    EXPECT(!held_write());
    pass(TL_SEC);
    EXPECT(!held(TL_REQ_CONNECT));
    pass(100 * TL_MSEC);
    complete(held(TL_REQ_CONNECT), 0);
    pass(10 * TL_SEC);
    ck_assert_str_eq(a.log, "ho");
    EXPECT(held_write() && held(TL_REQ_RECV_STREAM));
}

static int accept_one(void)
{
    fd_pair pair = make_socket_pair();
    int fd = SYS(dup(pair.near));
    close(pair.near);
    complete(held(TL_REQ_ACCEPT), fd);
    return pair.far;
}

static void start_mock_server(void)
{
    plan_server("127.0.0.1:0");
    start_server();
    turns();
}

LOOP_TEST(failed_accepts_are_reported_once_and_retried_at_a_bounded_pace)
{
    start_mock_server();
    complete(held(TL_REQ_ACCEPT), -ECONNABORTED);
    ck_assert_int_eq(server.errors, 0);
    for (int i = 0; i < 20; i++) {
        complete(held(TL_REQ_ACCEPT), -ENFILE);
        EXPECT(!held(TL_REQ_ACCEPT));
        pass(100 * TL_MSEC);
    }
    EXPECT(server.errors == 1 && server.error == -ENFILE);
    accept_one();
    EXPECT(served[0].opened);
    complete(held(TL_REQ_ACCEPT), -EMFILE);
    ck_assert_int_eq(server.errors, 2);
    MUST(tl_server_stop(fx.ctx, server.id, 0));
    turns();
    ck_assert_int_eq(server.drops, 1);
}

LOOP_TEST(a_connection_that_cannot_be_added_is_closed_and_reported)
{
    start_mock_server();
    MUST(tl_mock_fail(fx.ctx, TL_MOCK_ADD, -ENOSPC));
    ck_assert_int_eq(await_end(accept_one()), 0);
    ck_assert_int_eq(server.error, -ENOSPC);
    ck_assert_uint_eq(tl_server_conn_count(fx.ctx, server.id), 0);
    accept_one();
    ck_assert_int_eq(served_count, 1);
}

LOOP_TEST(a_drain_lasts_exactly_its_grace)
{
    start_mock_server();
    accept_one();
    MUST(tl_server_stop(fx.ctx, server.id, 3600 * TL_SEC));
    turns();
    EXPECT(!held(TL_REQ_ACCEPT));
    pass(3600 * TL_SEC - 1);
    ck_assert_str_eq(served[0].log, "os");
    pass(1);
    EXPECT(served[0].closed && server.drops == 1);
}

/* Each struct ends before a field whose value would be refused. */
LOOP_TEST(options_from_an_older_header_get_defaults_for_what_they_lack)
{
    tl_conn_opts conn = tl_conn_make(NULL, NULL);
    conn.struct_size = offsetof(tl_conn_opts, flags);
    conn.flags = UINT64_MAX;
    MUST(tl_conn_adopt(fx.ctx, &conn, dup(make_socket_pair().near), NULL, NULL));

    tl_client_opts client = tl_client_make("127.0.0.1:1", &conn);
    client.struct_size = offsetof(tl_client_opts, max_backoff_ns);
    client.max_backoff_ns = INT64_MIN;
    MUST(tl_client_connect(fx.ctx, &client, NULL, NULL));

    plan_server(NULL);
    server.opts.struct_size = offsetof(tl_server_opts, flags);
    server.opts.flags = UINT32_MAX;
    start_server();
}

LOOP_TEST(an_id_of_another_kind_of_subscriber_counts_as_dead)
{
    start_mock_server();
    accept_one();
    add_paused(-1);
    int conns = 0, servers = 0, all = 0;
    for (tl_sub sub = tl_no_sub(); (sub = tl_next(fx.ctx, sub)).bits; all++) {
        tl_conn conn = {sub};
        tl_address address;
        bool is_conn = sub.bits == served[0].conn.sub.bits, is_server = sub.bits == server.id.bits;
        EXPECT((tl_conn_get(fx.ctx, conn) != NULL) == is_conn);
        ck_assert_int_eq(tl_conn_send(fx.ctx, conn, "x", 1), is_conn ? 0 : -ENOENT);
        ck_assert_int_eq(tl_server_address(fx.ctx, (tl_server){sub.bits}, &address),
                         is_server ? 0 : -ENOENT);
        conns += is_conn;
        servers += is_server;
    }
    EXPECT(conns == 1 && servers == 1 && all >= 4);
}

LOOP_TEST_EACH(forever_is_no_retry_or_no_end_to_the_doubling, 2)
{
    tl_client_opts opts = tl_client_make("127.0.0.1:1", NULL);
    opts.retries = 2;
    opts.timeout_ns = opts.max_backoff_ns = TL_FOREVER;
    opts.backoff_ns = _i ? 60 * TL_SEC : TL_FOREVER;
    probe_connect(&a, opts);
    turns();
    for (int retry = 0; _i && retry < 2; retry++) {
        complete(held(TL_REQ_CONNECT), -ECONNREFUSED);
        pass((opts.backoff_ns << retry) - 1);
        EXPECT(!held(TL_REQ_CONNECT));
        pass(1);
    }
    complete(held(TL_REQ_CONNECT), -ECONNREFUSED);
    EXPECT(a.closed && a.reason == -ECONNREFUSED);
}
