/* A server's part on one loop: its connections there, and perhaps a listening socket. It lasts
 * until all of them have closed and no more can come. */
#include <thinloop/hook.h>
#include <thinloop/memory.h>
#include <thinloop/system.h>

#include "core/net/conn/conn.h"
#include "core/net/server/server.h"
#include "core/net/socket.h"

struct tl__shard {
    tl__conn_set set; /* the hook holds the first reference */
    tl__slot *slot;
    tl_hook hook;
    tl_sub acceptor;
    tl_timer cutoff;
    int64_t deadline; /* the server's, as last seen */
    size_t handed;    /* connections given to the pool */
    unsigned changes; /* the server's, as last seen while it was serving */
    bool overdue;     /* the deadline has passed */
};

/* A socket on its way to another loop. */
typedef struct {
    tl_task task;
    tl__slot *slot;
    int fd;
} handover;

/* `error` is reported unless it is 0. */
static void turn_away(tl_ctx *ctx, tl__server *server, int fd, int error)
{
    atomic_fetch_sub(&server->conns, 1);
    (void)tl_fd_close(ctx, fd);
    if (error && error != -ESHUTDOWN)
        tl__server_report(ctx, server, error);
}

static void cut_off(tl__conn *conn)
{
    tl__conn_fail(conn, -ECANCELED);
}

/* One that was accepted before a stop and comes after it catches up with the others. */
static void serve(tl_ctx *ctx, tl__slot *slot, int fd)
{
    tl__shard *shard = slot->shard;
    tl__conn *conn = NULL;
    int error = shard ? tl__conn_new(&shard->set, fd, &conn) : -ESHUTDOWN;
    if (error) {
        turn_away(ctx, slot->server, fd, error);
        return;
    }
    conn->is_unknown = shard->set.opts.filter != NULL;
    if ((error = tl__conn_add_filter(conn, NULL))) {
        tl__conn_fail(conn, error);
        return;
    }
    tl_sub sub = conn->id.sub;
    bool overdue = shard->overdue;
    if (shard->deadline != TL__SERVING && !overdue)
        conn->owed |= OWES_STOPPING;
    tl__conn_establish(conn);
    tl__conn_update(conn);
    if (overdue && tl_get(ctx, sub))
        cut_off(conn);
}

static void on_handed_over(tl_ctx *ctx, tl_task *task, int status)
{
    handover *parcel = task->arg;
    tl__server *server = parcel->slot->server;
    if (status)
        turn_away(ctx, server, parcel->fd, 0);
    else
        serve(ctx, parcel->slot, parcel->fd);
    tl_free(parcel);
    tl__server_end_producer(server);
    tl__server_release(server);
}

static int hand_over(tl__slot *to, int fd)
{
    handover *parcel = tl_malloc(sizeof *parcel);
    if (!parcel)
        return -ENOMEM;
    *parcel = (handover){.task = tl_task_make(on_handed_over, parcel), .slot = to, .fd = fd};
    tl__server *server = tl__server_retain(to->server);
    atomic_fetch_add(&server->producers, 1);
    int error = tl_remote_post(to->remote, &parcel->task);
    if (error) {
        tl_free(parcel);
        /* Never the last of either: the caller's acceptor and shard remain. */
        atomic_fetch_sub(&server->producers, 1);
        atomic_fetch_sub(&server->refs, 1);
    }
    return error;
}

/* The loop whose turn it is, unless this one listens for itself. */
static size_t usual_loop(const tl__slot *slot)
{
    const tl__server *server = slot->server;
    if (slot != server->slots)
        return (size_t)(slot - server->slots) - 1;
    return server->slot_count > 1 && slot->shard ? slot->shard->handed++ % (server->slot_count - 1)
                                                 : 0;
}

/* The slot that is to serve a socket, or NULL if the user refuses it. */
static tl__slot *choose_slot(tl_ctx *ctx, tl__slot *slot, int fd)
{
    tl__server *server = slot->server;
    size_t loop = usual_loop(slot), workers = server->slot_count - 1;
    if (server->opts.on_accept) {
        tl_accepted accepted = {.fd = fd, .loop = loop};
        if (tl_socket_peer(ctx, fd, &accepted.peer))
            accepted.peer = (tl_address){0};
        bool is_wanted;
        TIMED(ctx, TL_CALLBACK_EVENT, tl_no_sub(), server->opts.on_accept,
              is_wanted = server->opts.on_accept(ctx, server->opts.arg, &accepted));
        if (!is_wanted)
            return NULL;
        loop = accepted.loop;
    }
    return workers && slot->shard ? &server->slots[1 + loop % workers] : slot;
}

static int check_socket(tl_ctx *ctx, const tl__server *server, int fd, size_t open_before)
{
    if (server->opts.max_conns && open_before >= server->opts.max_conns)
        return -EUSERS;
    /* Those that were in the backlog of a given listener could not inherit our options. */
    return server->given_listener >= 0
               ? tl__socket_tune(ctx, fd, server->address.as.any.sa_family, &server->conn)
               : 0;
}

void tl__shard_admit(tl_ctx *ctx, tl__slot *slot, int fd)
{
    tl__server *server = slot->server;
    int error = check_socket(ctx, server, fd, atomic_fetch_add(&server->conns, 1));
    tl__slot *chosen = error ? NULL : choose_slot(ctx, slot, fd);
    if (!error && !chosen)
        tl__socket_reset_on_close(ctx, fd);
    if (chosen == slot)
        serve(ctx, slot, fd);
    else if (!chosen || (error = hand_over(chosen, fd)))
        turn_away(ctx, server, fd, error);
}

static void each_conn(tl__shard *shard, void (*visit)(tl__conn *conn))
{
    struct link *head = &shard->set.conns;
    for (struct link *at = head->next; at != head; at = at->next)
        visit(container_of(at, tl__conn, member));
}

static void warn(tl__conn *conn)
{
    conn->owed |= OWES_STOPPING;
    tl__conn_update_soon(conn);
}

static void cut_all_off(tl__shard *shard)
{
    shard->overdue = true;
    each_conn(shard, cut_off);
}

static void on_cutoff(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    (void)ctx, (void)tick;
    cut_all_off(arg);
}

tl_sub tl__shard_acceptor(const tl__slot *slot)
{
    return slot->shard ? slot->shard->acceptor : tl_no_sub();
}

static void drain(tl_ctx *ctx, tl__shard *shard, int64_t deadline)
{
    if (shard->deadline == TL__SERVING)
        each_conn(shard, warn);
    shard->deadline = deadline;
    if (deadline == TL__DRAINING_FOREVER)
        return;
    (void)tl_timer_cancel(ctx, shard->cutoff);
    tl_timer_opts timer = tl_timer_make(on_cutoff, shard);
    if (deadline <= tl_clock(ctx) || tl_timer_at(ctx, &timer, deadline, &shard->cutoff))
        cut_all_off(shard);
}

static void wind_down(tl_ctx *ctx, tl__shard *shard)
{
    (void)tl__acceptor_close(ctx, shard->acceptor);
    tl__acceptor_sync(ctx, shard->acceptor);
    if (tl__acceptor_close(ctx, shard->acceptor))
        (void)tl_delete(ctx, shard->acceptor);
    if (list_empty(&shard->set.conns) && !atomic_load(&shard->slot->server->producers))
        (void)tl_hook_delete(ctx, shard->hook);
}

/* Once the server has been stopped, every turn comes here. */
static NOINLINE void catch_up(tl_ctx *ctx, tl__shard *shard, unsigned changes)
{
    const tl__server *server = shard->slot->server;
    int64_t deadline = atomic_load(&server->deadline);
    if (deadline != shard->deadline)
        drain(ctx, shard, deadline);
    if (deadline != TL__SERVING) {
        wind_down(ctx, shard);
    } else if (atomic_load(&server->started)) {
        shard->changes = changes;
        tl__acceptor_sync(ctx, shard->acceptor);
    }
}

static bool follow_server(tl_ctx *ctx, void *arg, tl_phase phase)
{
    (void)phase;
    tl__shard *shard = arg;
    unsigned changes = atomic_load(&shard->slot->server->changes);
    if (unlikely(changes != shard->changes))
        catch_up(ctx, shard, changes);
    return false;
}

static void on_hook_drop(tl_ctx *ctx, void *arg)
{
    tl__shard *shard = arg;
    shard->slot->shard = NULL;
    (void)tl_delete(ctx, shard->acceptor);
    (void)tl_timer_cancel(ctx, shard->cutoff);
    tl__conn_set_release(&shard->set);
}

/* The user hears of one whose handshake has failed in no other way. */
static void on_conn_closed(tl__conn *conn)
{
    tl__server *server = container_of(conn->set, tl__shard, set)->slot->server;
    atomic_fetch_sub(&server->conns, 1);
    if (conn->is_unknown && conn->reason != -ECANCELED)
        tl__server_report(conn_ctx(conn), server, conn->reason);
}

static void on_released(tl__conn_set *set)
{
    tl__shard *shard = container_of(set, tl__shard, set);
    tl__server *server = shard->slot->server;
    tl_dealloc(set->net->ctx, shard);
    if (atomic_fetch_sub(&server->shards, 1) == 1)
        (void)tl_remote_wake(server->slots[0].remote);
    tl__server_release(server);
}

static int new_shard(tl_ctx *ctx, tl__slot *slot, tl__shard **out)
{
    tl__shard *shard = *out = tl_alloc(ctx, sizeof *shard);
    if (!shard)
        return -ENOMEM;
    *shard = (tl__shard){.slot = slot, .deadline = TL__SERVING};
    int error = tl__conn_set_init(ctx, &slot->server->conn, on_released, &shard->set);
    if (error) {
        tl_dealloc(ctx, shard);
        return error;
    }
    shard->set.on_closed = on_conn_closed;
    atomic_fetch_add(&tl__server_retain(slot->server)->shards, 1);
    return 0;
}

int tl__shard_open(tl_ctx *ctx, tl__slot *slot, bool listens)
{
    tl__shard *shard = NULL;
    int error = new_shard(ctx, slot, &shard);
    if (error)
        return error;
    tl_hook_opts hook = tl_hook_make(TL_PHASE_END_OF_TURN, follow_server, shard);
    hook.on_drop = on_hook_drop;
    if ((listens && (error = tl__acceptor_open(slot, &shard->set, &shard->acceptor))) ||
        (error = tl_hook_add(ctx, &hook, &shard->hook))) {
        if (slot->server->given_listener >= 0)
            (void)tl_disown_fd(ctx, shard->acceptor);
        on_hook_drop(ctx, shard);
    } else {
        slot->shard = shard;
    }
    return error;
}
