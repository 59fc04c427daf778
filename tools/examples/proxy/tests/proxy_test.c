/* The proxy program on every backend, without threads and with. The test is both of its peers. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thinloop/address.h>

#include "tests/support/fds.h"
#include "tools/examples/service/tests/resident.h"

#define PROXY "tools/examples/proxy/proxy"
#define PROXY_TEST(name) TEST_EACH(name, 2 * CHILD_BACKENDS)
#define MIB (INT64_C(1) << 20)

static int listener;
static child proxy;

static void start_with(int run, const char *to)
{
    const char *threads = run < CHILD_BACKENDS ? "0" : "2";
    proxy = child_start(child_backend(run % CHILD_BACKENDS),
                        ARGS(PROXY, "--to", to, "--threads", threads));
}

static void start_to(int run, const char *host, int fd)
{
    char to[32];
    (void)sprintf(to, "%s:%d", host, ntohs(address_of(fd).sin_port));
    start_with(run, to);
}

static void start(int run)
{
    listener = make_listener();
    start_to(run, "127.0.0.1", listener);
}

/* Blocking sockets, with the proxy between them. */
typedef struct {
    int client, target;
} route;

static route open_route(void)
{
    int client = child_connect(&proxy);
    await_fd(listener, POLLIN);
    return (route){client, SYS(accept4(listener, NULL, NULL, SOCK_CLOEXEC))};
}

static void close_route(route ends)
{
    close(ends.client);
    close(ends.target);
}

static void expect_relay(int from, int to)
{
    char heard[sizeof from];
    send_all(from, &from, sizeof from);
    recv_all(to, heard, sizeof heard);
    EXPECT(memcmp(heard, &from, sizeof from) == 0);
}

/* 0 for an orderly end of input, or the error. */
static int how_it_ends(int fd)
{
    char byte;
    ssize_t received = TEMP_FAILURE_RETRY(recv(fd, &byte, 1, 0));
    EXPECT(received <= 0);
    return received < 0 ? errno : 0;
}

PROXY_TEST(many_routes_are_kept_apart_and_leave_nothing_open)
{
    start(_i);
    route routes[40];
    for (int i = 0; i < COUNT_OF(routes); i++)
        routes[i] = open_route();
    int sockets = child_socket_count(&proxy);
    for (int i = 0; i < COUNT_OF(routes); i++) {
        expect_relay(routes[i].client, routes[i].target);
        expect_relay(routes[i].target, routes[i].client);
        close_route(routes[i]);
    }
    WAIT_UNTIL(child_socket_count(&proxy) <= sockets - 2 * COUNT_OF(routes));
    if (_i >= CHILD_BACKENDS)
        ck_assert_int_ge(child_status(&proxy, "Threads"), 3);
    child_stop(&proxy);
}

static void half_close(int first, int second)
{
    SYS(shutdown(first, SHUT_WR));
    ck_assert_int_eq(how_it_ends(second), 0);
    expect_relay(second, first);
    close(second);
    ck_assert_int_eq(how_it_ends(first), 0);
    close(first);
}

PROXY_TEST(either_side_can_end_its_half_and_still_receive)
{
    start(_i);
    route ends = open_route();
    half_close(ends.client, ends.target);
    ends = open_route();
    half_close(ends.target, ends.client);
    child_stop(&proxy);
}

/* With a name to look up, the client is done before there is a connection to the target. */
PROXY_TEST(what_a_client_sent_before_the_target_answered_arrives)
{
    listener = make_listener();
    start_to(_i, "localhost", listener);
    int client = close_at_end(child_connect(&proxy));
    send_all(client, "early", 5);
    SYS(shutdown(client, SHUT_WR));
    await_fd(listener, POLLIN);
    int target = SYS(accept4(listener, NULL, NULL, SOCK_CLOEXEC));
    char heard[5];
    recv_all(target, heard, sizeof heard);
    ck_assert_mem_eq(heard, "early", sizeof heard);
    ck_assert_int_eq(how_it_ends(target), 0);
    close(target);
    child_stop(&proxy);
}

static void expect_reset_passed_on(int from, int to)
{
    expect_relay(from, to);
    reset_connection(from);
    ck_assert_int_eq(how_it_ends(to), ECONNRESET);
    close(to);
}

PROXY_TEST(a_reset_is_passed_on_as_a_reset)
{
    start(_i);
    route ends = open_route();
    expect_reset_passed_on(ends.client, ends.target);
    ends = open_route();
    expect_reset_passed_on(ends.target, ends.client);
    child_stop(&proxy);
}

/* The proxy is stopped meanwhile, so that it finds both at once. */
static void expect_reply_then_reset(int from, int to)
{
    expect_relay(from, to);
    SYS(kill(proxy.pid, SIGSTOP));
    SYS(TEMP_FAILURE_RETRY(waitpid(proxy.pid, NULL, WUNTRACED)));
    send_all(from, "no", 2);
    reset_connection(from);
    SYS(kill(proxy.pid, SIGCONT));
    char heard[2];
    recv_all(to, heard, sizeof heard);
    EXPECT(memcmp(heard, "no", sizeof heard) == 0);
    ck_assert_int_eq(how_it_ends(to), ECONNRESET);
    close(to);
}

PROXY_TEST(a_reply_that_comes_just_before_a_reset_is_passed_on)
{
    start(_i);
    route ends = open_route();
    expect_relay(ends.client, ends.target);
    expect_reply_then_reset(ends.target, ends.client);
    child_stop(&proxy);
}

/* The reset may come so soon that connect reports it. */
static void expect_turned_away(void)
{
    int client = close_at_end(SYS(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)));
    int connected = TEMP_FAILURE_RETRY(
        connect(client, (const struct sockaddr *)&proxy.address, sizeof proxy.address));
    ck_assert_int_eq(connected < 0 ? errno : how_it_ends(client), ECONNRESET);
}

PROXY_TEST(an_unreachable_target_resets_the_client_until_it_is_back)
{
    listener = close_at_end(SYS(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)));
    struct sockaddr_in any_port = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    SYS(bind(listener, (const struct sockaddr *)&any_port, sizeof any_port));
    start_to(_i, "127.0.0.1", listener);
    expect_turned_away();

    SYS(listen(listener, 1));
    route ends = open_route();
    expect_relay(ends.client, ends.target);
    close_route(ends);
    child_stop(&proxy);
}

/* A stream of bytes that repeats at a prime distance, so that no lost buffer goes unseen. */

enum {
    PERIOD = 250007
};

static char pattern[2 * PERIOD];

typedef struct {
    int from, to;
    int64_t size, sent, received;
} stream;

/* Sends until the proxy has taken nothing for `patience_ms`. */
static void push(stream *flow, int patience_ms)
{
    struct pollfd writable = {.fd = flow->from, .events = POLLOUT};
    while (flow->sent < flow->size && poll(&writable, 1, patience_ms) > 0) {
        size_t size = MIN(PERIOD, flow->size - flow->sent);
        ssize_t sent = send(flow->from, pattern + flow->sent % PERIOD, size, MSG_DONTWAIT);
        EXPECT(sent > 0 || errno == EAGAIN);
        flow->sent += MAX(sent, 0);
        if (flow->sent == flow->size)
            SYS(shutdown(flow->from, SHUT_WR));
    }
}

static void pull(stream *flow)
{
    static char heard[PERIOD];
    int size = SYS(TEMP_FAILURE_RETRY(recv(flow->to, heard, sizeof heard, 0)));
    EXPECT(size > 0 && memcmp(heard, pattern + flow->received % PERIOD, size) == 0);
    flow->received += size;
}

/* The writer always goes first, and eight times the reader waits until everything has backed up. */
static void send_to_slow_reader(int from, int to, int64_t size)
{
    for (uint32_t i = 0; i < PERIOD; i++)
        pattern[i] = pattern[PERIOD + i] = (char)(i * i * 2654435761u >> 24);
    stream flow = {.from = from, .to = to, .size = size};
    for (int64_t next_stall = 0; flow.received < size; pull(&flow)) {
        bool stall = flow.received >= next_stall;
        next_stall += stall ? size / 8 : 0;
        push(&flow, stall ? 10 : 0);
    }
    ck_assert_int_eq(how_it_ends(to), 0);
}

PROXY_TEST(a_slow_reader_gets_everything_and_holds_the_writer_back)
{
    start(_i);
    route ends = open_route();
    int64_t modest = SANITIZED ? 24 * MIB : 96 * MIB;
    bool whole_gibibyte = !SANITIZED && _i < CHILD_BACKENDS;
    send_to_slow_reader(ends.target, ends.client, whole_gibibyte ? 1024 * MIB : modest);
    send_to_slow_reader(ends.client, ends.target, modest);
    expect_resident_under(&proxy, 32);
    close_route(ends);
    child_stop(&proxy);
}

/* Each run waits out the grace, so threads and signals take turns among the backends. */
TEST_EACH(a_stop_signal_ends_the_routes_that_are_left, CHILD_BACKENDS)
{
    start(_i % 2 ? _i : _i + CHILD_BACKENDS);
    route ends = open_route();
    expect_relay(ends.client, ends.target);
    ck_assert_int_eq(child_kill(&proxy, _i % 2 ? SIGTERM : SIGINT), 0);
    ck_assert_int_eq(how_it_ends(ends.client), ECONNRESET);
    ck_assert_int_eq(how_it_ends(ends.target), ECONNRESET);
    close_route(ends);
}

/* A Unix socket holds a known amount, so most of this is still in the proxy as the client goes. */
PROXY_TEST(a_stop_signal_waits_for_a_target_that_is_behind)
{
    char to[64];
    tl_address address;
    (void)sprintf(to, "@thinloop-proxy-%d-%lld", getpid(), (long long)monotonic_ns());
    MUST(tl_address_parse(to, &address, NULL));
    listener = close_at_end(SYS(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)));
    SYS(bind(listener, &address.as.any, address.size));
    SYS(listen(listener, 1));
    start_with(_i, to);
    route ends = open_route();
    SYS(shutdown(ends.target, SHUT_WR));
    ck_assert_int_eq(how_it_ends(ends.client), 0);
    int sockets = child_socket_count(&proxy);

    const size_t size = 250 * 1024;
    send_all(ends.client, pattern, size);
    SYS(shutdown(ends.client, SHUT_WR));
    WAIT_UNTIL(child_socket_count(&proxy) < sockets);
    SYS(kill(proxy.pid, SIGTERM));
    WAIT_UNTIL(child_socket_count(&proxy) < sockets - 1); /* it has stopped listening */
    recv_all(ends.target, pattern, size);
    ck_assert_int_eq(how_it_ends(ends.target), 0);
    ck_assert_int_eq(child_kill(&proxy, 0), 0);
    close_route(ends);
}

TEST_EACH(a_target_with_no_host_is_on_this_machine, 2)
{
    listener = make_listener();
    start_to(0, _i ? "*" : "", listener);
    route ends = open_route();
    expect_relay(ends.client, ends.target);
    close_route(ends);
    child_stop(&proxy);
}

TEST(a_bad_argument_gets_one_line_and_status_2)
{
    child_expect_refusal(ARGS(PROXY, "--port", "0"), 2, "--to");
    child_expect_refusal(ARGS(PROXY, "--port", "0", "--to", "127.0.0.1"), 2, "port");
    child_expect_refusal(ARGS(PROXY, "--port", "0", "--to", "127.0.0.1:0"), 2, "port 0");
    child_expect_refusal(ARGS(PROXY, "--port", "0", "--to", "127.0.0.1:65536"), 2, "port");
    child_expect_refusal(ARGS(PROXY, "--to", "no.sock/", "--threads", "-1"), 2, "--threads");
}

static const struct {
    const char *to, *complaint;
} bad_targets[] = {
    {" ", "--to needs a value"},
    {"--threads=2", "looks like an option"},
    {"localhost:0", "port 0"},
    {"localhost:00 ", "port 0"},
    {"[::1]:0", "port 0"},
    {"localhost:", "the port is missing"},
    {":0", "port 0"},
    {"localhost/", "'/'"},
    {"localhost/index.html", "'/'"},
    {"127.0.0.1/8", "'/'"},
    {"localhost/:80", "host name"},
    {"localhost:80/", "port"},
    {"http://localhost:80", "URL"},
    {"local host:80", "host name"},
    {"localhost..:80", "host name"},
    {".localhost:80", "host name"},
    {"localhost-:80", "host name"},
    {"/", "not a socket"},
    {"localhost:7008", "this proxy itself"},
    {"0.0.0.0:7008", "this proxy itself"},
    {":7008", "this proxy itself"},
};

TEST_EACH(a_target_that_cannot_work_is_refused_at_the_start, COUNT_OF(bad_targets))
{
    child_expect_refusal(ARGS(PROXY, "--to", bad_targets[_i].to), 2, bad_targets[_i].complaint);
}
