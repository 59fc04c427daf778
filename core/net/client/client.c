/* Connecting: resolve, connect, back off, and again. Several addresses go to race.c. Every other
 * step is an operation or a timer of the connection's own subscriber, so whatever ends the
 * connection ends it. */
#include "core/net/client/client.h"

#include <arpa/inet.h>

#include <thinloop/socket.h>

#include "core/net/client/race.h"
#include "core/net/socket.h"

#define DEFAULT_BACKOFF (100 * TL_MSEC)
#define DEFAULT_MAX_BACKOFF (30 * TL_SEC)
#define DEFAULT_STABLE (10 * TL_SEC)

/* What RFC 8305 recommends, and the least that it allows. */
#define DEFAULT_ATTEMPT_DELAY (250 * TL_MSEC)
#define MIN_ATTEMPT_DELAY (10 * TL_MSEC)

typedef struct {
    tl__observer observer; /* until it is established and has no file to remove */
    tl_resolved to;
    tl_address from; /* of size 0 for none */
    tl__socket_file from_file;
    char name[TL_ADDRESS_LIMIT + 1]; /* the text of an address that needs resolving, or empty */
    tl__race race;
    uint64_t retries;
    int64_t backoff_ns;
    int64_t max_backoff_ns;
} tl__connector;

static tl__observer_fn observe;
static void begin_round(tl_ctx *ctx, tl__conn *conn);

static tl__connector *connector_of(const tl__conn *conn)
{
    return container_of(tl__observer_find(conn, observe), tl__connector, observer);
}

static void free_connector(tl__conn *conn)
{
    tl_ctx *ctx = conn_ctx(conn);
    tl__connector *connector = connector_of(conn);
    tl__race_cancel(ctx, &connector->race);
    tl__socket_file_remove(ctx, &connector->from_file, &connector->from);
    tl__observer_remove(conn, &connector->observer);
    tl_dealloc(ctx, connector);
}

static void observe(tl__observer *observer, tl__conn *conn, conn_event event)
{
    (void)observer;
    if (event == EVENT_CLOSING)
        free_connector(conn);
}

static void on_backoff_over(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    (void)tick;
    tl__conn *conn = arg;
    if (!is_dead(conn))
        begin_round(ctx, conn);
}

static int back_off(tl_ctx *ctx, tl__conn *conn)
{
    tl__connector *connector = connector_of(conn);
    int64_t delay = next_backoff(&connector->backoff_ns, connector->max_backoff_ns);
    if (connector->retries != TL_RETRY_FOREVER)
        connector->retries--;
    tl_timer_opts timer = tl_timer_make(on_backoff_over, conn);
    timer.owner = conn->id.sub;
    return tl_timer_after(ctx, &timer, delay, NULL);
}

static void end_round(tl_ctx *ctx, tl__conn *conn, int error)
{
    tl__connector *connector = connector_of(conn);
    tl__socket_file_remove(ctx, &connector->from_file, &connector->from);
    if (!connector->retries || (error = back_off(ctx, conn)))
        tl__conn_fail(conn, error);
}

static void succeed(tl__conn *conn, int reset)
{
    if (!connector_of(conn)->from_file.exists)
        free_connector(conn);
    tl__conn_establish(conn);
    note_traffic(conn);
    if (reset)
        tl__conn_break(conn, reset);
    tl__conn_update(conn);
}

static void on_race_end(tl_ctx *ctx, tl__race *race, int result)
{
    tl__conn *conn = tl_get(ctx, race->conn.sub);
    /* One that is dead needs this too, to reset the peer. */
    if (conn && result >= 0)
        conn->fd = result;
    if (!conn || is_dead(conn))
        return;
    if (result < 0)
        end_round(ctx, conn, result);
    else
        succeed(conn, race->reset);
}

static void fail_alone(tl_ctx *ctx, tl__conn *conn, int error)
{
    if (conn->fd >= 0)
        (void)tl_set_fd(ctx, conn->id.sub, conn->fd = -1);
    end_round(ctx, conn, error);
}

static void on_connected(tl_ctx *ctx, void *self, tl_op *op, const tl_result *result)
{
    (void)op;
    tl__conn *conn = self;
    if (result->error == -ECANCELED || !tl_conn_get(ctx, conn->id))
        return;
    int reset = 0;
    int error = tl__socket_connect_result(ctx, conn->fd, connector_of(conn)->to.addresses,
                                          result->error, &reset);
    if (error)
        fail_alone(ctx, conn, error);
    else
        succeed(conn, reset);
}

/* One address needs no race, and connects on the connection's own subscriber. */
static int connect_alone(tl_ctx *ctx, tl__conn *conn, const tl_address *to)
{
    const tl__race_opts *opts = &connector_of(conn)->race.opts;
    /* This finds a busy subscriber before anything is bound, and closes a socket that it kept. */
    int error = tl_set_fd(ctx, conn->id.sub, -1);
    int fd = error ? error : tl__race_open_socket(ctx, opts, to);
    if (fd < 0)
        return fd;
    if ((error = tl_set_fd(ctx, conn->id.sub, fd))) {
        (void)tl_fd_close(ctx, fd);
        return error;
    }
    conn->fd = fd;
    conn->op.on_done = on_connected;
    conn->op.deadline = opts->timeout_ns ? time_add(tl_clock(ctx), opts->timeout_ns) : 0;
    return tl_connect(ctx, conn->id.sub, &conn->op, &to->as.any, to->size);
}

static void keep_family(tl_resolved *to, sa_family_t family)
{
    size_t kept = 0;
    for (size_t i = 0; i < to->count; i++)
        if (to->addresses[i].as.any.sa_family == family)
            to->addresses[kept++] = to->addresses[i];
    to->count = kept;
}

static void try_addresses(tl_ctx *ctx, tl__conn *conn)
{
    tl__connector *connector = connector_of(conn);
    if (connector->from.size)
        keep_family(&connector->to, connector->from.as.any.sa_family);
    int error = connector->to.count ? 0 : -EAFNOSUPPORT;
    if (connector->to.count == 1)
        error = connect_alone(ctx, conn, connector->to.addresses);
    /* While the user has work in flight on the subscriber, even one address needs another. */
    if (connector->to.count > 1 || error == -EBUSY)
        tl__race_start(ctx, &connector->race, &connector->to);
    else if (error)
        fail_alone(ctx, conn, error);
}

static void on_resolved(tl_ctx *ctx, void *self, tl_op *op, const tl_result *result)
{
    (void)op;
    tl__conn *conn = self;
    if (result->error == -ECANCELED || !tl_conn_get(ctx, conn->id))
        return;
    if (result->error)
        end_round(ctx, conn, result->error);
    else
        try_addresses(ctx, conn);
}

static void begin_round(tl_ctx *ctx, tl__conn *conn)
{
    tl__connector *connector = connector_of(conn);
    if (!connector->name[0]) {
        try_addresses(ctx, conn);
        return;
    }
    conn->op = tl_op_make(on_resolved);
    int error = tl_resolve(ctx, conn->id.sub, &conn->op, connector->name, &connector->to);
    if (error)
        end_round(ctx, conn, error);
}

static int64_t attempt_delay(int64_t asked_ns)
{
    if (!asked_ns)
        return DEFAULT_ATTEMPT_DELAY;
    return asked_ns != TL_FOREVER && asked_ns < MIN_ATTEMPT_DELAY ? MIN_ATTEMPT_DELAY : asked_ns;
}

int tl__client_read_opts(const tl_client_opts *opts, tl_client_opts *out)
{
    int error = tl_opts_read(out, sizeof *out, opts);
    if (error)
        return error;
    if (out->timeout_ns < TL_FOREVER || out->backoff_ns < TL_FOREVER ||
        out->max_backoff_ns < TL_FOREVER || out->attempt_delay_ns < TL_FOREVER ||
        out->stable_ns < TL_FOREVER || (out->from && out->from->size > sizeof out->from->as))
        return -EINVAL;
    out->from = out->from && out->from->size ? out->from : NULL;
    out->timeout_ns = out->timeout_ns == TL_FOREVER ? 0 : out->timeout_ns;
    out->attempt_delay_ns = attempt_delay(out->attempt_delay_ns);
    out->stable_ns = out->stable_ns ? out->stable_ns : DEFAULT_STABLE;
    out->backoff_ns = out->backoff_ns ? out->backoff_ns : DEFAULT_BACKOFF;
    if (!out->max_backoff_ns)
        out->max_backoff_ns =
            out->backoff_ns > DEFAULT_MAX_BACKOFF ? out->backoff_ns : DEFAULT_MAX_BACKOFF;
    else if (out->max_backoff_ns == TL_FOREVER)
        out->max_backoff_ns = INT64_MAX;
    return 0;
}

static int init_connector(tl__connector *connector, const tl_client_opts *opts)
{
    *connector = (tl__connector){
        .race.opts.from = opts->from ? &connector->from : NULL,
        .race.opts.from_file = &connector->from_file,
        .race.opts.on_socket = {opts->on_socket, opts->arg},
        .race.opts.timeout_ns = opts->timeout_ns,
        .race.opts.delay_ns = opts->attempt_delay_ns,
        .race.on_end = on_race_end,
        .retries = opts->backoff_ns == TL_FOREVER ? 0 : opts->retries,
        .backoff_ns = opts->backoff_ns,
        .max_backoff_ns = opts->max_backoff_ns,
    };
    if (opts->from)
        connector->from = *opts->from;
    connector->to.count = 1;
    int error = tl_address_parse(opts->to, &connector->to.addresses[0], NULL);
    if (error != -ENXIO)
        return error;
    memcpy(connector->name, opts->to, strlen(opts->to) + 1);
    return 0;
}

/* The host in the text of a well-formed address. A Unix socket and ":80" have none. */
static const char *host_of(const tl__connector *connector, char out[TL_ADDRESS_LIMIT + 1])
{
    const tl_address *to = connector->to.addresses;
    if (connector->name[0]) {
        const char *host = connector->name + strspn(connector->name, " \t\r\n");
        size_t length = strcspn(host, ":");
        out[length] = '\0';
        return memcpy(out, host, length);
    }
    if (to->as.any.sa_family == AF_INET6)
        return inet_ntop(AF_INET6, &to->as.ipv6.sin6_addr, out, TL_ADDRESS_LIMIT);
    if (to->as.any.sa_family == AF_INET && to->as.ipv4.sin_addr.s_addr != INADDR_ANY)
        return inet_ntop(AF_INET, &to->as.ipv4.sin_addr, out, TL_ADDRESS_LIMIT);
    return NULL;
}

static int add_conn(tl__conn_set *set, const tl__connector *connector, tl__conn **out)
{
    char host[TL_ADDRESS_LIMIT + 1];
    tl__conn *conn = NULL;
    int error = tl__conn_new(set, -1, &conn);
    if (!error && set->opts.filter && (error = tl__conn_add_filter(conn, host_of(connector, host))))
        tl__conn_discard(conn);
    if (!error)
        *out = conn;
    return error;
}

static int new_client(tl__conn_set *set, const tl_client_opts *opts, tl__conn **out)
{
    tl_ctx *ctx = set->net->ctx;
    tl__connector *connector = tl_alloc(ctx, sizeof *connector);
    int error = connector ? init_connector(connector, opts) : -ENOMEM;
    if (error || (error = add_conn(set, connector, out))) {
        tl_dealloc(ctx, connector);
        return error;
    }
    connector->race.opts.conn = &set->opts;
    connector->race.conn = (*out)->id;
    tl__observer_add(*out, &connector->observer, observe);
    return 0;
}

int tl__client_connect(tl_ctx *ctx, const tl_client_opts *opts, tl__conn **out)
{
    tl__conn_set *set = NULL;
    int error = tl__conn_set_get(ctx, opts->conn, &set);
    if (error)
        return error;
    if (!(error = new_client(set, opts, out)))
        begin_round(ctx, *out);
    tl__conn_set_release(set);
    return error;
}

int tl_client_connect(tl_ctx *ctx, const tl_client_opts *opts, tl_conn *conn, void **self)
{
    tl__conn *made = NULL;
    tl_client_opts full;
    int error = tl__client_read_opts(opts, &full);
    if (!error && (full.on_retry || full.on_drop))
        return -EINVAL; /* they would never be called */
    if (!error && !(error = tl__client_connect(ctx, &full, &made)))
        tl__conn_expose(made, conn, self);
    return error;
}
