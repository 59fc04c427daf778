/* A server's part on one loop: its connections there, and perhaps a listening socket. It lasts
 * until all of them have closed and no more can come. */
#include <stdlib.h>
#include <unistd.h>

#include <thinloop/hook.h>

#include "core/net/conn/conn.h"
#include "core/net/server/server.h"

struct tl__station {
    tl__group group; /* the hook holds the first reference */
    tl__seat *seat;
    tl_hook hook;
    tl_sub acceptor;
    tl_timer cutoff;
    int64_t deadline; /* the server's, as last seen */
    size_t handed;    /* connections given to the pool */
    bool started;
    bool overdue; /* the deadline has passed */
};

/* A socket on its way to another loop. */
typedef struct {
    tl_task task;
    tl__seat *seat;
    int fd;
} handover;

/* `error` is reported unless it is 0. */
static void turn_away(tl_ctx *ctx, tl__server *server, int fd, int error)
{
    atomic_fetch_sub(&server->conns, 1);
    close(fd);
    if (error && error != -ESHUTDOWN)
        tl__server_report(ctx, server, error);
}

static void cut_off(tl__conn *conn)
{
    tl__conn_fail(conn, -ECANCELED);
}

/* One that was accepted before a stop and comes after it catches up with the others. */
static void serve(tl_ctx *ctx, tl__seat *seat, int fd)
{
    tl__station *station = seat->station;
    tl__conn *conn = NULL;
    int error = station ? tl__conn_new(&station->group, fd, &conn) : -ESHUTDOWN;
    if (error) {
        turn_away(ctx, seat->server, fd, error);
        return;
    }
    tl_sub sub = conn->id.sub;
    bool overdue = station->overdue;
    conn->stopping_due = station->deadline != TL__SERVING && !overdue;
    tl__conn_establish(conn);
    tl__conn_tend(conn);
    if (overdue && tl_get(ctx, sub))
        cut_off(conn);
}

static void on_handed_over(tl_ctx *ctx, tl_task *task, int status)
{
    handover *parcel = task->arg;
    tl__server *server = parcel->seat->server;
    if (status)
        turn_away(ctx, server, parcel->fd, 0);
    else
        serve(ctx, parcel->seat, parcel->fd);
    free(parcel);
    tl__server_end_source(server);
    tl__server_release(server);
}

static int hand_over(tl__seat *to, int fd)
{
    handover *parcel = malloc(sizeof *parcel);
    if (!parcel)
        return -ENOMEM;
    *parcel = (handover){.task = tl_task_make(on_handed_over, parcel), .seat = to, .fd = fd};
    tl__server *server = tl__server_retain(to->server);
    atomic_fetch_add(&server->sources, 1);
    int error = tl_remote_post(to->remote, &parcel->task);
    if (error) {
        free(parcel);
        /* Never the last of either: the caller's acceptor and station remain. */
        atomic_fetch_sub(&server->sources, 1);
        atomic_fetch_sub(&server->refs, 1);
    }
    return error;
}

void tl__station_admit(tl_ctx *ctx, tl__seat *seat, int fd)
{
    tl__server *server = seat->server;
    size_t before = atomic_fetch_add(&server->conns, 1);
    size_t workers = server->seat_count - 1;
    int error = 0;
    if (server->opts.max_conns && before >= server->opts.max_conns)
        error = -EUSERS;
    else if (workers && seat == server->seats && seat->station)
        error = hand_over(&server->seats[1 + seat->station->handed++ % workers], fd);
    else
        serve(ctx, seat, fd);
    if (error)
        turn_away(ctx, server, fd, error);
}

static void each_conn(tl__station *station, void (*visit)(tl__conn *conn))
{
    tl__ring *head = &station->group.conns;
    for (tl__ring *at = head->next; at != head; at = at->next)
        visit(TL__HOLDER(at, tl__conn, member));
}

static void warn(tl__conn *conn)
{
    conn->stopping_due = true;
    tl__conn_tend_soon(conn);
}

static void cut_all_off(tl__station *station)
{
    station->overdue = true;
    each_conn(station, cut_off);
}

static void on_cutoff(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    (void)ctx, (void)tick;
    cut_all_off(arg);
}

void tl__station_stop_listening(tl_ctx *ctx, tl__seat *seat)
{
    if (seat->station)
        (void)tl__acceptor_close(ctx, seat->station->acceptor);
}

static void drain(tl_ctx *ctx, tl__station *station, int64_t deadline)
{
    if (station->deadline == TL__SERVING)
        each_conn(station, warn);
    station->deadline = deadline;
    if (deadline == TL__DRAINING_FOREVER)
        return;
    (void)tl_timer_cancel(ctx, station->cutoff);
    tl_timer_opts timer = tl_timer_make(on_cutoff, station);
    if (deadline <= tl_clock(ctx) || tl_timer_at(ctx, &timer, deadline, &station->cutoff))
        cut_all_off(station);
}

static void wind_down(tl_ctx *ctx, tl__station *station)
{
    if (tl__acceptor_close(ctx, station->acceptor))
        (void)tl_delete(ctx, station->acceptor);
    if (tl__ring_alone(&station->group.conns) && !atomic_load(&station->seat->server->sources))
        (void)tl_hook_delete(ctx, station->hook);
}

static bool follow_server(tl_ctx *ctx, void *arg, tl_phase phase)
{
    (void)phase;
    tl__station *station = arg;
    tl__server *server = station->seat->server;
    int64_t deadline = atomic_load(&server->deadline);
    if (deadline != station->deadline)
        drain(ctx, station, deadline);
    if (deadline != TL__SERVING) {
        wind_down(ctx, station);
    } else if (!station->started && atomic_load(&server->started)) {
        station->started = true;
        tl__acceptor_start(ctx, station->acceptor);
    }
    return false;
}

static void on_hook_drop(tl_ctx *ctx, void *arg)
{
    tl__station *station = arg;
    station->seat->station = NULL;
    (void)tl_delete(ctx, station->acceptor);
    (void)tl_timer_cancel(ctx, station->cutoff);
    tl__group_release(&station->group);
}

static void on_conn_closed(tl__group *group)
{
    atomic_fetch_sub(&TL__HOLDER(group, tl__station, group)->seat->server->conns, 1);
}

static void on_released(tl__group *group)
{
    tl__station *station = TL__HOLDER(group, tl__station, group);
    tl__server *server = station->seat->server;
    tl_dealloc(group->hub->ctx, station);
    if (atomic_fetch_sub(&server->stations, 1) == 1)
        (void)tl_remote_wake(server->seats[0].remote);
    tl__server_release(server);
}

static int new_station(tl_ctx *ctx, tl__seat *seat, tl__station **out)
{
    tl__station *station = *out = tl_alloc(ctx, sizeof *station);
    if (!station)
        return -ENOMEM;
    *station = (tl__station){.seat = seat, .deadline = TL__SERVING};
    int error = tl__group_init(ctx, &seat->server->conn, on_released, &station->group);
    if (error) {
        tl_dealloc(ctx, station);
        return error;
    }
    station->group.on_closed = on_conn_closed;
    atomic_fetch_add(&tl__server_retain(seat->server)->stations, 1);
    return 0;
}

int tl__station_open(tl_ctx *ctx, tl__seat *seat, bool listens)
{
    tl__station *station = NULL;
    int error = new_station(ctx, seat, &station);
    if (error)
        return error;
    tl_hook_opts hook = tl_hook_make(TL_PHASE_END_OF_TURN, follow_server, station);
    hook.on_drop = on_hook_drop;
    if ((listens && (error = tl__acceptor_open(seat, &station->group, &station->acceptor))) ||
        (error = tl_hook_add(ctx, &hook, &station->hook)))
        on_hook_drop(ctx, station);
    else
        seat->station = station;
    return error;
}
