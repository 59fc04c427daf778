/* An open loop: requests are due at random times, at a given rate, whether or not the earlier ones
 * have been answered. Each is timed from when it was due, so a stall counts against every request
 * that it has delayed. */
#include <math.h>
#include <string.h>

#include "bench/scenarios/client.h"
#include "bench/scenarios/scenarios.h"

enum {
    FEWEST_REQUESTS = 400,
    MOST_REQUESTS = 2000,
    /* So many fit in the sockets' buffers, and the client's send never blocks. */
    MOST_IN_FLIGHT = 256,
};

/* A Poisson process, which is the same for every subject. */
static void make_schedule(int64_t *due, size_t count, size_t rate, uint64_t *random)
{
    int64_t time = now_ns() + 100 * TL_USEC;
    for (size_t i = 0; i < count; i++) {
        double uniform = (random_below(random, UINT32_MAX) + 1.0) / UINT32_MAX;
        due[i] = time += (int64_t)(-log(uniform) * (double)TL_SEC / (double)rate);
    }
}

/* Checks what has come after `received` bytes, and returns the new total. */
static size_t receive_replies(int fd, size_t received)
{
    static char bytes[MOST_IN_FLIGHT * REQUEST_SIZE];
    size_t size = receive_some(fd, bytes, sizeof bytes);
    for (size_t i = 0; i < size; i++, received++)
        if (bytes[i] != pattern(received / REQUEST_SIZE)[received % REQUEST_SIZE])
            fail("the server sent the wrong bytes");
    return received;
}

static void offer(int fd, const int64_t *due, double *latencies, size_t count)
{
    for (size_t sent = 0, answered = 0, received = 0; answered < count;) {
        if (sent < count && sent - answered < MOST_IN_FLIGHT && now_ns() >= due[sent])
            send_all(fd, pattern(sent++), REQUEST_SIZE);
        if (answered == sent || !has_input(fd))
            continue;
        received = receive_replies(fd, received);
        if (received > sent * REQUEST_SIZE)
            fail("the server sent too much");
        for (int64_t now = now_ns(); answered < received / REQUEST_SIZE; answered++)
            latencies[answered] = (double)(now - due[answered]);
    }
}

static void run(const subject *self)
{
    static int64_t due[MOST_REQUESTS];
    static double latencies[MOST_REQUESTS];
    size_t rate = self->experiment->size;
    size_t count = scaled((size_t)fmin(fmax((double)rate / 20, FEWEST_REQUESTS), MOST_REQUESTS));
    server s = start_echo_server(self);
    clients c = connect_clients(s, 1);
    for (uint64_t random = 1;;) {
        make_schedule(due, count / 8, rate, &random);
        offer(c.fds[0], due, latencies, count / 8);
        meter m = meter_start(s);
        make_schedule(due, count, rate, &random);
        offer(c.fds[0], due, latencies, count);
        cost all = meter_stop(m, 1);
        ROUND_DONE(quantile(latencies, count, 0.5), quantile(latencies, count, 0.99),
                   100 * all.cpu_ns / all.wall_ns);
    }
}

static void plan(void)
{
    static const size_t thousands[] = {2, 5, 10, 20, 50, 100};
    static const figure p50 = {NULL, "Median latency"};
    static const figure p99 = {NULL, "99th percentile"};
    static const figure cpu = {NULL, "Server CPU, of one core"};
    for (size_t i = 0; i < COUNT(thousands); i++) {
        experiment *e = add_experiment(&(experiment){
            .metrics = {{labelled("p50-%zuk", thousands[i]), "ns", &p50},
                        {labelled("p99-%zuk", thousands[i]), "ns", &p99},
                        {labelled("cpu-%zuk", thousands[i]), "%", &cpu}},
            .seconds = 20,
            .rounds = 3, /* so that their median leaves out one that the machine has stalled */
            .size = 1000 * thousands[i],
        });
        add_peer(e, &libuv_peer, run);
        add_main_backends(e, "", run, SLEEPING);
        add_main_backends(e, "-fixed", run, FIXED_SPIN);
        add_main_backends(e, "-adaptive", run, ADAPTIVE);
        add_main_backends(e, "-spin", run, SPINNING);
    }
}

const scenario load_scenario = {
    .name = "load",
    .summary = "latency and CPU against the offered rate, for each spin policy",
    .plan = plan,
    .is_sweep = true,
};
