#include "tests/net/udp_probe.h"

#include <stdio.h>

#include "tests/support/cpus.h"

static void on_datagram(tl_ctx *ctx, void *arg, tl_udp udp, const tl_datagram *datagram)
{
    udp_probe *self = arg;
    EXPECT(udp.sub.bits == self->udp.sub.bits && !self->closes);
    EXPECT(self->unordered || memcmp(datagram->data, pattern(self->count), datagram->size) == 0);
    self->sizes[self->count % COUNT_OF(self->sizes)] = datagram->size;
    self->whole_size = datagram->whole_size;
    self->source = *datagram->source;
    self->destination = *datagram->destination;
    self->local = *datagram->local;
    self->interface = datagram->interface;
    if (self->echo)
        MUST(tl_udp_reply(ctx, udp, datagram->data, datagram->size, datagram));
    self->count++;
    if (self->then)
        self->then(ctx, self);
}

static void on_error(tl_ctx *ctx, void *arg, tl_udp udp UNUSED, int error, const tl_address *to)
{
    udp_probe *self = arg;
    self->errors++;
    self->error = error;
    self->error_to = to ? *to : (tl_address){0};
    if (self->then)
        self->then(ctx, self);
}

static void on_drained(tl_ctx *ctx, void *arg, tl_udp udp)
{
    EXPECT(tl_udp_queued_count(ctx, udp) == 0);
    ((udp_probe *)arg)->drains++;
}

static void on_close(tl_ctx *ctx, void *arg, tl_udp udp, int reason)
{
    udp_probe *self = arg;
    EXPECT(tl_udp_close(ctx, udp) == -ENOENT && !self->closes);
    self->reason = reason;
    self->closes++;
}

tl_udp_opts udp_opts(udp_probe *self, const char *address)
{
    static tl_address kept;
    stay_on_this_cpu();
    if (address)
        kept = parsed(address);
    tl_udp_opts opts = tl_udp_make(address ? &kept : NULL, on_datagram, self);
    opts.on_error = on_error;
    opts.on_drained = on_drained;
    opts.on_close = on_close;
    return opts;
}

void open_udp(udp_probe *self, tl_udp_opts opts)
{
    MUST(tl_udp_open(fx.ctx, &opts, &self->udp));
    MUST(tl_udp_address(fx.ctx, self->udp, &self->address));
}

void connect_udp(udp_probe *self, const tl_address *peer)
{
    tl_udp_opts opts = udp_opts(self, NULL);
    opts.peer = peer;
    open_udp(self, opts);
}

int send_numbered(const udp_probe *from, int number, size_t size, const tl_address *to)
{
    return tl_udp_send_to(fx.ctx, from->udp, pattern(number), size, to, NULL);
}

const char *host_of(const tl_address *address)
{
    static tl_address_text name;
    tl_address_name(address, &name);
    *strrchr(name.text, ':') = '\0';
    return name.text;
}

tl_address with_port_of(const char *host, const tl_address *like)
{
    char text[80];
    (void)snprintf(text, sizeof text, "%s:%u", host, tl_address_port(like));
    return parsed(text);
}

void need_ipv6(void)
{
    tl_address address = parsed("[::1]:0");
    int fd = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(close_at_end(fd), &address.as.any, address.size) < 0)
        skip("there is no IPv6 loopback: %s", strerror(errno));
}
