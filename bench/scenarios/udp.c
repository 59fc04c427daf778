/* UDP endpoints: small datagrams echoed one at a time, and large ones in bursts. */
#include "bench/scenarios/udp.h"

#include <errno.h>
#include <netinet/udp.h>
#include <string.h>

#include <thinloop/udp.h>

#include "bench/scenarios/scenarios.h"

enum {
    ECHOES = 128
};

_Static_assert((size_t)BURST_SIZE <= (size_t)PATTERN_SIZE, "a burst is one pattern");

static void on_udp_error(tl_ctx *ctx, void *arg, tl_udp udp, int error, const tl_address *to)
{
    (void)ctx, (void)arg, (void)udp, (void)to;
    checked_code(error, "a datagram");
}

static tl_udp adopt(tl_loop *loop, int fd, tl_udp_opts opts)
{
    tl_udp udp;
    opts.on_error = on_udp_error;
    MUST(tl_udp_adopt(tl_loop_ctx(loop), &opts, fd, &udp));
    return udp;
}

static void on_echo_request(tl_ctx *ctx, void *arg, tl_udp udp, const tl_datagram *datagram)
{
    (void)arg;
    MUST(tl_udp_reply(ctx, udp, datagram->data, datagram->size, datagram));
}

static void echo_on_thinloop(const subject *self, int fd)
{
    tl_loop *loop = open_loop(self, 0);
    adopt(loop, fd, tl_udp_make(NULL, on_echo_request, NULL));
    MUST(tl_loop_run(loop));
}

static void serve(const subject *self)
{
    int fd = open_udp_socket();
    announce(port_of(fd));
    if (self->peer)
        self->peer->echo_datagrams(fd);
    else
        echo_on_thinloop(self, fd);
}

static void run_echo(const subject *self)
{
    need_loop(self);
    server s = start_server(serve, self);
    int fd = open_udp_socket();
    connect_to_port(fd, s.port);
    exchange_rounds_over(s, (clients){.fds = &fd, .count = 1}, REQUEST_SIZE, ECHOES);
}

bool datagram_received(burst_load *load, const char *data, size_t size)
{
    if (size != DATAGRAM_SIZE || memcmp(data, load->burst + load->received * size, size) != 0)
        fail("datagram %zu of a burst had the wrong bytes", load->received);
    if (++load->received < BURST_LENGTH)
        return false;
    load->received = 0;
    load->burst = pattern(++load->bursts);
    if (pace_step(&load->pace, BURST_LENGTH))
        pace_round_done(&load->pace);
    return true;
}

void need_offload(int fd, int option, int value)
{
    if (setsockopt(fd, IPPROTO_UDP, option, &value, sizeof value) != 0)
        leave_out("the kernel refuses GSO or GRO: %s", strerror(errno));
}

typedef struct {
    burst_load *load;
    tl_udp sender;
} burster;

static void send_burst(tl_ctx *ctx, const burster *b)
{
    for (size_t offset = 0; offset < BURST_SIZE; offset += DATAGRAM_SIZE)
        MUST(tl_udp_send(ctx, b->sender, b->load->burst + offset, DATAGRAM_SIZE));
}

static void on_datagram(tl_ctx *ctx, void *arg, tl_udp udp, const tl_datagram *datagram)
{
    (void)udp;
    const burster *b = arg;
    if (datagram_received(b->load, datagram->data, datagram->size))
        send_burst(ctx, b);
}

static void burst_on_thinloop(const subject *self, burst_load *load)
{
    tl_loop *loop = open_loop(self, 0);
    burster b = {load, adopt(loop, load->sender, tl_udp_make(NULL, NULL, NULL))};
    /* tl_udp_open would do this, but a socket that is adopted is left as it is. */
    need_offload(load->receiver, UDP_GRO, 1);
    adopt(loop, load->receiver, tl_udp_make(NULL, on_datagram, &b));
    send_burst(tl_loop_ctx(loop), &b);
    MUST(tl_loop_run(loop));
}

/* The loop always has work and is pinned, so the time that passes is its CPU time. */
static void run_bulk(const subject *self)
{
    burst_load load = {
        .sender = open_udp_socket(), .receiver = open_udp_socket(), .burst = pattern(0)};
    /* The kernel counts its own overhead too, and a datagram that it dropped would never come. */
    set_option(load.receiver, SOL_SOCKET, SO_RCVBUF, 4 * BURST_SIZE);
    connect_to_port(load.sender, port_of(load.receiver));
    load.pace = pace_make(TL_MSEC, 4 * TL_MSEC);
    if (self->peer)
        self->peer->burst(&load);
    else
        burst_on_thinloop(self, &load);
}

static experiment *plan_case(const char *name, unsigned seconds, subject_fn *run)
{
    static const figure costs = {
        "udp", "CPU per 64-byte datagram echoed, and per 1,200-byte one sent and received"};
    experiment *e = add_experiment(&(experiment){
        .metrics = {{labelled("%s", name), "ns", &costs}}, .seconds = seconds, .rounds = 10});
    add_peer(e, &bare_udp_peer, run);
    add_backends(e, "", run, 0);
    add_peer(e, &libuv_peer, run);
    add_peer(e, &libuv_mmsg_peer, run);
    return e;
}

static void plan(void)
{
    plan_case("echo", 25, run_echo);
    experiment *bulk = plan_case("bulk", 20, run_bulk);
    add_peer(bulk, &libuv_queue_peer, run_bulk);
    add_peer(bulk, &libuv_gso_peer, run_bulk);
    add_peer(bulk, &offload_peer, run_bulk);
}

static const target targets[] = {
    {"udp/echo/io_uring", "bare", 1.05},
    {"udp/echo/epoll", "bare", 1.05},
    {"udp/bulk/io_uring", "bare", 0.20},
    {"udp/bulk/epoll", "bare", 0.20},
    {0},
};

const scenario udp_scenario = {
    .name = "udp",
    .summary = "UDP endpoints: single datagrams, and bursts",
    .plan = plan,
    .targets = targets,
};
