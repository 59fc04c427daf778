/* A client that stays connected: a subscriber with no fd, which makes one connection after another
 * and observes each. */
#include <thinloop/filter.h>

#include "core/base/random.h"
#include "core/net/client/client.h"

#define NOT_OPENED INT64_MIN

typedef struct {
    tl__observer observer;
    tl_sub sub;
    tl__conn *conn; /* NULL between tries */
    tl_timer timer; /* set only between tries */
    int64_t opened_at;
    int64_t backoff_ns;
    uint64_t failures;
    uint64_t random;
    bool started, stopped;

    tl_client_opts opts; /* its pointers are to the next three */
    tl_conn_opts conn_opts;
    tl_address from;
    char to[TL_ADDRESS_LIMIT + 1];
} reconnector;

static bool was_stable(tl_ctx *ctx, const reconnector *self)
{
    return self->opened_at != NOT_OPENED && self->opts.stable_ns != TL_FOREVER &&
           tl_clock(ctx) - self->opened_at >= self->opts.stable_ns;
}

static void retry_later(tl_ctx *ctx, reconnector *self, int error)
{
    if (was_stable(ctx, self)) {
        self->backoff_ns = self->opts.backoff_ns;
        self->failures = 0;
    }
    int64_t longest = next_backoff(&self->backoff_ns, self->opts.max_backoff_ns);
    tl_retry retry = {
        .client = {self->sub.bits},
        .was_open = self->opened_at != NOT_OPENED,
        .error = error,
        .failures = ++self->failures,
        .delay_ns = longest - (int64_t)(next_random(&self->random) % ((uint64_t)longest / 2 + 1)),
    };
    /* The timer is gone if the loop is being freed. */
    if (!tl_timer_rearm_after(ctx, self->timer, retry.delay_ns) && self->opts.on_retry)
        CALL(ctx, tl_no_sub(), self->opts.on_retry, self->opts.arg, &retry);
}

static void observe(tl__observer *observer, tl__conn *conn, conn_event event)
{
    reconnector *self = container_of(observer, reconnector, observer);
    tl_ctx *ctx = conn_ctx(conn);
    if (event == EVENT_OPENING)
        self->opened_at = tl_clock(ctx);
    if (event != EVENT_CLOSED)
        return;
    tl__observer_remove(conn, observer);
    self->conn = NULL;
    if (self->stopped)
        (void)tl_delete(ctx, self->sub);
    else
        retry_later(ctx, self, conn->reason);
}

static int try_once(tl_ctx *ctx, reconnector *self)
{
    self->opened_at = NOT_OPENED;
    int error = tl__client_connect(ctx, &self->opts, &self->conn);
    if (error)
        return error;
    self->conn->is_unknown = true;
    tl__observer_add(self->conn, &self->observer, observe);
    return 0;
}

static void on_tick(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    reconnector *self = arg;
    if (self->stopped) {
        (void)tl_delete(ctx, self->sub);
        return;
    }
    (void)tl_timer_rearm_after(ctx, tick->timer, TL_FOREVER);
    int error = try_once(ctx, self);
    if (error)
        retry_later(ctx, self, error);
}

static void end_conn(tl_ctx *ctx, const tl__conn *conn)
{
    if (conn->is_unknown)
        (void)tl_conn_abort(ctx, conn->id, -ECANCELED);
    else
        (void)tl_conn_close(ctx, conn->id);
}

static void on_drop(tl_ctx *ctx, void *payload)
{
    reconnector *self = payload;
    if (self->conn) {
        tl__observer_remove(self->conn, &self->observer);
        end_conn(ctx, self->conn);
    }
    if (self->started)
        tl_filter_release(self->conn_opts.filter);
    if (self->started && self->opts.on_drop)
        CALL_LAST(ctx, tl_no_sub(), self->opts.on_drop, self->opts.arg);
}

/* With no fd there are no events. This handler only tells a client from other subscribers. */
static void client_mark(tl_ctx *ctx, void *self, const tl_event *event)
{
    (void)ctx, (void)self, (void)event;
}

static int keep_opts(reconnector *self, const tl_client_opts *given)
{
    tl_client_opts *opts = &self->opts;
    int error = tl__client_read_opts(given, opts);
    if (error || (error = tl_opts_read(&self->conn_opts, sizeof self->conn_opts, opts->conn)))
        return error;
    if (!opts->to || strnlen(opts->to, sizeof self->to) == sizeof self->to ||
        (opts->retries && opts->retries != TL_RETRY_FOREVER) || opts->backoff_ns == TL_FOREVER)
        return -EINVAL;
    opts->retries = 0;
    opts->conn = &self->conn_opts;
    opts->to = memcpy(self->to, opts->to, strlen(opts->to) + 1);
    if (opts->from)
        opts->from = memcpy(&self->from, opts->from, sizeof self->from);
    self->backoff_ns = opts->backoff_ns;
    return 0;
}

int tl_client_start(tl_ctx *ctx, const tl_client_opts *opts, tl_client *client)
{
    tl_sub_opts subscriber = tl_sub_make(-1, 0, client_mark);
    subscriber.size = sizeof(reconnector);
    subscriber.on_drop = on_drop;
    tl_sub sub;
    void *payload = NULL;
    int error = tl_add(ctx, &subscriber, &sub, &payload);
    if (error)
        return error;
    reconnector *self = payload;
    self->sub = sub;
    /* The clock sets processes apart and the id clients, yet a simulated run still repeats. */
    self->random = (uint64_t)tl_clock(ctx) ^ next_random(&(uint64_t){sub.bits});
    tl_timer_opts timer = tl_timer_make(on_tick, self);
    timer.owner = sub;
    if ((error = keep_opts(self, opts)) ||
        (error = tl_timer_after(ctx, &timer, TL_FOREVER, &self->timer)) ||
        (error = try_once(ctx, self))) {
        (void)tl_delete(ctx, sub);
        return error;
    }
    self->started = true;
    tl_filter_retain(self->conn_opts.filter);
    if (client)
        client->bits = sub.bits;
    return 0;
}

static int find(tl_ctx *ctx, tl_client id, reconnector **out)
{
    *out = tl_get_as(ctx, (tl_sub){id.bits}, client_mark);
    return *out ? 0 : not_found(ctx);
}

int tl_client_conn(tl_ctx *ctx, tl_client client, tl_conn *out)
{
    reconnector *self = NULL;
    int error = find(ctx, client, &self);
    if (error)
        return error;
    if (!self->conn || self->conn->is_unknown || !tl_conn_get(ctx, self->conn->id))
        return -ENOTCONN;
    *out = self->conn->id;
    return 0;
}

int tl_client_stop(tl_ctx *ctx, tl_client client)
{
    reconnector *self = NULL;
    int error = find(ctx, client, &self);
    if (error)
        return error;
    self->stopped = true;
    if (self->conn)
        end_conn(ctx, self->conn);
    else
        (void)tl_timer_rearm_after(ctx, self->timer, 0);
    return 0;
}
