/* Echo servers that speak TLS, under many requests, bulk data, short connections and idle ones. */
#include "bench/scenarios/tls.h"

#include "bench/scenarios/client.h"
#include "bench/scenarios/connections.h"
#include "bench/scenarios/scenarios.h"

enum {
    HANDSHAKE_WAVES = 2,
    /* A handshake needs several times the memory of an idle connection. With many at once, later
     * connections would fill what those had freed, and the growth would miss them. */
    IDLE_AT_ONCE = 4,
    IDLE_WAVES = 250,
};

/* A quick run has fewer connections, since it would spend most of its time on their handshakes. */
static void run_echo(const subject *self)
{
    exchange_rounds(start_tls_server(self), scaled(256), REQUEST_SIZE, 3);
}

static void run_bulk(const subject *self)
{
    exchange_rounds(start_tls_server(self), 8, BLOCK_SIZE, 16);
}

static void run_handshake(const subject *self)
{
    churn_rounds(start_tls_server(self), HANDSHAKE_WAVES);
}

static void run_idle(const subject *self)
{
    idle_rounds(start_tls_server, self, IDLE_AT_ONCE, IDLE_WAVES);
}

static void plan_case(experiment like, const peer *libevent, subject_fn *run)
{
    like.prepare = make_tls_identity;
    like.clean_up = free_tls_identity;
    experiment *e = add_experiment(&like);
    add_peer(e, &openssl_peer, run);
    add_peer(e, libevent, run);
    add_main_backends(e, "", run, SLEEPING);
}

static void plan(void)
{
    static const figure costs = {
        "tls", "Server CPU per request, per byte and per handshake, memory per idle connection"};
    const experiment echo = {
        .metrics = {{labelled("echo-256"), "ns", &costs}}, .seconds = 45, .rounds = 10};
    const experiment bulk = {
        .metrics = {{labelled("bulk"), "ns", &costs}}, .seconds = 30, .rounds = 10};
    const experiment handshake = {
        .metrics = {{labelled("handshake"), "ns", &costs}}, .seconds = 35, .rounds = 6};
    const experiment idle = {
        .metrics = {{labelled("idle-bytes"), "bytes", &costs}}, .seconds = 15, .rounds = 1};
    plan_case(echo, &libevent_tls_peer, run_echo);
    plan_case(bulk, &libevent_tls_bulk_peer, run_bulk);
    plan_case(handshake, &libevent_tls_peer, run_handshake);
    plan_case(idle, &libevent_tls_peer, run_idle);
}

static const target targets[] = {
    {"tls/echo-256/io_uring", "libevent", 0.80},
    {"tls/echo-256/epoll", "libevent", 0.80},
    {"tls/bulk/io_uring", "openssl", 1.05},
    {"tls/bulk/epoll", "openssl", 1.05},
    {"tls/handshake/io_uring", "openssl", 1.05},
    {"tls/handshake/epoll", "openssl", 1.05},
    {"tls/idle-bytes/io_uring", "openssl", 1.10},
    {"tls/idle-bytes/epoll", "openssl", 1.10},
    {0},
};

const scenario tls_scenario = {
    .name = "tls",
    .summary = "TLS: echoes, bulk data, handshakes, idle memory",
    .plan = plan,
    .targets = targets,
};
