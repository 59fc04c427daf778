#include "core/net/client/race.h"

#include <assert.h>
#include <errno.h>
#include <string.h>

#include <thinloop/socket.h>
#include <thinloop/sub.h>

#include "core/base/deadline.h"
#include "core/net/socket.h"

#define HANDOVER_RETRY (5 * TL_MSEC)

/* A subscriber's payload. Once that has been deleted it may outlive the race. */
typedef struct {
    tl_op op;
    tl_address to;
    tl_sub sub;
    int fd; /* -1 once it has been closed or handed over */
    tl__race *race;
} attempt;

/* How much an error tells the user, from least to most. The first few are what an address gives
 * that this machine could never have reached, which says nothing about the service. */
typedef enum {
    RANK_NONE,
    RANK_NO_SUCH_FAMILY,
    RANK_BAD_ADDRESS,
    RANK_NO_LOCAL_ADDRESS,
    RANK_NO_NETWORK,
    RANK_NO_HOST,
    RANK_OTHER,
    RANK_TIMEOUT,
    RANK_REFUSAL,
    RANK_SHORTAGE, /* the address that was not tried might have worked */
    RANK_LOOP_CLOSING,
} error_rank;

static error_rank rank_of(int error)
{
    switch (-error) {
    case 0:
        return RANK_NONE;
    case EAFNOSUPPORT:
        return RANK_NO_SUCH_FAMILY;
    case EINVAL:
        return RANK_BAD_ADDRESS;
    case EADDRNOTAVAIL:
        return RANK_NO_LOCAL_ADDRESS;
    case ENETUNREACH:
        return RANK_NO_NETWORK;
    case EHOSTUNREACH:
        return RANK_NO_HOST;
    case ETIMEDOUT:
        return RANK_TIMEOUT;
    case ECONNREFUSED:
        return RANK_REFUSAL;
    case EMFILE:
    case ENFILE:
    case ENOMEM:
    case ENOBUFS:
    case ENOSPC:
        return RANK_SHORTAGE;
    case ESHUTDOWN:
        return RANK_LOOP_CLOSING;
    default:
        return RANK_OTHER;
    }
}

/* A tie goes to the lower errno, so that the order of the failures never matters. */
static void note_error(tl__race *race, int error)
{
    error_rank rank = rank_of(error), best = rank_of(race->error);
    if (rank > best || (rank == best && error > race->error))
        race->error = error;
}

/* Makes the families alternate for as long as both last, and keeps the order within each. */
static void interleave(tl_resolved *to)
{
    tl_address *addresses = to->addresses;
    for (size_t i = 1; i < to->count; i++) {
        size_t other = i;
        while (addresses[other].as.any.sa_family == addresses[i - 1].as.any.sa_family)
            if (++other == to->count)
                return;
        tl_address next = addresses[other];
        memmove(&addresses[i + 1], &addresses[i], (other - i) * sizeof next);
        addresses[i] = next;
    }
}

static void close_attempts(tl_ctx *ctx, tl__race *race, tl_sub except)
{
    (void)tl_timer_cancel(ctx, race->pacer);
    for (size_t i = 0; i < race->started; i++)
        if (race->attempts[i].bits != except.bits)
            (void)tl_delete(ctx, race->attempts[i]);
}

void tl__race_cancel(tl_ctx *ctx, tl__race *race)
{
    if (race->to)
        close_attempts(ctx, race, tl_no_sub());
}

static void finish(tl_ctx *ctx, tl__race *race, int result)
{
    tl__race_cancel(ctx, race);
    race->on_end(ctx, race, result);
}

/* A loser may have connected, and a FIN would then keep its port in TIME_WAIT. */
static void on_attempt_drop(tl_ctx *ctx, void *self)
{
    const attempt *loser = self;
    if (loser->fd >= 0)
        tl__socket_reset_on_close(ctx, loser->fd);
}

static void on_handover_due(tl_ctx *ctx, void *arg, const tl_tick *tick);

/* A subscriber cannot take an fd while the user has work in flight on it, and nothing announces the
 * end of that work. */
static void hand_over(tl_ctx *ctx, attempt *winner)
{
    tl__race *race = winner->race;
    int error = tl_set_fd(ctx, race->conn.sub, -1);
    if (error == -EBUSY) {
        tl_timer_opts timer = tl_timer_make(on_handover_due, winner);
        timer.owner = winner->sub;
        if (!(error = tl_timer_after(ctx, &timer, HANDOVER_RETRY, NULL)))
            return;
    }
    int fd = winner->fd;
    if (!error) {
        winner->fd = -1;
        (void)tl_disown_fd(ctx, winner->sub);
        (void)tl_delete(ctx, winner->sub);
        if ((error = tl_set_fd(ctx, race->conn.sub, fd))) {
            tl__socket_reset_on_close(ctx, fd);
            (void)tl_fd_close(ctx, fd);
        }
    }
    finish(ctx, race, error ? error : fd);
}

static void on_handover_due(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    (void)tick;
    hand_over(ctx, arg);
}

static void start_next(tl_ctx *ctx, tl__race *race);

static void on_connected(tl_ctx *ctx, void *self, tl_op *op, const tl_result *result)
{
    (void)op;
    attempt *ended = self;
    if (result->error == -ECANCELED || !tl_get(ctx, ended->sub))
        return;
    tl__race *race = ended->race;
    race->connecting--;
    int error = tl__socket_connect_result(ctx, ended->fd, &ended->to, result->error, &race->reset);
    if (!error) {
        close_attempts(ctx, race, ended->sub);
        hand_over(ctx, ended);
        return;
    }
    note_error(race, error);
    /* Closed here and not with the subscriber, since the next attempt may need this very fd. */
    if (!tl_set_fd(ctx, ended->sub, -1))
        ended->fd = -1;
    (void)tl_delete(ctx, ended->sub);
    start_next(ctx, race);
}

int tl__race_open_socket(tl_ctx *ctx, const tl__race_opts *opts, const tl_address *to)
{
    int fd = tl__socket_open(ctx, to, opts->from, opts->conn, opts->on_socket);
    if (fd >= 0 && opts->from)
        *opts->from_file = tl__socket_file_of(ctx, opts->from);
    return fd;
}

static int start_attempt(tl_ctx *ctx, tl__race *race, const tl_address *to, tl_sub *sub)
{
    int fd = tl__race_open_socket(ctx, &race->opts, to);
    if (fd < 0)
        return fd;
    tl_sub_opts opts = tl_sub_make(fd, 0, NULL);
    opts.size = sizeof(attempt);
    opts.flags = TL_OWN_FD;
    opts.on_drop = on_attempt_drop;
    void *self = NULL;
    int error = tl_add(ctx, &opts, sub, &self);
    if (error) {
        (void)tl_fd_close(ctx, fd);
        return error;
    }
    attempt *made = self;
    *made = (attempt){.op.on_done = on_connected, .to = *to, .sub = *sub, .fd = fd, .race = race};
    if (race->opts.timeout_ns)
        made->op.deadline = time_add(tl_clock(ctx), race->opts.timeout_ns);
    if ((error = tl_connect(ctx, *sub, &made->op, &made->to.as.any, made->to.size)))
        (void)tl_delete(ctx, *sub);
    return error;
}

/* Starts one more attempt if any address is left, and ends the race if nothing is connecting. */
static void start_next(tl_ctx *ctx, tl__race *race)
{
    if (!tl_conn_get(ctx, race->conn))
        return;
    while (race->started < race->to->count) {
        size_t next = race->started;
        int error = start_attempt(ctx, race, &race->to->addresses[next], &race->attempts[next]);
        /* The others will give back what they hold, so this address keeps its place. */
        if (rank_of(error) == RANK_SHORTAGE && race->connecting)
            break;
        race->started++;
        if (!error) {
            race->connecting++;
            break;
        }
        note_error(race, error);
    }
    if (!race->connecting)
        finish(ctx, race, race->error);
    else if (race->started == race->to->count)
        (void)tl_timer_cancel(ctx, race->pacer);
    else
        (void)tl_timer_rearm_after(ctx, race->pacer, race->opts.delay_ns);
}

static void on_delay_over(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    (void)tick;
    start_next(ctx, arg);
}

void tl__race_start(tl_ctx *ctx, tl__race *race, tl_resolved *to)
{
    assert(to->count > 0);
    *race = (tl__race){.opts = race->opts, .on_end = race->on_end, .conn = race->conn, .to = to};
    interleave(to);
    tl_timer_opts timer = tl_timer_make(on_delay_over, race);
    timer.owner = race->conn.sub;
    int error = tl_timer_after(ctx, &timer, TL_FOREVER, &race->pacer);
    if (error)
        finish(ctx, race, error);
    else
        start_next(ctx, race);
}
