/* Every example server on a socket that it is given. */
#include <fcntl.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/fds.h"
#include "tests/support/folder.h"
#include "tests/support/test.h"
#include "tools/examples/common/child.h"
#include "tools/examples/common/example.h"

#define ECHO "tools/examples/echo"
#define NBD "tools/examples/nbd"
#define KV "tools/examples/kv/kv"
#define PROXY "tools/examples/proxy/proxy"

typedef enum {
    ECHO_SERVER,
    NBD_SERVER,
    KV_SERVER,
    PROXY_SERVER,
    THREADED_PROXY_SERVER,
    SERVERS,
} server_kind;

static server_kind kind;
static const char *backend;
static child target; /* of a proxy */

#define SERVER_TEST(name) TEST_WITH(name, (SERVERS * CHILD_BACKENDS), choose(_i))

static void choose(int run)
{
    kind = (server_kind)(run % SERVERS);
    backend = child_backend(run / SERVERS);
    if (kind >= PROXY_SERVER)
        target = child_start(backend, ARGS(ECHO));
}

static child start_on(int listener)
{
    if (kind == NBD_SERVER) {
        int file = make_file();
        put(file, "a very small disk");
        return child_start_on(listener, backend, ARGS(NBD, "--file", child_path_of(file)));
    }
    if (kind < PROXY_SERVER)
        return child_start_on(listener, backend, ARGS(kind == KV_SERVER ? KV : ECHO));
    char to[32];
    (void)sprintf(to, "127.0.0.1:%s", target.port);
    return child_start_on(listener, backend,
                          ARGS(PROXY, "--to", to, "--threads", kind == PROXY_SERVER ? "0" : "2"));
}

/* Closes the connection too. */
static void expect_service(int fd)
{
    const char *expected = kind == NBD_SERVER ? "NBDMA" : kind == KV_SERVER ? "+PONG" : "PING\n";
    char heard[sizeof "PING\n"] = "";
    if (kind != NBD_SERVER)
        put(fd, "PING\n");
    recv_all(fd, heard, strlen(expected));
    ck_assert_str_eq(heard, expected);
    close(fd);
}

/* The test stands in for the supervisor, which keeps the listener while servers come and go. */
static void restart_on(int listener)
{
    const int signals[] = {SIGTERM, SIGKILL, SIGINT};
    for (int i = 0; i < COUNT_OF(signals); i++) {
        int early = socket_to(listener);
        child server = start_on(listener);
        expect_service(early);
        expect_service(socket_to(listener));
        ck_assert_int_eq(child_kill(&server, signals[i]), signals[i] == SIGKILL ? SIGKILL : 0);
    }
    close(socket_to(listener));
    close(listener);
}

SERVER_TEST(a_connection_made_between_two_servers_is_served_by_the_second)
{
    restart_on(socket_at("127.0.0.1:0", SOCK_STREAM));
}

/* The path is short, whatever the folder's is. */
static const char *socket_path(void)
{
    static char path[64];
    (void)snprintf(path, sizeof path, "%s/socket", child_path_of(make_folder().fd));
    return path;
}

SERVER_TEST(a_unix_socket_keeps_its_file)
{
    const char *path = socket_path();
    restart_on(socket_at(path, SOCK_STREAM));
    SYS(unlink(path));
}

TEST_EACH(the_address_may_be_ipv6, SERVERS)
{
    choose(SERVERS + _i);
    restart_on(socket_at("[::1]:0", SOCK_STREAM));
}

static void knock(const child *server)
{
    close(child_connect(server));
    nap();
}

/* Only the two servers hold the listener. The first may still accept a connection as it stops, and
 * close it unanswered, but every connect succeeds. */
SERVER_TEST(no_connection_is_refused_while_a_successor_takes_over)
{
    int listener = socket_at("127.0.0.1:0", SOCK_STREAM);
    child first = start_on(listener);
    expect_service(child_connect(&first));
    child second = start_on(listener);
    close(listener);
    for (int i = 0; i < 8; i++)
        expect_service(child_connect(&first));

    int status = -1;
    SYS(kill(first.pid, SIGTERM));
    REPEAT_UNTIL(SYS(waitpid(first.pid, &status, WNOHANG)) > 0, knock(&first));
    ck_assert_int_eq(status, 0);
    expect_service(child_connect(&first));
    child_stop(&second);
}

/* The servers that accept for themselves rely on each socket to inherit the option. */
TEST_EACH(replies_are_not_delayed_on_a_given_listener, NBD_SERVER + 1)
{
    choose(SERVERS + _i);
    int listener = make_listener();
    child server = start_on(listener);
    int on = 0;
    SYS(getsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, &(socklen_t){sizeof on}));
    EXPECT(on);
    child_stop(&server);
}

static const struct {
    const char *const *args;
    const char *complaint;
} refusals[] = {
    {ARGS("env", "LISTEN_FDS=2", ECHO), "LISTEN_FDS is 2, but this server takes one socket"},
    {ARGS("env", "LISTEN_FDS=one", KV), "LISTEN_FDS: 'one' is not a number"},
    {ARGS("env", "LISTEN_FDS=-1", ECHO), "LISTEN_FDS: '-1' is not a number"},
    {ARGS("env", "LISTEN_FDS=4294967297", ECHO), "is not a number"},
    {ARGS("env", "LISTEN_FDS=", ECHO), "LISTEN_FDS needs a value"},
    {ARGS("env", "LISTEN_PID=me", ECHO), "LISTEN_PID: 'me' is not a number"},
    {ARGS("env", "LISTEN_PID=0", ECHO), "LISTEN_PID: '0' is not a number from 1"},
    {ARGS("sh", "-c", "exec " KV " 3<&-"), "LISTEN_FDS: fd 3 is not open"},
    {ARGS("sh", "-c", "exec " ECHO " 3</dev/null"), "LISTEN_FDS: fd 3 is not a socket"},
    {ARGS(ECHO, "--udp"), "LISTEN_FDS: fd 3 is not a UDP socket"},
};

TEST_EACH(bad_variables_get_one_line_and_status_2, COUNT_OF(refusals))
{
    child_expect_refusal_of(make_listener(), refusals[_i].args, 2, refusals[_i].complaint);
}

TEST(a_socket_of_the_wrong_kind_is_refused)
{
    int udp = close_at_end(socket_at("127.0.0.1:0", SOCK_DGRAM));
    int unbound = close_at_end(SYS(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)));
    int local = close_at_end(socket_at(socket_path(), SOCK_DGRAM));
    child_expect_refusal_of(udp, ARGS(KV), 2, "fd 3 is not a stream socket");
    child_expect_refusal_of(make_tcp_pair().near, ARGS(ECHO), 2, "fd 3 is not listening");
    child_expect_refusal_of(unbound, ARGS(ECHO, "--udp"), 2, "fd 3 is not bound");
    child_expect_refusal_of(local, ARGS(ECHO, "--udp"), 2, "fd 3 is not a UDP socket");
}

TEST_EACH(a_proxy_is_not_sent_to_the_socket_that_it_was_given, 3)
{
    tl_address_text to;
    (void)sprintf(to.text, "@thinloop-proxy-%d-%lld", getpid(), (long long)monotonic_ns());
    const char *const addresses[] = {"127.0.0.1:0", socket_path(), to.text};
    int listener = close_at_end(socket_at(addresses[_i], SOCK_STREAM));
    tl_address own = {.size = sizeof own.as};
    SYS(getsockname(listener, &own.as.any, &own.size));
    child_expect_refusal_of(listener, ARGS(PROXY, "--to", tl_address_name(&own, &to)), 2,
                            "that is this proxy itself");
}

TEST_EACH(variables_that_are_not_for_this_process_are_ignored, 2)
{
    char pid[16];
    (void)sprintf(pid, "%d", getpid());
    SYS(_i ? setenv("LISTEN_PID", pid, true) : unsetenv("LISTEN_PID"));
    SYS(setenv("LISTEN_FDS", "not even a number", true));
    child server = child_start("epoll", ARGS(ECHO));
    expect_service(child_connect(&server));
    child_stop(&server);
}

static const char *count;

static int parse_and_look(void)
{
    char pid[16];
    (void)sprintf(pid, "%d", getpid());
    setenv("LISTEN_PID", pid, true);
    setenv("LISTEN_FDS", count, true);
    setenv("LISTEN_FDNAMES", "name", true);
    dup2(make_listener(), 3);
    fcntl(3, F_SETFD, 0);
    example server = {0};
    example_parse(&server, 1, (char *[]){program_invocation_name, NULL});
    if (getenv("LISTEN_PID") || getenv("LISTEN_FDS") || getenv("LISTEN_FDNAMES"))
        return 1;
    if (count[0] == '0')
        return server.given_fd != -1;
    return server.given_fd != 3 || fcntl(3, F_GETFD) != FD_CLOEXEC;
}

TEST_EACH(neither_the_variables_nor_the_socket_would_reach_a_child, 2)
{
    count = _i ? "1" : "0";
    ck_assert_int_eq(status_of_child(parse_and_look), 0);
}
