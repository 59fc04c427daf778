#include "tools/examples/service/service.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void service_log(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    flockfile(stderr);
    vwarnx(format, arguments);
    funlockfile(stderr);
    va_end(arguments);
}

const char *service_peer(const tl_address *peer, tl_address_text *out)
{
    return peer->size && peer->as.any.sa_family != AF_UNIX ? tl_address_name(peer, out)
                                                           : "a client";
}

static void on_error(tl_ctx *ctx, void *arg, int error)
{
    (void)arg;
    tl_address peer;
    const char *why = tl_conn_why(ctx, &peer);
    if (why)
        service_log("handshake with %s failed: %s", service_peer(&peer, &(tl_address_text){0}),
                    why);
    else
        service_log("cannot accept: %s", strerror(-error));
}

static void on_stopped(tl_ctx *ctx, void *arg)
{
    (void)arg;
    tl_quit(ctx);
}

static void on_stop_signal(example *base)
{
    service_stop((service *)base);
}

void service_listen(service *self, const tl_conn_opts *conn, tl_pool *pool)
{
    example *base = &self->base;
    tl_server_opts opts = tl_server_make(&base->address, conn);
    opts.pool = pool;
    opts.max_conns = self->max_conns;
    opts.on_error = on_error;
    opts.on_drop = self->on_stopped ? self->on_stopped : on_stopped;
    opts.arg = self;
    int error = base->given_fd >= 0
                    ? tl_server_adopt(base->ctx, &opts, base->given_fd, &self->server)
                    : tl_server_start(base->ctx, &opts, &self->server);
    example_check_listening(base, error);
    example_check(tl_server_address(base->ctx, self->server, &base->address),
                  "cannot find the port");
    base->on_stop = on_stop_signal;
    example_announce(base);
}

void service_stop(service *self)
{
    tl_server_stop(self->base.ctx, self->server, TL_SEC);
}
