/* What the network says of datagrams that did not arrive.
 *
 * Each ICMP error goes into the socket's error queue, with the address that the datagram was for.
 * It also fails the socket's next receive or send, whichever comes first, and that sends us here.
 * A socket that is not connected and has no on_error gets neither.
 */
#include "core/net/udp/endpoint.h"
#include "core/net/udp/kernel.h"

/* While any are left, the kernel fails the next receive again. */
enum {
    ERRORS_AT_ONCE = 256
};

void tl__udp_report(tl__endpoint *self, int error, const ip_address *to)
{
    if (!self->opts.on_error || !is_open(self))
        return;
    if (!to || !to->any.sa_family)
        to = &self->peer;
    ip_address in_own_form = self->bound.as.any.sa_family == AF_INET6 ? ip_mapped(to) : *to;
    tl_address address = address_of_ip(&in_own_form);
    CALL(endpoint_ctx(self), self->id.sub, self->opts.on_error, self->opts.arg, self->id, error,
         address.size ? &address : NULL);
}

/* 0 if the entry is this machine's own, which a send has returned already, or a user's timestamp.
 */
static int icmp_error_of(struct msghdr *entry)
{
    for (struct cmsghdr *part = CMSG_FIRSTHDR(entry); part; part = CMSG_NXTHDR(entry, part)) {
        extended_error found;
        if (!(read_control(part, IPPROTO_IP, IP_RECVERR, &found, sizeof found) ||
              read_control(part, IPPROTO_IPV6, IPV6_RECVERR, &found, sizeof found)))
            continue;
        return found.origin == ORIGIN_ICMP || found.origin == ORIGIN_ICMP6 ? -(int)found.error : 0;
    }
    return 0;
}

bool tl__udp_read_errors(tl__endpoint *self)
{
    bool any = false;
    for (size_t i = 0; i < ERRORS_AT_ONCE; i++) {
        tl__arrival entry;
        struct mmsghdr message = {.msg_hdr = expect_arrival(&entry, NULL, 0)};
        if (tl_socket_recv_many(endpoint_ctx(self), self->fd, &message, 1, MSG_ERRQUEUE) <= 0)
            break;
        int error = icmp_error_of(&message.msg_hdr);
        if (!error)
            continue;
        any = self->is_explained = true;
        ip_address to = entry.source.as.any.sa_family ? ip_of(&entry.source) : (ip_address){0};
        tl__udp_report(self, error, &to);
    }
    return any;
}
