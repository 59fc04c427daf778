/* The receive timeout. Each connection that has one has a timer, which input postpones. */
#include <thinloop/system.h>

#include "core/net/conn/conn.h"

#define NOT_STALLED INT64_MIN

typedef struct {
    tl__observer observer;
    tl__conn *conn;
    tl_timer timer;
    int64_t unread;     /* in the socket, if it was paused and stalled at the last tick and has been
                           since */
    bool seemed_silent; /* at the last tick, with no input since */
} silence;

static void restart(silence *self)
{
    self->seemed_silent = false;
    (void)tl_timer_rearm_after(conn_ctx(self->conn), self->timer, self->conn->set->opts.receive_ns);
}

/* Looks for signs of the peer that no callback has told of. */
static bool shows_life(silence *self)
{
    tl__conn *conn = self->conn;
    tl__flow flow = tl__conn_output_flow(conn, conn->set->opts.receive_ns);
    /* One that is only taking our last output has no reason to speak. */
    if (is_closing(conn) && flow != TL__FLOW_STALLED)
        return true;
    bool stalled = flow == TL__FLOW_STALLED || (flow == TL__FLOW_UNKNOWN && conn->queued);
    int64_t before = self->unread;
    self->unread = NOT_STALLED;
    if (!conn->pause || !stalled)
        return tl__input_is_waiting(conn);
    /* A pause for a peer that does not read would never end, so only new input counts. */
    self->unread = tl_fd_unread(conn_ctx(conn), conn->fd);
    return self->unread != before && tl__input_is_waiting(conn);
}

/* As the idle timeout does, it looks twice, with a turn between for a loop that was held up to hear
 * of what the kernel had received. A peer that has sent its FIN owes nothing more, and a connection
 * that lingers has a timeout of its own. */
static void check(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    silence *self = arg;
    tl__conn *conn = self->conn;
    if (conn->life != CONN_OPEN || has_peer_ended(conn) || conn->output == OUTPUT_LINGERING)
        return;
    if (shows_life(self)) {
        restart(self);
    } else if (self->seemed_silent && !conn->is_recalling_input) {
        tl__conn_fail(conn, -ETIMEDOUT);
    } else {
        if (!self->seemed_silent)
            tl__input_recall(conn);
        self->seemed_silent = true;
        (void)tl_timer_rearm_after(ctx, tick->timer, 0);
    }
}

static void free_silence(tl_ctx *ctx, silence *self)
{
    (void)tl_timer_cancel(ctx, self->timer);
    tl_dealloc(ctx, self);
}

static void observe(tl__observer *observer, tl__conn *conn, conn_event event)
{
    silence *self = container_of(observer, silence, observer);
    if (event == EVENT_ESTABLISHED || event == EVENT_OPENING || event == EVENT_RECEIVED) {
        restart(self);
    } else if (event == EVENT_QUEUE_CHANGED) {
        self->unread = NOT_STALLED;
    } else if (event == EVENT_CLOSING) {
        tl__observer_remove(conn, observer);
        free_silence(conn_ctx(conn), self);
    }
}

int tl__silence_new(tl__conn_set *set, tl__observer **out)
{
    *out = NULL;
    if (!set->opts.receive_ns)
        return 0;
    tl_ctx *ctx = set->net->ctx;
    silence *self = tl_alloc(ctx, sizeof *self);
    if (!self)
        return -ENOMEM;
    *self = (silence){.unread = NOT_STALLED};
    tl_timer_opts timer = tl_timer_make(check, self);
    int error = tl_timer_after(ctx, &timer, TL_FOREVER, &self->timer);
    if (error)
        tl_dealloc(ctx, self);
    else
        *out = &self->observer;
    return error;
}

void tl__silence_settle(tl__conn_set *set, tl__observer *observer, tl__conn *conn)
{
    silence *self = container_of(observer, silence, observer);
    self->conn = conn;
    if (conn)
        tl__observer_add(conn, observer, observe);
    else
        free_silence(set->net->ctx, self);
}
