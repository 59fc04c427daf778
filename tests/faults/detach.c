/* A scenario for detaching a connection that has both input and output, and adopting it again. */
#include <string.h>

#include "tests/faults/stream.h"

static const char INPUT[] = "half of a request";

static tl_detached *detached;
static int deliveries;

static void leave_unconsumed(tl_ctx *ctx UNUSED, void *self UNUSED, tl_conn conn UNUSED,
                             tl_buffer *input)
{
    CHECK(input->size == strlen(INPUT) && memcmp(input->data, INPUT, input->size) == 0);
    deliveries++;
}

static void keep_detached(tl_ctx *ctx UNUSED, void *self UNUSED, tl_conn conn UNUSED,
                          tl_detached *given, void *arg UNUSED)
{
    CHECK(stream.is_open && !detached);
    stream.is_open = false;
    detached = given;
}

static bool await_delivery(int number)
{
    TURN_UNTIL(deliveries == number || !stream.is_open);
    return stream.is_open;
}

static bool detach(void)
{
    tl_sender sender = {0}; /* whose messages the detach has to wait for */
    bool begun = ok(tl_sender_acquire(fx.ctx, stream.conn, &sender)) &&
                 ok(tl_conn_detach(fx.ctx, stream.conn, keep_detached, NULL));
    tl_sender_release(&sender);
    if (!begun)
        return false;
    TURN_UNTIL(!stream.is_open);
    return detached != NULL;
}

/* After a failure it is whole and still ours, so a second try has to lose nothing. */
static bool adopt(const tl_conn_opts *opts)
{
    if (!ok(tl_conn_adopt_detached(fx.ctx, opts, detached, &stream.conn, NULL)))
        SPARED(CHECK(tl_conn_adopt_detached(fx.ctx, opts, detached, &stream.conn, NULL) == 0));
    detached = NULL;
    stream.is_open = true;
    return await_delivery(2);
}

static bool detach_and_adopt(void)
{
    tl_conn_opts opts = stream_opts();
    opts.on_data = leave_unconsumed;
    deliveries = 0;
    if (!open_stream(opts))
        return false;
    SPARED(put(stream.far, INPUT));
    bool reached = send_copied(20000) && send_lent(5000) && send_copied(100) && await_delivery(1) &&
                   detach() && adopt(&opts);
    return close_stream() && reached;
}

SWEEP(detaching_and_adopting, detach_and_adopt)
