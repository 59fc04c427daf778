/* Echo servers under one request at a time, many requests, bulk data, short connections and idle
 * ones; and the plan of the whole scenario, with the servers that do more than echo. */
#include "bench/scenarios/client.h"
#include "bench/scenarios/connections.h"
#include "bench/scenarios/scenarios.h"
#include "bench/scenarios/service.h"

enum {
    CHURN_WAVES = 8,
    IDLE_AT_ONCE = 100,
    IDLE_WAVES = 100,
};

static void run_one(const subject *self)
{
    exchange_rounds(start_echo_server(self), 1, REQUEST_SIZE, 128);
}

static void run_echo(const subject *self)
{
    exchange_rounds(start_echo_server(self), 256, REQUEST_SIZE, 3);
}

static void run_bulk(const subject *self)
{
    exchange_rounds(start_echo_server(self), 8, BLOCK_SIZE, 16);
}

static void run_churn(const subject *self)
{
    churn_rounds(start_echo_server(self), CHURN_WAVES);
}

static void run_idle(const subject *self)
{
    idle_rounds(start_echo_server, self, IDLE_AT_ONCE, IDLE_WAVES);
}

static experiment *plan_case(const experiment *like, subject_fn *run)
{
    experiment *e = add_experiment(like);
    add_peer(e, &libuv_peer, run);
    add_peer(e, &libuv_write_peer, run);
    add_peer(e, &libevent_peer, run);
    add_backends(e, "", run, SLEEPING);
    return e;
}

/* The cases that measure time also have hand-written servers, to show the floor. */
static experiment *plan_timed_case(const experiment *like, subject_fn *run)
{
    experiment *e = plan_case(like, run);
    add_peer(e, &bare_peer, run);
    add_peer(e, &liburing_peer, run);
    return e;
}

static void plan(void)
{
    static const figure costs = {
        "tcp", "Server CPU per request, time per byte, CPU per connection, memory per idle one"};
    static const figure more = {NULL, "Time per request, and server CPU per byte echoed"};
    const experiment one = {
        .metrics = {{labelled("echo-1"), "ns", &costs}}, .seconds = 40, .rounds = 10};
    const experiment echo = {
        .metrics = {{labelled("echo-256"), "ns", &costs}, {labelled("echo-256-wall"), "ns", &more}},
        .seconds = 70,
        .rounds = 10,
    };
    const experiment bulk = {
        .metrics = {{labelled("bulk-cpu"), "ns", &more}, {labelled("bulk"), "ns", &costs}},
        .seconds = 50,
        .rounds = 10,
    };
    const experiment churning = {
        .metrics = {{labelled("churn"), "ns", &costs}}, .seconds = 45, .rounds = 10};
    const experiment idle = {
        .metrics = {{labelled("idle-bytes"), "bytes", &costs}}, .seconds = 15, .rounds = 1};
    plan_timed_case(&one, run_one);
    add_main_backends(plan_timed_case(&echo, run_echo), "-traced", run_echo, TRACED);
    plan_timed_case(&bulk, run_bulk);
    plan_timed_case(&churning, run_churn);
    plan_case(&idle, run_idle);
    plan_reply();
    plan_fanout();
    plan_send_file();
}

static const target targets[] = {
    {"tcp/echo-1/io_uring", "libuv", 0.98},
    {"tcp/echo-1/epoll", "libuv", 0.99},
    {"tcp/echo-256/io_uring", "libuv", 0.90},
    {"tcp/echo-256/epoll", "libuv", 0.97},
    {"tcp/bulk/io_uring", "libuv", 1.02},
    {"tcp/bulk/epoll", "libuv", 1.02},
    {"tcp/churn/io_uring", "libuv", 1.02},
    {"tcp/churn/epoll", "libuv", 1.02},
    {"tcp/idle-bytes/io_uring", NULL, 512},
    {"tcp/reply-p50/io_uring", "libuv", 1.05},
    {"tcp/reply-p50/epoll", "libuv", 1.05},
    {"tcp/fanout/io_uring", "libuv", 1.0},
    {"tcp/fanout/epoll", "libuv", 1.0},
    {"tcp/fanout-bytes/io_uring", NULL, 8 << 20},
    {"tcp/fanout-bytes/epoll", NULL, 8 << 20},
    {"tcp/file/io_uring", "copy", 0.75},
    {"tcp/file/io_uring", "copy-64k", 0.75},
    {"tcp/file/epoll", "copy", 0.75},
    {"tcp/file/epoll", "copy-64k", 0.75},
    {"tcp/echo-256/io_uring-traced", "io_uring", 1.05},
    {"tcp/echo-256/epoll-traced", "epoll", 1.05},
    {0},
};

const scenario tcp_scenario = {
    .name = "tcp",
    .summary = "the TCP layer: echoes, churn, idle memory, fan-out, files",
    .plan = plan,
    .targets = targets,
};
