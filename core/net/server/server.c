/* The user's handle on a server: a subscriber with no fd, on the loop that started it. */
#include "core/net/server/server.h"

#include <thinloop/filter.h>
#include <thinloop/hook.h>
#include <thinloop/memory.h>
#include <thinloop/sub.h>

#include "core/net/socket.h"

typedef struct {
    tl__server *server;
    tl_sub sub;
} handle;

void tl__server_release(tl__server *server)
{
    if (atomic_fetch_sub(&server->refs, 1) > 1)
        return;
    for (size_t i = 0; i < server->slot_count; i++)
        tl_remote_release(server->slots[i].remote);
    tl_filter_release(server->conn.filter);
    tl_free(server);
}

void tl__server_report(tl_ctx *ctx, const tl__server *server, int error)
{
    if (server->opts.on_error)
        CALL(ctx, tl_no_sub(), server->opts.on_error, server->opts.arg, error);
}

static void wake_shards(tl__server *server)
{
    for (size_t i = 0; i < server->slot_count; i++)
        (void)tl_remote_wake(server->slots[i].remote);
}

static void announce_change(tl__server *server)
{
    atomic_fetch_add(&server->changes, 1);
    wake_shards(server);
}

void tl__server_end_producer(tl__server *server)
{
    if (atomic_fetch_sub(&server->producers, 1) == 1)
        wake_shards(server);
}

static void stop_by(tl_ctx *ctx, tl__server *server, int64_t deadline)
{
    if (deadline >= atomic_load(&server->deadline))
        return;
    atomic_store(&server->deadline, deadline);
    (void)tl__acceptor_close(ctx, tl__shard_acceptor(server->slots));
    announce_change(server);
}

static bool drop_when_done(tl_ctx *ctx, void *arg, tl_phase phase)
{
    (void)phase;
    const handle *self = arg;
    if (atomic_load(&self->server->deadline) != TL__SERVING && !atomic_load(&self->server->shards))
        (void)tl_delete(ctx, self->sub);
    return false;
}

/* With no fd there are no events. This handler only tells a handle from other subscribers. */
static void handle_mark(tl_ctx *ctx, void *self, const tl_event *event)
{
    (void)ctx, (void)self, (void)event;
}

static void on_drop(tl_ctx *ctx, void *self)
{
    tl__server *server = ((handle *)self)->server;
    stop_by(ctx, server, INT64_MIN);
    if (atomic_load(&server->started) && server->opts.on_drop)
        CALL_LAST(ctx, tl_no_sub(), server->opts.on_drop, server->opts.arg);
    tl__server_release(server);
}

static int check_opts(const tl_server_opts *opts)
{
    const tl_address *address = opts->address;
    const uint32_t ipv6_flags = TL_SERVER_IPV6_ONLY | TL_SERVER_DUAL_STACK;
    if (!address || address->size > sizeof address->as ||
        opts->flags & ~(TL_SERVER_REUSEPORT | ipv6_flags) ||
        (opts->flags & ipv6_flags) == ipv6_flags)
        return -EINVAL;
    return opts->flags & TL_SERVER_REUSEPORT && address->as.any.sa_family == AF_UNIX ? -EINVAL : 0;
}

/* A pool of no threads is this loop again. */
static size_t count_workers(const tl_pool *pool, const tl_remote *own)
{
    size_t size = pool ? tl_pool_size(pool) : 0;
    return size == 1 && tl_pool_by_hash(pool, 0) == own ? 0 : size;
}

static tl__server *new_server(const tl_server_opts *opts, const tl_conn_opts *conn, tl_remote *own)
{
    size_t slots = 1 + count_workers(opts->pool, own);
    tl__server *server = tl_malloc(sizeof *server + slots * sizeof server->slots[0]);
    if (!server)
        return NULL;
    *server = (tl__server){.refs = 1,
                           .deadline = TL__SERVING,
                           .opts = *opts,
                           .address = *opts->address,
                           .conn = *conn,
                           .slot_count = slots};
    server->opts.address = &server->address;
    server->opts.conn = &server->conn;
    tl_filter_retain(conn->filter);
    for (size_t i = 0; i < slots; i++) {
        tl_remote *remote = i ? tl_pool_by_hash(opts->pool, i - 1) : own;
        server->slots[i] = (tl__slot){.server = server, .remote = tl_remote_retain(remote)};
    }
    return server;
}

static int new_handle(tl_ctx *ctx, const tl_server_opts *opts, handle **out)
{
    tl_conn_opts conn;
    tl_remote *own = NULL;
    int error = tl__conn_set_read_opts(opts->conn, &conn);
    if (error || (error = tl_remote_acquire(ctx, &own)))
        return error;
    handle made = {.server = new_server(opts, &conn, own)};
    tl_remote_release(own);
    if (!made.server)
        return -ENOMEM;
    tl_sub_opts sub = tl_sub_make(-1, 0, handle_mark);
    sub.size = sizeof made;
    sub.on_drop = on_drop;
    void *self = NULL;
    if ((error = tl_add(ctx, &sub, &made.sub, &self))) {
        tl__server_release(made.server);
        return error;
    }
    *out = self;
    **out = made;
    return 0;
}

static bool workers_listen(const tl__server *server)
{
    return server->slot_count > 1 && server->opts.flags & TL_SERVER_REUSEPORT;
}

static int64_t open_worker(tl_ctx *ctx, void *arg)
{
    tl__slot *slot = arg;
    return tl__shard_open(ctx, slot, workers_listen(slot->server));
}

/* This loop's is last, so that a failure leaves nothing here that a turn would have to clear. */
static int open_shards(tl_ctx *ctx, tl__server *server)
{
    for (size_t i = 1; i < server->slot_count; i++) {
        tl__slot *slot = &server->slots[i];
        int64_t result = 0;
        int error = tl_remote_call(slot->remote, open_worker, slot, TL_FOREVER, &result);
        if (error || result)
            return error ? error : (int)result;
    }
    return workers_listen(server) ? 0 : tl__shard_open(ctx, server->slots, true);
}

static int start(tl_ctx *ctx, const tl_server_opts *opts, int given_listener, tl_server *server)
{
    handle *self = NULL;
    int error = check_opts(opts);
    if (error || (error = new_handle(ctx, opts, &self)))
        return error;
    self->server->given_listener = given_listener;
    tl_hook_opts hook = tl_hook_make(TL_PHASE_END_OF_TURN, drop_when_done, self);
    hook.owner = self->sub;
    if ((error = tl_hook_add(ctx, &hook, NULL)) || (error = open_shards(ctx, self->server))) {
        (void)tl_delete(ctx, self->sub);
        return error;
    }
    atomic_store(&self->server->started, true);
    announce_change(self->server);
    if (server)
        server->bits = self->sub.bits;
    return 0;
}

int tl_server_start(tl_ctx *ctx, const tl_server_opts *opts, tl_server *server)
{
    tl_server_opts full;
    int error = tl_opts_read(&full, sizeof full, opts);
    return error ? error : start(ctx, &full, -1, server);
}

int tl_server_adopt(tl_ctx *ctx, const tl_server_opts *opts, int fd, tl_server *server)
{
    tl_server_opts full;
    tl_address address;
    int error = tl_opts_read(&full, sizeof full, opts);
    if (error || full.flags)
        return error ? error : -EINVAL;
    if ((error = tl__socket_adopt_listener(ctx, fd)) ||
        (error = tl_socket_local(ctx, fd, &address)))
        return error;
    full.address = &address;
    return start(ctx, &full, fd, server);
}

static int find(tl_ctx *ctx, tl_server id, tl__server **out)
{
    const handle *self = tl_get_as(ctx, (tl_sub){id.bits}, handle_mark);
    if (!self)
        return not_found(ctx);
    *out = self->server;
    return 0;
}

int tl_server_address(tl_ctx *ctx, tl_server server, tl_address *out)
{
    tl__server *found = NULL;
    int error = find(ctx, server, &found);
    if (!error)
        *out = found->address;
    return error;
}

size_t tl_server_conn_count(tl_ctx *ctx, tl_server server)
{
    tl__server *found = NULL;
    return find(ctx, server, &found) ? 0 : atomic_load(&found->conns);
}

int tl_server_stop(tl_ctx *ctx, tl_server server, int64_t grace_ns)
{
    tl__server *found = NULL;
    int error = grace_ns < TL_FOREVER ? -EINVAL : find(ctx, server, &found);
    if (error)
        return error;
    int64_t deadline = grace_ns == TL_FOREVER ? INT64_MAX : time_add(tl_clock(ctx), grace_ns);
    stop_by(ctx, found, deadline < TL__DRAINING_FOREVER ? deadline : TL__DRAINING_FOREVER);
    return 0;
}

int tl_server_take_listener(tl_ctx *ctx, tl_server server)
{
    tl__server *found = NULL;
    int error = find(ctx, server, &found);
    if (error || workers_listen(found))
        return error ? error : -EOPNOTSUPP;
    announce_change(found);
    return tl__acceptor_take(ctx, tl__shard_acceptor(found->slots));
}

static int set_paused(tl_ctx *ctx, tl_server server, bool paused)
{
    tl__server *found = NULL;
    int error = find(ctx, server, &found);
    if (error || atomic_exchange(&found->paused, paused) == paused)
        return error;
    if (paused)
        tl__acceptor_interrupt(ctx, tl__shard_acceptor(found->slots));
    announce_change(found);
    return 0;
}

int tl_server_pause(tl_ctx *ctx, tl_server server)
{
    return set_paused(ctx, server, true);
}

int tl_server_resume(tl_ctx *ctx, tl_server server)
{
    return set_paused(ctx, server, false);
}
