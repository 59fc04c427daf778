/* Starting a filter on a connection that is open. */
#include "tests/net/filter_probe.h"

#define STARTED 't'

static probe a, b;

static void on_started(tl_ctx *ctx UNUSED, void *payload, tl_conn conn UNUSED)
{
    probe *self = *(probe **)payload;
    self->log[strlen(self->log)] = STARTED;
}

static int start(const probe *self)
{
    return tl_conn_start_filter(fx.ctx, self->conn, framing_filter(), "name", on_started);
}

static tl_conn_opts plain_opts(void)
{
    tl_conn_opts opts = filtered_opts();
    opts.filter = NULL;
    return opts;
}

/* It goes on to the next line after the start, as a careless server would. */
static void obey(tl_ctx *ctx, void *payload, tl_conn conn, tl_buffer *input)
{
    const char command[] = "START\n";
    if (!saw(&a, STARTED) && input->size < strlen(command))
        return;
    if (!saw(&a, STARTED)) {
        tl_buffer_consume(input, strlen(command));
        say(&a, "ready");
        MUST(start(&a));
        say(&a, "secret");
    }
    if (input->size)
        probe_opts().on_data(ctx, payload, conn, input);
}

/* The command comes whole, so that on_data reads it in place, or in two parts. */
static int command_to(tl_conn_data_fn *on_data, const char *rest, bool in_parts)
{
    tl_conn_opts opts = plain_opts();
    opts.on_data = on_data;
    int peer = adopt_pair(&a, opts, make_socket_pair());
    put(peer, "STA");
    if (in_parts)
        settle();
    put(peer, "RT\n");
    put(peer, rest);
    return peer;
}

LOOP_TEST_EACH(what_follows_the_command_goes_to_the_handshake, 2)
{
    int peer = command_to(obey, FRAMING_HELLO, _i);
    put_data(peer, "request");
    expect_text(peer, "ready" FRAMING_HELLO);
    expect_data(peer, "secret");
    RUN_UNTIL(a.got == 7);
    ck_assert_str_eq(a.text, "request");
    ck_assert_ptr_nonnull(strstr(a.log, "otd"));
    ck_assert_str_eq(framer.name, "name");
}

LOOP_TEST_EACH(plain_text_behind_the_command_never_reaches_on_data, 4)
{
    int peer = command_to(obey, "DELETE everything\n", _i & 1);
    if (_i & 2) { /* so that it is read as the last input of a socket that has failed */
        say(&a, "anyone?");
        SYS(shutdown(peer, SHUT_RD));
    }
    EXPECT_CLOSE(&a, -EPROTO);
    EXPECT(!a.got && !saw(&a, STARTED));
    ck_assert_str_eq(last_why, FRAMING_WRONG_HELLO);
}

static void obey_from_own_buffer(tl_ctx *ctx, void *payload, tl_conn conn, tl_buffer *input)
{
    if (saw(&a, STARTED)) {
        probe_opts().on_data(ctx, payload, conn, input);
    } else if (input->size > strlen("START\n")) {
        tl_buffer own = *input;
        *input = tl_buffer_make(ctx);
        tl_buffer_consume(&own, strlen("START\n"));
        MUST(start(&a));
        *input = own;
    }
}

LOOP_TEST_EACH(input_that_on_data_puts_back_goes_to_the_handshake, 2)
{
    int peer = command_to(obey_from_own_buffer, FRAMING_HELLO, _i);
    put_data(peer, "request");
    RUN_UNTIL(a.got || a.closed);
    ck_assert_str_eq(a.text, "request");
}

LOOP_TEST(input_that_on_data_has_left_goes_to_the_handshake)
{
    a.hoard = true;
    int peer = adopt_pair(&a, plain_opts(), make_socket_pair());
    put(peer, FRAMING_HELLO);
    RUN_UNTIL(a.shown);
    MUST(tl_conn_pause(fx.ctx, a.conn));
    MUST(tl_conn_resume(fx.ctx, a.conn));
    MUST(start(&a));
    RUN_UNTIL(saw(&a, STARTED));
    settle();
    ck_assert_str_eq(a.log, "odt");
}

/* With none of it written, and with a write under way. */
LOOP_TEST_EACH(earlier_output_of_every_kind_leaves_as_it_is, 2)
{
    static lent file;
    int peer = adopt_pair(&a, plain_opts(), make_slow_pair());
    make_lent_file(&file, 3 * MIB);
    send_pattern(&a, 2 * MIB);
    MUST(tl_conn_send_file(fx.ctx, a.conn, file.fd, 2 * MIB, TL_TO_END, &file.loan));
    tl_loan_release(&file.loan);
    tl_producer *producer;
    MUST(tl_producer_acquire(fx.ctx, a.conn, &producer));
    if (_i)
        RUN_UNTIL(poll_now(peer, POLLIN));
    MUST(tl_producer_send(producer, pattern(3 * MIB), 10));
    MUST(start(&a));
    MUST(tl_producer_send(producer, "secret", 6));
    tl_producer_release(producer);
    expect_pattern(peer, 3 * MIB + 10);
    greet(peer);
    expect_data(peer, "secret");
}

LOOP_TEST(a_close_sends_earlier_output_and_calls_the_handshake_off)
{
    int peer = adopt(&a, plain_opts());
    say(&a, "plain");
    MUST(start(&a));
    MUST(tl_conn_close(fx.ctx, a.conn));
    expect_text(peer, "plain");
    EXPECT_CLOSE(&a, 0);
    ck_assert_uint_eq(drain(peer), 0);
}

LOOP_TEST(the_timeout_covers_a_peer_that_does_not_take_the_earlier_output)
{
    tl_conn_opts opts = plain_opts();
    opts.handshake_ns = 10 * TL_MSEC;
    adopt_pair(&a, opts, make_slow_pair());
    send_pattern(&a, 2 * MIB);
    MUST(start(&a));
    EXPECT_CLOSE(&a, -ETIMEDOUT);
}

static tl_detached *taken;

static void keep(tl_ctx *ctx UNUSED, void *self UNUSED, tl_conn conn UNUSED, tl_detached *detached,
                 void *arg UNUSED)
{
    taken = detached;
}

LOOP_TEST(a_start_is_refused_where_it_cannot_work)
{
    static probe client, ended;
    adopt(&a, plain_opts());
    ck_assert_int_eq(tl_conn_start_filter(fx.ctx, a.conn, NULL, NULL, NULL), -EINVAL);
    MUST(start(&a));
    ck_assert_int_eq(start(&a), -EALREADY);
    ck_assert_int_eq(tl_conn_detach(fx.ctx, a.conn, keep, NULL), -ENOTCONN);
    probe_connect(&client, tl_client_make(name_of(make_listener()), NULL));
    ck_assert_int_eq(start(&client), -ENOTCONN);
    SYS(shutdown(adopt(&ended, plain_opts()), SHUT_WR));
    RUN_UNTIL(saw(&ended, END));
    ck_assert_int_eq(start(&ended), -EPIPE);
    adopt(&b, plain_opts());
    MUST(tl_conn_detach(fx.ctx, b.conn, keep, NULL));
    ck_assert_int_eq(start(&b), -EBUSY);
    RUN_UNTIL(taken);
    tl_conn_opts opts = filtered_opts();
    ck_assert_int_eq(tl_conn_adopt_detached(fx.ctx, &opts, taken, NULL, NULL), -EINVAL);
    MUST(tl_detached_free(fx.ctx, taken));
}

LOOP_TEST(a_start_that_fails_leaves_the_input_where_it_was)
{
    a.hoard = true;
    int peer = adopt(&a, plain_opts());
    put(peer, "one ");
    RUN_UNTIL(a.shown);
    framer.open_error = -EACCES;
    ck_assert_int_eq(start(&a), -EACCES);
    a.hoard = false;
    put(peer, "two");
    RUN_UNTIL(a.got);
    ck_assert_str_eq(a.text, "one two");
}
