/* UDP endpoints that record their callbacks. */
#ifndef TESTS_NET_UDP_PROBE_H
#define TESTS_NET_UDP_PROBE_H

#include "tests/net/probe.h"

typedef struct udp_probe udp_probe;

/* Datagram number n is the pattern from offset n. */
struct udp_probe {
    tl_udp udp;
    tl_address address;
    atomic_int count; /* of datagrams */
    size_t sizes[600];
    size_t whole_size; /* this and the next four are of the latest */
    tl_address source, destination, local;
    uint32_t interface;
    int errors, error;
    tl_address error_to; /* of size 0 if there was none */
    int drains, reason;
    atomic_int closes;

    bool echo;
    bool unordered;                             /* do not check the bytes */
    void (*then)(tl_ctx *ctx, udp_probe *self); /* at the end of on_datagram and on_error */
};

/* With `address` NULL it is not bound. The options last until the next call. It keeps the thread on
 * its CPU from now on, so that datagrams arrive in order. */
tl_udp_opts udp_opts(udp_probe *self, const char *address);

void open_udp(udp_probe *self, tl_udp_opts opts);

/* Opens it connected to `peer`. */
void connect_udp(udp_probe *self, const tl_address *peer);

/* Queues datagram number `number`; `to` may be NULL. */
int send_numbered(const udp_probe *from, int number, size_t size, const tl_address *to);

/* Compares an address's text, without the port. */
#define EXPECT_HOST(address, text) ck_assert_str_eq(host_of(address), text)
const char *host_of(const tl_address *address);

/* `host`, with the port of `like`. */
tl_address with_port_of(const char *host, const tl_address *like);

/* Skips the test unless this machine has ::1. */
void need_ipv6(void);

#endif
