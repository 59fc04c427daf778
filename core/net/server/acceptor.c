/* A listening socket, and what to do when accepting fails. */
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
    tl__socket_file file;
    bool closed;
} acceptor;

static void on_accepted(tl_ctx *ctx, void *self, tl_op *op, const tl_result *result);

static void on_backoff_over(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    (void)tick;
    const acceptor *self = arg;
    tl__acceptor_start(ctx, self->sub);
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
    if (tl_timer_after(ctx, &timer, self->backoff_ns, NULL))
        tl__acceptor_start(ctx, self->sub);
    if (first)
        tl__server_report(ctx, self->slot->server, error);
}

static void on_accepted(tl_ctx *ctx, void *self, tl_op *op, const tl_result *result)
{
    (void)op;
    acceptor *listener = self;
    if (result->fd >= 0) {
        listener->backoff_ns = 0;
        tl__shard_admit(ctx, listener->slot, result->fd);
    }
    if (result->more || result->error == -ECANCELED || listener->closed ||
        !tl_get(ctx, listener->sub))
        return;
    /* One client that gave up in the backlog is no trouble of the server's. */
    if (!result->error || result->error == -ECONNABORTED)
        tl__acceptor_start(ctx, listener->sub);
    else
        back_off(ctx, listener, result->error);
}

void tl__acceptor_start(tl_ctx *ctx, tl_sub sub)
{
    acceptor *self = tl_get(ctx, sub);
    int error = self && !self->closed ? tl_accept_stream(ctx, sub, &self->op) : 0;
    if (error && error != -ESHUTDOWN)
        tl__server_report(ctx, self->slot->server, error);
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
    return self && !tl_op_in_flight(&self->op);
}

static void on_drop(tl_ctx *ctx, void *self)
{
    acceptor *listener = self;
    mark_closed(ctx, listener);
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
    int fd = tl__socket_listen(ctx, &server->address, &server->conn, server->opts.backlog,
                               server->opts.flags);
    if (fd < 0)
        return fd;
    acceptor initial = {.op.on_done = on_accepted, .slot = slot, .set = set};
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
