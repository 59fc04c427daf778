/* The calls that add to an endpoint's queue, and that ask about it. */
#include "core/net/udp/endpoint.h"

static inline int read_address(const tl__endpoint *self, const tl_address *address, ip_address *out)
{
    if (!is_ip_address(address) ||
        (address->as.any.sa_family == AF_INET6 && self->bound.as.any.sa_family == AF_INET))
        return -EAFNOSUPPORT;
    *out = ip_of(address);
    return 0;
}

static bool can_reach(const tl__endpoint *self, const ip_address *to)
{
    return is_over_ipv4(to) ? !self->is_ipv6_only
                            : !IN6_IS_ADDR_V4MAPPED(&self->bound.as.ipv6.sin6_addr);
}

/* It names a source only where that differs from what the kernel would pick. */
static int read_route(const tl__endpoint *self, const tl_address *to, const tl_address *from,
                      tl__route *out)
{
    *out = (tl__route){0};
    if (!to && !self->peer.any.sa_family)
        return -EDESTADDRREQ;
    int error = to ? read_address(self, to, &out->to) : 0;
    if (error || (to && !out->to.ipv4.sin_port))
        return error ? error : -EINVAL;
    if (to && !can_reach(self, &out->to))
        return -EAFNOSUPPORT;
    if (!from || from == &self->bound || (error = read_address(self, from, &out->from)))
        return error;
    ip_address bound = ip_of(&self->bound);
    if (is_indefinite(&out->from) || is_same_ip(&out->from, &bound))
        out->from = (ip_address){0};
    else if (is_over_ipv4(&out->from) != is_over_ipv4(to ? &out->to : &self->peer))
        return -EAFNOSUPPORT;
    return 0;
}

static int check_size(tl__endpoint *self, const tl__route *route, size_t size)
{
    const ip_address *to = route->to.any.sa_family ? &route->to : &self->peer;
    if (unlikely(size > TL_UDP_IPV4_LIMIT) && (size > TL_UDP_IPV6_LIMIT || is_over_ipv4(to)))
        return -EMSGSIZE;
    if (likely(outbox_cost(self->outbox.count + 1, self->outbox.bytes + size) <=
               self->opts.max_output))
        return 0;
    if (outbox_cost(1, size) > self->opts.max_output)
        return -EMSGSIZE;
    self->was_full = true;
    return -ENOBUFS;
}

int tl_udp_send_to(tl_ctx *ctx, tl_udp udp, const void *data, size_t size, const tl_address *to,
                   const tl_address *from)
{
    tl__endpoint *self = NULL;
    tl__route route;
    int error = find_endpoint(ctx, udp, &self);
    if (unlikely(error || self->life != ENDPOINT_OPEN))
        return error ? error : -EPIPE;
    if ((error = read_route(self, to, from, &route)) || (error = check_size(self, &route, size)) ||
        (error = tl__outbox_push(&self->loop->net->spares, &self->outbox, &route, data, size)))
        return error;
    tl__udp_schedule(self);
    return 0;
}

int tl_udp_send(tl_ctx *ctx, tl_udp udp, const void *data, size_t size)
{
    return tl_udp_send_to(ctx, udp, data, size, NULL, NULL);
}

int tl_udp_reply(tl_ctx *ctx, tl_udp udp, const void *data, size_t size, const tl_datagram *to)
{
    return tl_udp_send_to(ctx, udp, data, size, to->source->size ? to->source : NULL, to->local);
}

size_t tl_udp_queued_count(tl_ctx *ctx, tl_udp udp)
{
    tl__endpoint *self = NULL;
    return find_endpoint(ctx, udp, &self) ? 0 : self->outbox.count;
}
