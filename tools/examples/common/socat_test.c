/* The example servers under socat. */
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/fds.h"
#include "tests/support/test.h"
#include "tools/examples/common/child.h"

#define ECHO "tools/examples/echo"
#define KV "tools/examples/kv/kv"

/* Returns a socket to socat's standard input and output. */
static int open_socat(const char *address, const char *port, child *socat)
{
    ck_assert_msg(child_run(ARGS("socat", "-V")).exit_code == 0,
                  "socat is missing (Debian: socat)");
    char to[64];
    (void)snprintf(to, sizeof to, "%s:%s", address, port);
    return close_at_end(child_open(ARGS("socat", "-t0", "-", to), socat));
}

static void exchange(int fd, const char *input, const char *output)
{
    char heard[128] = "";
    put(fd, input);
    recv_all(fd, heard, strlen(output));
    ck_assert_str_eq(heard, output);
}

static void finish(int fd, const child *socat)
{
    SYS(shutdown(fd, SHUT_WR));
    expect_closed(fd);
    ck_assert_int_eq(child_kill(socat, 0), 0);
}

/* socat connects its socket, so it hears only the address that it asked. */
TEST_EACH(socat_hears_its_datagrams_from_the_address_that_it_asked, CHILD_BACKENDS)
{
    child server =
        child_start_at("0.0.0.0", child_backend(_i), ARGS(ECHO, "--udp", "--bind", "0.0.0.0"));
    child socat;
    int fd = open_socat("UDP4:127.0.0.2", server.port, &socat);
    exchange(fd, "one\n", "one\n");
    exchange(fd, "two\n", "two\n");
    finish(fd, &socat);
    child_stop(&server);
}

TEST_EACH(socat_is_served_when_it_comes_between_two_servers, 2 * CHILD_BACKENDS)
{
    const bool udp = _i % 2;
    const char *const *args = ARGS(ECHO, udp ? "--udp" : NULL);
    int given = close_at_end(socket_at("127.0.0.1:0", udp ? SOCK_DGRAM : SOCK_STREAM));
    child server = child_start_on(given, child_backend(_i / 2), args);
    child_stop(&server);

    child socat;
    int fd = open_socat(udp ? "UDP4:127.0.0.1" : "TCP4:127.0.0.1", server.port, &socat);
    put(fd, "early\n");
    await_fd(given, POLLIN);
    server = child_start_on(given, child_backend(_i / 2), args);
    exchange(fd, "", "early\n");
    finish(fd, &socat);
    child_stop(&server);
}

TEST_EACH(socat_subscribes_and_publishes, CHILD_BACKENDS)
{
    child kv = child_start_on(make_listener(), child_backend(_i), ARGS(KV));
    child subscriber;
    child publisher;
    int in = open_socat("TCP4:127.0.0.1", kv.port, &subscriber);
    int out = open_socat("TCP4:127.0.0.1", kv.port, &publisher);
    exchange(in, "SUBSCRIBE news\n", "*3\r\n$9\r\nsubscribe\r\n$4\r\nnews\r\n:1\r\n");
    exchange(out, "PUBLISH news hello\n", ":1\r\n");
    exchange(in, "", "*3\r\n$7\r\nmessage\r\n$4\r\nnews\r\n$5\r\nhello\r\n");
    finish(in, &subscriber);
    finish(out, &publisher);
    child_stop(&kv);
}
