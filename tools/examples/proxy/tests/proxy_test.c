/* The proxy program on every backend, without threads and with. The test is both of its peers. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thinloop/address.h>

#include "tests/support/fds.h"
#include "tools/examples/proxy/tests/traffic.h"
#include "tools/examples/service/tests/resident.h"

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

static route open_route(void)
{
    int client = child_connect(&proxy);
    return (route){client, accept_next(listener)};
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
    int target = accept_next(listener);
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

static int unsent_bytes(int fd)
{
    int count = 0;
    SYS(ioctl(fd, TIOCOUTQ, &count));
    return count;
}

/* The reply is more than the client's kernel takes, and less than the proxy holds. */
TEST(a_slow_client_gets_all_that_came_before_a_reset)
{
    static char reply[240 * 1024];
    start(0);
    route ends = open_route();
    expect_relay(ends.client, ends.target);
    send_all(ends.target, reply, sizeof reply);
    WAIT_UNTIL(!unsent_bytes(ends.target));
    reset_connection(ends.target);
    ck_assert_int_eq(TEMP_FAILURE_RETRY(poll(&(struct pollfd){.fd = ends.client}, 1, 1500)), 0);
    recv_all(ends.client, reply, sizeof reply);
    ck_assert_int_eq(how_it_ends(ends.client), ECONNRESET);
    close(ends.client);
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

    static char bytes[250 * 1024];
    send_all(ends.client, bytes, sizeof bytes);
    SYS(shutdown(ends.client, SHUT_WR));
    WAIT_UNTIL(child_socket_count(&proxy) < sockets);
    SYS(kill(proxy.pid, SIGTERM));
    WAIT_UNTIL(child_socket_count(&proxy) < sockets - 1); /* it has stopped listening */
    recv_all(ends.target, bytes, sizeof bytes);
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
