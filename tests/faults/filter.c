/* Scenarios for filters. Both ends of a stream have one, and one end echoes what the other sends.
 * Whatever fails, only the start of the message comes back, and it is whole if it ends in on_end.
 */
#include <string.h>
#include <unistd.h>

#include "tests/faults/stream.h"
#include "tests/support/framing.h"

#define COMMAND "START\n"

static framing framer = {.holds = true};
static tl_filter *filter;
static tl_conn echoer;
static tl_detached *detached;
static bool has_ended;

static void check_echo(tl_ctx *ctx UNUSED, void *self UNUSED, tl_conn conn UNUSED, tl_buffer *input)
{
    CHECK(stream.received + input->size <= stream.accepted);
    CHECK(memcmp(input->data, stream.message + stream.received, input->size) == 0);
    stream.received += input->size;
    tl_buffer_consume(input, input->size);
}

static void check_end(tl_ctx *ctx, void *self UNUSED, tl_conn conn)
{
    CHECK(stream.received == stream.accepted && tl_conn_close(ctx, conn) == 0);
    has_ended = true;
}

static void echo(tl_ctx *ctx, void *self UNUSED, tl_conn conn, tl_buffer *input)
{
    int error = 0;
    if (tl_conn_filter_state(ctx, conn, framing_read)) {
        error = tl_conn_send(ctx, conn, input->data, input->size);
        tl_buffer_consume(input, input->size);
    } else if (input->size >= strlen(COMMAND)) {
        tl_buffer_consume(input, strlen(COMMAND));
        error = tl_conn_start_filter(ctx, conn, filter, NULL, NULL);
    }
    CHECK(ok(error) || tl_conn_abort(ctx, conn, error) == 0);
}

static void on_echoer_close(tl_ctx *ctx UNUSED, void *self UNUSED, tl_conn conn UNUSED, int reason)
{
    ok(reason);
    finished();
}

static tl_conn_opts sender_opts(tl_filter *given)
{
    tl_conn_opts opts = stream_opts();
    opts.on_data = check_echo;
    opts.on_end = check_end;
    opts.filter = given;
    return opts;
}

static bool make_filter(void)
{
    tl_filter_opts opts = framing_opts(&framer);
    filter = NULL;
    has_ended = false;
    echoer = (tl_conn){0};
    return ok(tl_filter_new(&opts, &filter));
}

static bool open_both(bool from_the_start)
{
    if (!make_filter() || !open_stream(sender_opts(from_the_start ? filter : NULL)))
        return false;
    tl_conn_opts opts = tl_conn_make(echo, NULL);
    opts.on_close = on_echoer_close;
    opts.filter = from_the_start ? filter : NULL;
    int fd = take_far_end();
    if (started(tl_conn_adopt(fx.ctx, &opts, fd, &echoer, NULL)))
        return true;
    CHECK(close(fd) == 0);
    return false;
}

static bool send_every_kind(void)
{
    return send_copied(100) && send_lent(20000) && send_from_a_file(9000) && send_copied(100);
}

static bool await_echo(void)
{
    (void)tl_conn_shutdown(fx.ctx, stream.conn);
    TURN_UNTIL(!stream.is_open);
    return has_ended && stream.reason == 0;
}

static void end_both(void)
{
    (void)tl_conn_abort(fx.ctx, stream.conn, -ECANCELED);
    (void)tl_conn_abort(fx.ctx, echoer, -ECANCELED);
    TURN_UNTIL(!stream.is_open);
    tl_filter_release(filter);
}

static bool echo_through_filters(void)
{
    return open_both(true) && send_every_kind() && ok(tl_conn_flush(fx.ctx, stream.conn)) &&
           await_echo();
}

SWEEP(a_filter_on_both_ends, echo_through_filters, end_both)

static bool start_filters_later(void)
{
    return open_both(false) && ok(tl_conn_send(fx.ctx, stream.conn, COMMAND, strlen(COMMAND))) &&
           ok(tl_conn_start_filter(fx.ctx, stream.conn, filter, NULL, NULL)) && send_every_kind() &&
           await_echo();
}

SWEEP(starting_a_filter, start_filters_later, end_both)

static void keep_detached(tl_ctx *ctx UNUSED, void *self UNUSED, tl_conn conn UNUSED,
                          tl_detached *given, void *arg UNUSED)
{
    stream.is_open = false;
    detached = given;
}

/* The echoer's pause leaves some of the wire unwritten. A failed adoption must lose none of it. */
static bool move_with_a_filter(void)
{
    if (!open_both(true) || !send_copied(100))
        return false;
    TURN_UNTIL(stream.received || !stream.is_open);
    (void)tl_conn_pause(fx.ctx, echoer);
    if (!send_copied(40000) || !ok(tl_conn_flush(fx.ctx, stream.conn)) ||
        !ok(tl_conn_detach(fx.ctx, stream.conn, keep_detached, NULL)))
        return false;
    TURN_UNTIL(!stream.is_open);
    if (!detached)
        return false;
    tl_conn_opts opts = sender_opts(NULL);
    if (!ok(tl_conn_adopt_detached(fx.ctx, &opts, detached, &stream.conn, NULL)))
        SPARED(CHECK(tl_conn_adopt_detached(fx.ctx, &opts, detached, &stream.conn, NULL) == 0));
    detached = NULL;
    stream.is_open = true;
    (void)tl_conn_resume(fx.ctx, echoer);
    return await_echo();
}

SWEEP(detaching_with_a_filter, move_with_a_filter, end_both)
