/* The round trip of 64 bytes over one loopback TCP connection. */
#include "bench/scenarios/client.h"
#include "bench/scenarios/scenarios.h"

enum {
    TRIPS = 2000,
    WARM_TRIPS = 100,
};

/* A subject so slow that it runs into this has fewer trips in a round. */
static const int64_t ROUND_NS = 250 * TL_MSEC;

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
    add_peer(e, &libevent_peer, run);
    add_peer(e, &bare_peer, run);
    add_peer(e, &bare_spin_peer, run);
    add_peer(e, &liburing_spin_peer, run);
    add_backends(e, "", run, SLEEPING);
    add_backends(e, "-spin", run, SPINNING);
    add_subject(e, (subject){labelled("io_uring-sqpoll"), run,
                             .backend = tl_backend_find("io_uring"), .variant = SQPOLL});
}

static const target targets[] = {
    {"latency/p50/epoll-spin", "bare-spin", 1.05},
    {"latency/p50/io_uring-spin", "bare-spin", 1.05},
    {0},
};

const scenario latency_scenario = {"latency", "a TCP round trip, sleeping and spinning", plan,
                                   targets};
