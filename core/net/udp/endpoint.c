/* Making and dropping an endpoint. */
#include "core/net/udp/endpoint.h"

static void free_batch(tl_ctx *ctx, void *arg)
{
    const tl__udp_loop *loop = arg;
    tl_dealloc(ctx, loop->batch);
}

/* Endpoints are dropped after hooks, so it is the net loop that frees this. */
static int get_udp_loop(tl__net_loop *net)
{
    if (net->udp)
        return 0;
    tl__udp_loop *loop = tl_alloc(net->ctx, sizeof *loop);
    if (!loop)
        return -ENOMEM;
    *loop = (tl__udp_loop){.net = net};
    list_init(&loop->unsent);
    tl_hook_opts hook = tl_hook_make(TL_PHASE_FLUSH, tl__udp_send_all, loop);
    hook.on_drop = free_batch;
    int error = tl_hook_add(net->ctx, &hook, NULL);
    if (error)
        tl_dealloc(net->ctx, loop);
    else
        net->udp = loop;
    return error;
}

static void on_drop(tl_ctx *ctx, void *payload)
{
    tl__endpoint *self = payload;
    list_leave(&self->place);
    tl__udp_send_last(self);
    tl_dealloc(ctx, self->receiver);
    bool has_closed = self->life == ENDPOINT_CLOSED;
    if (has_closed)
        (void)tl_fd_close(ctx, self->fd);
    bool was_opened = self->opening ? opening_leave(&self->opening) : self->life != ENDPOINT_NEW;
    if (was_opened && self->opts.on_close)
        CALL_LAST(ctx, self->id.sub, self->opts.on_close, self->opts.arg, self->id,
                  has_closed ? self->reason : -ECANCELED);
    tl__net_loop_release(self->loop->net);
}

static int subscribe(tl__net_loop *net, const tl_udp_opts *opts, int fd, tl__endpoint **out)
{
    tl_sub_opts subscriber = tl_sub_make(fd, 0, tl__udp_on_event);
    subscriber.size = sizeof(tl__endpoint);
    subscriber.flags = TL_OWN_FD | TL_DATAGRAM_READER;
    subscriber.on_drop = on_drop;
    tl_sub sub;
    void *payload = NULL;
    int error = tl_add(net->ctx, &subscriber, &sub, &payload);
    if (error)
        return error;
    tl__endpoint *self = *out = payload;
    self->loop = net->udp;
    self->id.sub = sub;
    self->fd = fd;
    self->opts = *opts;
    self->opts.address = self->opts.peer = NULL;
    return 0;
}

/* Adds an endpoint that owns `fd`, and holds a reference to the net loop. */
static int new_endpoint(tl_ctx *ctx, const tl_udp_opts *opts, int fd, tl__endpoint **out)
{
    tl__net_loop *net = NULL;
    int error = tl__net_loop_get(ctx, &net);
    if (!error && ((error = get_udp_loop(net)) || (error = subscribe(net, opts, fd, out))))
        tl__net_loop_release(net);
    return error;
}

static int check_addresses(const tl_udp_opts *opts)
{
    if (!opts->address && !opts->peer)
        return -EINVAL;
    if ((opts->address && !is_ip_address(opts->address)) ||
        (opts->peer && !is_ip_address(opts->peer)))
        return -EAFNOSUPPORT;
    return opts->peer && !tl_address_port(opts->peer) ? -EINVAL : 0;
}

int tl__endpoint_prepare(tl_ctx *ctx, const tl_udp_opts *opts, tl__endpoint **out)
{
    tl_udp_opts full;
    int error = tl__udp_read_opts(opts, &full);
    if (error || (error = check_addresses(&full)))
        return error;
    int fd = tl_socket_open(ctx, (full.address ? full.address : full.peer)->as.any.sa_family,
                            SOCK_DGRAM, 0);
    if (fd < 0)
        return fd;
    if ((error = new_endpoint(ctx, &full, fd, out)))
        (void)tl_fd_close(ctx, fd);
    else if ((error = tl__udp_bind(*out, &full)) || (error = tl__udp_examine(*out)) ||
             (error = tl__udp_start_receiving(*out)))
        (void)tl_delete(ctx, (*out)->id.sub);
    return error;
}

void tl__endpoint_launch(tl__endpoint *self, tl_udp *id)
{
    self->life = ENDPOINT_OPEN;
    if (id)
        *id = self->id;
}

int tl_udp_open(tl_ctx *ctx, const tl_udp_opts *opts, tl_udp *udp)
{
    tl__endpoint *self = NULL;
    int error = tl__endpoint_prepare(ctx, opts, &self);
    if (!error)
        tl__endpoint_launch(self, udp);
    return error;
}

int tl_udp_adopt(tl_ctx *ctx, const tl_udp_opts *opts, int fd, tl_udp *udp)
{
    tl__endpoint *self = NULL;
    tl_udp_opts full;
    int error = tl__udp_read_opts(opts, &full);
    if (error || (error = tl__udp_adopt_socket(ctx, fd, &full)) ||
        (error = new_endpoint(ctx, &full, fd, &self)))
        return error;
    if ((error = tl__udp_examine(self)) || (error = tl__udp_start_receiving(self))) {
        (void)tl_disown_fd(ctx, self->id.sub);
        (void)tl_delete(ctx, self->id.sub);
        return error;
    }
    tl__endpoint_launch(self, udp);
    return 0;
}

int tl_udp_address(tl_ctx *ctx, tl_udp udp, tl_address *out)
{
    tl__endpoint *self = NULL;
    int error = find_endpoint(ctx, udp, &self);
    if (!error)
        *out = self->bound;
    return error;
}

int tl_udp_close(tl_ctx *ctx, tl_udp udp)
{
    tl__endpoint *self = NULL;
    int error = find_endpoint(ctx, udp, &self);
    if (error)
        return error;
    self->life = ENDPOINT_CLOSING;
    tl__udp_schedule(self);
    return 0;
}
