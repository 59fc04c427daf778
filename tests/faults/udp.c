/* Scenarios for UDP endpoints. No one failure may end an endpoint, or lose a datagram that it has
 * queued. */
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "tests/faults/sweep.h"
#include "tests/support/cpus.h"

enum {
    DATAGRAMS = 4,
    DATAGRAM_SIZE = 1000,
};

typedef struct {
    tl_udp id;
    bool is_open;
    int queued, received, refusals;
} endpoint;

static endpoint asker, answerer;

static void on_error(tl_ctx *ctx UNUSED, void *arg, tl_udp udp UNUSED, int error,
                     const tl_address *to UNUSED)
{
    endpoint *self = arg;
    CHECK(self->is_open && !ok(error));
    self->refusals += error == -ECONNREFUSED;
}

static void on_close(tl_ctx *ctx UNUSED, void *arg, tl_udp udp UNUSED, int reason)
{
    endpoint *self = arg;
    CHECK(self->is_open && reason == 0);
    self->is_open = false;
}

static tl_udp_opts opts_for(endpoint *self, tl_udp_datagram_fn *on_datagram)
{
    static tl_address any_port;
    MUST(tl_address_parse("127.0.0.1:0", &any_port, NULL));
    tl_udp_opts opts = tl_udp_make(&any_port, on_datagram, self);
    opts.on_socket = set_an_option;
    opts.on_error = on_error;
    opts.on_close = on_close;
    *self = (endpoint){0};
    return opts;
}

static bool open_endpoint(endpoint *self, tl_udp_opts opts)
{
    return self->is_open = ok(tl_udp_open(fx.ctx, &opts, &self->id));
}

static int bound_socket(tl_address *address)
{
    MUST(tl_address_parse("127.0.0.1:0", address, NULL));
    int fd = SYS(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    SYS(bind(fd, &address->as.any, address->size));
    address->as.ipv4 = address_of(fd);
    return fd;
}

/* After a failure the fd is still the caller's. */
static bool adopt_endpoint(endpoint *self, tl_udp_opts opts, tl_address *address)
{
    int fd;
    SPARED(fd = bound_socket(address));
    self->is_open = ok(tl_udp_adopt(fx.ctx, &opts, fd, &self->id));
    if (!self->is_open)
        CHECK(tl_find(fx.ctx, fd).bits == 0 && close(fd) == 0);
    return self->is_open;
}

static void close_endpoints(void)
{
    CHECK(!asker.is_open || tl_udp_close(fx.ctx, asker.id) == 0);
    CHECK(!answerer.is_open || tl_udp_close(fx.ctx, answerer.id) == 0);
    TURN_UNTIL(!asker.is_open && !answerer.is_open);
}

/* All but the last are of one size, so that they go by GSO and the last does not. */
static size_t size_of(int number)
{
    return number < DATAGRAMS - 1 ? DATAGRAM_SIZE : 2 * DATAGRAM_SIZE;
}

static const char *bytes_of(int number)
{
    static char bytes[2 * DATAGRAM_SIZE];
    return memset(bytes, 'a' + number, sizeof bytes);
}

static void check_datagram(tl_ctx *ctx UNUSED, void *arg, tl_udp udp UNUSED,
                           const tl_datagram *datagram)
{
    endpoint *self = arg;
    int number = self->received++;
    CHECK(datagram->size == size_of(number));
    CHECK(memcmp(datagram->data, bytes_of(number), datagram->size) == 0);
}

/* It falls silent after a failure, so that the answers have no gap. */
static void answer(tl_ctx *ctx, void *arg, tl_udp udp, const tl_datagram *datagram)
{
    check_datagram(ctx, arg, udp, datagram);
    if (answerer.queued == answerer.received - 1)
        answerer.queued += ok(tl_udp_reply(ctx, udp, datagram->data, datagram->size, datagram));
}

static void ask(void)
{
    SPARED(stay_on_this_cpu());
    while (asker.queued < DATAGRAMS &&
           ok(tl_udp_send(fx.ctx, asker.id, bytes_of(asker.queued), size_of(asker.queued))))
        asker.queued++;
    CHECK(tl_udp_queued_count(fx.ctx, asker.id) == (size_t)asker.queued);
}

static bool ask_and_answer(void)
{
    tl_address address;
    tl_udp_opts asking = opts_for(&asker, check_datagram);
    asking.peer = &address;
    if (!adopt_endpoint(&answerer, opts_for(&answerer, answer), &address) ||
        !open_endpoint(&asker, asking))
        return false;
    ask();
    TURN_UNTIL(answerer.received == asker.queued && asker.received == answerer.queued);
    return asker.received == DATAGRAMS;
}

SWEEP(datagrams_and_their_replies, ask_and_answer, close_endpoints)

/* A socket that is connected to itself refuses everybody else, and keeps the port ours. */
static tl_address refusing_address(void)
{
    tl_address address;
    int fd = for_this_run(bound_socket(&address));
    SYS(connect(fd, &address.as.any, address.size));
    return address;
}

/* The first datagram's error fails the send of the second, which must still go. */
static bool be_refused_twice(void)
{
    tl_address address;
    SPARED(address = refusing_address());
    if (!open_endpoint(&asker, opts_for(&asker, NULL)))
        return false;
    for (size_t size = 1; size <= 2; size++)
        asker.queued += ok(tl_udp_send_to(fx.ctx, asker.id, "ab", size, &address, NULL));
    TURN_UNTIL(asker.refusals >= asker.queued);
    return asker.queued == 2;
}

SWEEP(icmp_errors, be_refused_twice, close_endpoints)

static bool close_with_a_queue(void)
{
    tl_address address;
    int fd;
    SPARED(fd = for_this_run(bound_socket(&address)));
    tl_udp_opts opts = opts_for(&asker, NULL);
    opts.peer = &address;
    if (!open_endpoint(&asker, opts))
        return false;
    ask();
    close_endpoints();
    for (int i = 0; i < asker.queued; i++) {
        SPARED(await_fd(fd, POLLIN));
        SPARED(CHECK(recv(fd, NULL, 0, MSG_TRUNC) == (ssize_t)size_of(i)));
    }
    return asker.queued == DATAGRAMS;
}

SWEEP(closing_an_endpoint_sends_its_queue, close_with_a_queue)
