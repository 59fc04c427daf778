/* Two programs, each for real and in the simulator, where it has a host for each of its parts. The
 * simulator draws no faults, so that both do the same work. */
#include <stdatomic.h>
#include <string.h>

#include <thinloop/sim.h>
#include <thinloop/thinloop.h>

#include "bench/harness/round.h"
#include "bench/scenarios/scenarios.h"

enum {
    NODES = 3,
    MESSAGE_SIZE = 64,
    REQUESTS_PER_STEP = 16,
};

#define HEARTBEAT_NS (100 * TL_MSEC)

static const char message[MESSAGE_SIZE] = "a message";

static tl_sim *open_world(void)
{
    tl_sim *sim = NULL;
    tl_sim_opts opts = tl_sim_make(1);
    opts.without = TL_SIM_ALL_FAULTS;
    MUST(tl_sim_new(&opts, &sim));
    return sim;
}

static void add_host(tl_sim *sim, const char *name, tl_sim_start_fn *start, void *arg)
{
    tl_sim_host_opts opts = tl_sim_host_make(name, start, arg);
    MUST(tl_sim_host_add(sim, &opts, NULL));
}

static void run_world(tl_sim *sim)
{
    const char *why = NULL;
    (void)tl_sim_run(sim, INT64_MAX);
    (void)tl_sim_verdict_of(sim, &why);
    fail("the simulation has ended: %s", why);
}

static tl_address address_of(const char *text)
{
    tl_address address;
    MUST(tl_address_parse(text, &address, NULL));
    return address;
}

/* Heartbeats. Each node sends the other two a datagram, and the first times the rounds. */

typedef struct {
    tl_address address;
    tl_udp udp;
    atomic_size_t heard;
} node;

static node nodes[NODES];
static size_t beats_per_round;

static void on_heartbeat(tl_ctx *ctx, void *arg, tl_udp udp, const tl_datagram *datagram)
{
    (void)ctx, (void)udp;
    if (datagram->size != sizeof message || memcmp(datagram->data, message, sizeof message) != 0)
        fail("a heartbeat has changed");
    ((node *)arg)->heard++;
}

/* The first beat after a round is late, since the process has been stopped. */
static void time_rounds(const tl_tick *tick)
{
    static size_t beats, heard_before;
    static int64_t began, began_in_program;
    if (++beats == 2) {
        began = now_ns();
        began_in_program = tick->deadline;
        heard_before = nodes[0].heard;
    } else if (beats == 2 + beats_per_round) {
        double seconds = (double)(tick->deadline - began_in_program) / (double)TL_SEC;
        if (nodes[0].heard - heard_before < (NODES - 1) * (beats_per_round - 1))
            fail("heartbeats are missing");
        beats = 0;
        ROUND_DONE((double)(now_ns() - began) / seconds);
    }
}

static void beat(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    const node *self = arg;
    for (const node *other = nodes; other < nodes + NODES; other++)
        if (other != self)
            MUST(tl_udp_send_to(ctx, self->udp, message, sizeof message, &other->address, NULL));
    if (self == nodes)
        time_rounds(tick);
}

static int open_node(tl_ctx *ctx, void *arg, size_t index)
{
    node *self = (node *)arg + index;
    tl_udp_opts opts = tl_udp_make(&self->address, on_heartbeat, self);
    MUST(tl_udp_open(ctx, &opts, &self->udp));
    return tl_udp_address(ctx, self->udp, &self->address);
}

static int start_beating(tl_ctx *ctx, void *arg, size_t index)
{
    tl_timer_opts timer = tl_timer_make(beat, (node *)arg + index);
    return tl_timer_every(ctx, &timer, HEARTBEAT_NS, NULL);
}

static int start_node(tl_loop *loop, void *arg)
{
    MUST(open_node(tl_loop_ctx(loop), arg, 0));
    return start_beating(tl_loop_ctx(loop), arg, 0);
}

static void run_real_heartbeats(const subject *self)
{
    tl_loop *loop = open_loop(self, 0);
    tl_loop_opts each = tl_loop_defaults();
    each.backend = self->backend;
    tl_thread_opts threads = tl_thread_make(open_node, nodes);
    threads.loop = &each;
    tl_pool *pool = NULL;
    beats_per_round = 2;
    for (size_t i = 0; i < NODES; i++)
        nodes[i].address = address_of("127.0.0.1:0");
    MUST(tl_pool_start(tl_loop_ctx(loop), NODES, &threads, &pool));
    MUST(tl_pool_call(pool, start_beating, nodes));
    MUST(tl_loop_run(loop));
}

static void run_simulated_heartbeats(const subject *self)
{
    (void)self;
    tl_sim *sim = open_world();
    beats_per_round = scaled(1000);
    for (size_t i = 0; i < NODES; i++) {
        nodes[i].address = address_of(labelled("10.0.0.%zu:7", i + 1).text);
        add_host(sim, labelled("node%zu", i).text, start_node, &nodes[i]);
    }
    run_world(sim);
}

/* Requests, one at a time on one connection. */

static void echo(tl_ctx *ctx, void *self, tl_conn conn, tl_buffer *input)
{
    (void)self;
    MUST(tl_conn_send(ctx, conn, input->data, input->size));
    tl_buffer_consume(input, input->size);
}

static pace request_pace;

static void on_reply(tl_ctx *ctx, void *self, tl_conn conn, tl_buffer *input)
{
    (void)self;
    static unsigned replies;
    if (input->size != sizeof message || memcmp(input->data, message, sizeof message) != 0)
        fail("a reply has changed");
    echo(ctx, NULL, conn, input);
    if (++replies % REQUESTS_PER_STEP == 0 && pace_step(&request_pace, REQUESTS_PER_STEP))
        pace_round_done(&request_pace);
}

/* It puts the port that it has been given in the address. */
static int start_server(tl_loop *loop, void *address)
{
    tl_server id;
    tl_conn_opts conn = tl_conn_make(echo, NULL);
    conn.flags = TL_CONN_NODELAY;
    tl_server_opts opts = tl_server_make(address, &conn);
    MUST(tl_server_start(tl_loop_ctx(loop), &opts, &id));
    return tl_server_address(tl_loop_ctx(loop), id, address);
}

static int start_client(tl_loop *loop, void *address)
{
    tl_conn id;
    tl_address_text to;
    tl_conn_opts conn = tl_conn_make(on_reply, NULL);
    conn.flags = TL_CONN_NODELAY;
    tl_client_opts opts = tl_client_make(tl_address_name(address, &to), &conn);
    request_pace = pace_make(TL_MSEC, 5 * TL_MSEC);
    MUST(tl_client_connect(tl_loop_ctx(loop), &opts, &id, NULL));
    return tl_conn_send(tl_loop_ctx(loop), id, message, sizeof message);
}

static void run_real_requests(const subject *self)
{
    tl_loop *loop = open_loop(self, 0);
    tl_address address = address_of("127.0.0.1:0");
    MUST(start_server(loop, &address));
    MUST(start_client(loop, &address));
    MUST(tl_loop_run(loop));
}

static void run_simulated_requests(const subject *self)
{
    (void)self;
    tl_sim *sim = open_world();
    tl_address address = address_of("10.0.0.1:7");
    add_host(sim, "server", start_server, &address);
    add_host(sim, "client", start_client, &address);
    run_world(sim);
}

static void compare(experiment like, subject_fn *real, subject_fn *simulated)
{
    experiment *e = add_experiment(&like);
    add_subject(e, (subject){labelled("epoll"), real, .backend = tl_backend_find("epoll")});
    add_subject(e, (subject){labelled("sim"), simulated, .backend = NULL});
}

static void plan(void)
{
    static const figure per_second = {NULL, "Real time for each second of the program's time"};
    static const figure per_request = {NULL, "Real time for each 64-byte round trip"};
    compare((experiment){.metrics = {{labelled("heartbeats"), "ns", &per_second}},
                         .seconds = 15,
                         .rounds = 2},
            run_real_heartbeats, run_simulated_heartbeats);
    compare((experiment){.metrics = {{labelled("request"), "ns", &per_request}},
                         .seconds = 10,
                         .rounds = 10},
            run_real_requests, run_simulated_requests);
}

static const target targets[] = {
    {"sim/heartbeats/sim", "epoll", 0.001},
    {"sim/request/sim", "epoll", 0.25},
    {0},
};

const scenario sim_scenario = {
    .name = "sim",
    .summary = "the simulator beside the same programs for real",
    .plan = plan,
    .targets = targets,
};
