/* The round trip of 64 bytes over one loopback TCP connection. */
#include "bench/scenarios/client.h"
#include "bench/scenarios/scenarios.h"

enum {
    TRIPS = 2000,
    WARM_TRIPS = 100,
    SPARSE_TRIPS = 25,
};

/* A subject so slow that it runs into this has fewer trips in a round. */
static const int64_t ROUND_NS = 250 * TL_MSEC;

static const int64_t SPARSE_GAP_NS = 2 * TL_MSEC;

static size_t time_trips(clients c, double *trips, size_t most)
{
    int64_t began = now_ns();
    size_t count = 0;
    for (int64_t sent = began; count < most && sent - began < ROUND_NS; count++) {
        exchange(c, REQUEST_SIZE, 1);
        int64_t back = now_ns();
        trips[count] = (double)(back - sent);
        sent = back;
    }
    return count;
}

static void run(const subject *self)
{
    static double trips[TRIPS];
    server s = start_echo_server(self);
    clients c = connect_clients(s, 1);
    for (;;) {
        time_trips(c, trips, scaled(WARM_TRIPS));
        meter m = meter_start(s);
        size_t count = time_trips(c, trips, scaled(TRIPS));
        cost each = meter_stop(m, count);
        ROUND_DONE(quantile(trips, count, 0.5), quantile(trips, count, 0.99),
                   quantile(trips, count, 0.999), each.cpu_ns);
    }
}

static void trip_sparsely(clients c, size_t count)
{
    for (int64_t due = now_ns(); count > 0; count--) {
        exchange(c, REQUEST_SIZE, 1);
        for (due += SPARSE_GAP_NS; now_ns() < due;)
            continue;
    }
}

/* The server has been busy, so an adaptive one has a spin to unlearn in the round that is thrown
 * away. */
static void run_sparse(const subject *self)
{
    server s = start_echo_server(self);
    clients c = connect_clients(s, 1);
    exchange(c, REQUEST_SIZE, WARM_TRIPS);
    for (size_t count = scaled(SPARSE_TRIPS);;) {
        trip_sparsely(c, 2);
        meter m = meter_start(s);
        trip_sparsely(c, count);
        ROUND_DONE(meter_stop(m, count).cpu_ns);
    }
}

static void plan_policies(void)
{
    static const figure policies = {
        NULL, "Round trips back to back, and the server's CPU for a request every 2 ms"};
    experiment *busy = add_experiment(&(experiment){
        .metrics = {{labelled("busy-p50"), "ns", &policies}}, .seconds = 25, .rounds = 3});
    add_peer(busy, &bare_spin_peer, run);
    experiment *sparse = add_experiment(&(experiment){
        .metrics = {{labelled("sparse-cpu"), "ns", &policies}}, .seconds = 40, .rounds = 3});
    add_peer(sparse, &bare_spin_peer, run_sparse);
    static const struct {
        const char *suffix;
        server_variant variant;
    } variants[] = {{"", SLEEPING}, {"-fixed", FIXED_SPIN}, {"-adaptive", ADAPTIVE}};
    for (size_t i = 0; i < COUNT(variants); i++) {
        add_main_backends(busy, variants[i].suffix, run, variants[i].variant);
        add_main_backends(sparse, variants[i].suffix, run_sparse, variants[i].variant);
    }
}

static void plan(void)
{
    static const figure latency = {
        "latency", "Round trip of 64 bytes over TCP, and the server's CPU for each"};
    experiment *e = add_experiment(&(experiment){
        .metrics = {{labelled("p50"), "ns", &latency},
                    {labelled("p99"), "ns", &latency},
                    {labelled("p99.9"), "ns", &latency},
                    {labelled("cpu"), "ns", &latency}},
        .seconds = 50,
        .rounds = 3,
    });
    add_peer(e, &libuv_peer, run);
    add_peer(e, &libuv_spin_peer, run);
    add_peer(e, &libevent_peer, run);
    add_peer(e, &bare_peer, run);
    add_peer(e, &bare_spin_peer, run);
    add_peer(e, &liburing_spin_peer, run);
    add_backends(e, "", run, SLEEPING);
    add_backends(e, "-spin", run, SPINNING);
    add_subject(e, (subject){labelled("io_uring-sqpoll"), run,
                             .backend = tl_backend_find("io_uring"), .variant = SQPOLL});
    plan_policies();
}

static const target targets[] = {
    {"latency/p50/epoll-spin", "bare-spin", 1.05},
    {"latency/p50/io_uring-spin", "bare-spin", 1.05},
    {"latency/busy-p50/epoll-adaptive", "bare-spin", 1.10},
    {"latency/busy-p50/io_uring-adaptive", "bare-spin", 1.10},
    {"latency/sparse-cpu/epoll-adaptive", "epoll", 1.25},
    {"latency/sparse-cpu/io_uring-adaptive", "io_uring", 1.25},
    {0},
};

const scenario latency_scenario = {
    .name = "latency",
    .summary = "a TCP round trip, sleeping and spinning",
    .plan = plan,
    .targets = targets,
};
