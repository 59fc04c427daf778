/* A listening socket: accepting, pausing, and what to do when accepting fails. */
#include <assert.h>

#include <thinloop/socket.h>
#include <thinloop/sub.h>

#include "core/net/server/server.h"
#include "core/net/socket.h"
#include "core/net/socket_file.h"

#define FIRST_BACKOFF (5 * TL_MSEC)
#define LONGEST_BACKOFF (100 * TL_MSEC)

typedef struct {
    tl_op op;
    tl_sub sub;
    tl__slot *slot;
    tl__conn_set *set;
    int64_t backoff_ns; /* before the next try; 0 while all is well */
    tl_timer backoff;   /* the zero id unless it is waiting for that */
    tl__socket_file file;
    int held;    /* accepted just as the server was paused, or -1 */
    bool closed; /* or given up */
} acceptor;

static void on_backoff_over(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    (void)tick;
    acceptor *self = arg;
    self->backoff = (tl_timer){0};
    tl__acceptor_sync(ctx, self->sub);
}

/* The socket stays ready while there are no fds to accept with, so trying at once would spin. */
static void back_off(tl_ctx *ctx, acceptor *self, int error)
{
    bool first = !self->backoff_ns;
    self->backoff_ns = first ? FIRST_BACKOFF : 2 * self->backoff_ns;
    if (self->backoff_ns > LONGEST_BACKOFF)
        self->backoff_ns = LONGEST_BACKOFF;
    tl_timer_opts timer = tl_timer_make(on_backoff_over, self);
    timer.owner = self->sub;
    /* With no memory for a timer, a busy loop is still better than a deaf server. */
    if (tl_timer_after(ctx, &timer, self->backoff_ns, &self->backoff))
        tl__acceptor_sync(ctx, self->sub);
    if (first)
        tl__server_report(ctx, self->slot->server, error);
}

static bool is_paused(const acceptor *self)
{
    return !self->closed && atomic_load(&self->slot->server->paused);
}

static void on_accepted(tl_ctx *ctx, void *self, tl_op *op, const tl_result *result)
{
    acceptor *listener = self;
    if (result->fd >= 0) {
        assert(listener->held < 0);
        listener->backoff_ns = 0;
        if (is_paused(listener)) {
            listener->held = result->fd;
            (void)tl_op_cancel(ctx, op);
        } else {
            tl__shard_admit(ctx, listener->slot, result->fd);
        }
    }
    if (result->more || !tl_get(ctx, listener->sub))
        return;
    /* One client that gave up in the backlog is no trouble of the server's. */
    if (!result->error || result->error == -ECONNABORTED || result->error == -ECANCELED ||
        listener->closed)
        tl__acceptor_sync(ctx, listener->sub);
    else
        back_off(ctx, listener, result->error);
}

void tl__acceptor_sync(tl_ctx *ctx, tl_sub sub)
{
    acceptor *self = tl_get(ctx, sub);
    if (self && self->held >= 0 && !is_paused(self)) {
        int fd = self->held;
        self->held = -1;
        tl__shard_admit(ctx, self->slot, fd);
        self = tl_get(ctx, sub);
    }
    if (!self || self->closed)
        return;
    int error = 0;
    if (is_paused(self))
        (void)tl_op_cancel(ctx, &self->op);
    else if (!tl_op_in_flight(&self->op) && !self->backoff.bits && self->held < 0)
        error = tl_accept_stream(ctx, sub, &self->op);
    if (error && error != -ESHUTDOWN)
        tl__server_report(ctx, self->slot->server, error);
}

void tl__acceptor_interrupt(tl_ctx *ctx, tl_sub sub)
{
    acceptor *self = tl_get(ctx, sub);
    if (self)
        (void)tl_op_cancel(ctx, &self->op);
}

int tl__acceptor_take(tl_ctx *ctx, tl_sub sub)
{
    acceptor *self = tl_get(ctx, sub);
    int fd = self && !self->closed ? tl_take_listener(ctx, sub) : -EBADF;
    if (fd >= 0) {
        self->file.exists = false;
        self->closed = true;
    }
    return fd;
}

/* The socket must still be open, since that keeps its inode's number from a successor's file. */
static void mark_closed(tl_ctx *ctx, acceptor *self)
{
    tl__socket_file_remove(ctx, &self->file, &self->slot->server->address);
    self->closed = true;
}

bool tl__acceptor_close(tl_ctx *ctx, tl_sub sub)
{
    acceptor *self = tl_get(ctx, sub);
    if (self && !self->closed) {
        mark_closed(ctx, self);
        (void)tl_close_listener(ctx, sub);
    }
    return self && !tl_op_in_flight(&self->op) && self->held < 0;
}

static void on_drop(tl_ctx *ctx, void *self)
{
    acceptor *listener = self;
    mark_closed(ctx, listener);
    if (listener->held >= 0)
        (void)tl_fd_close(ctx, listener->held);
    tl__server_end_producer(listener->slot->server);
    tl__conn_set_release(listener->set);
}

static int subscribe(tl_ctx *ctx, int fd, acceptor *initial, tl_sub *out)
{
    tl_sub_opts opts = tl_sub_make(fd, 0, NULL);
    opts.size = sizeof *initial;
    opts.flags = TL_OWN_FD;
    opts.on_drop = on_drop;
    void *self = NULL;
    int error = tl_add(ctx, &opts, &initial->sub, &self);
    if (error)
        return error;
    *(acceptor *)self = *initial;
    *out = initial->sub;
    initial->set->refs++;
    atomic_fetch_add(&initial->slot->server->producers, 1);
    return 0;
}

int tl__acceptor_open(tl__slot *slot, tl__conn_set *set, tl_sub *out)
{
    tl_ctx *ctx = set->net->ctx;
    tl__server *server = slot->server;
    acceptor initial = {.op.on_done = on_accepted, .slot = slot, .set = set, .held = -1};
    if (server->given_listener >= 0)
        return subscribe(ctx, server->given_listener, &initial, out);
    int fd = tl__socket_listen(ctx, &server->opts);
    if (fd < 0)
        return fd;
    const tl_address asked = server->address;
    initial.file = tl__socket_file_of(ctx, &asked);
    /* Shards open one at a time, so the later ones get the port that the first was given. */
    int error = tl_socket_local(ctx, fd, &server->address);
    if (error || (error = subscribe(ctx, fd, &initial, out))) {
        tl__socket_file_remove(ctx, &initial.file, &asked);
        (void)tl_fd_close(ctx, fd);
    }
    return error;
}
