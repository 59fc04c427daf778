/* echo --udp as a process, on every backend. */
#include <arpa/inet.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include <thinloop/udp.h>

#include "tests/support/cpus.h"
#include "tests/support/fds.h"
#include "tests/support/test.h"
#include "tools/examples/common/child.h"

#define ECHO "tools/examples/echo"

/* Being connected, it hears no reply from any other address. */
static int client_of(const child *server, const char *host)
{
    struct sockaddr_in to = server->address;
    EXPECT(inet_pton(AF_INET, host, &to.sin_addr) == 1);
    int fd = socket_at("127.0.0.1:0", SOCK_DGRAM);
    SYS(connect(fd, (const struct sockaddr *)&to, sizeof to));
    return fd;
}

static char bytes[TL_UDP_IPV4_LIMIT];

static void send_datagram(int fd, size_t size)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] = (char)(i % 251);
    SYS(send(fd, bytes, size, 0));
}

static void expect_datagram(int fd, size_t size)
{
    static char back[sizeof bytes + 1];
    await_fd(fd, POLLIN);
    ck_assert_int_eq(recv(fd, back, sizeof back, 0), size);
    EXPECT(memcmp(back, bytes, size) == 0);
}

static void expect_echo(int fd, size_t size)
{
    send_datagram(fd, size);
    expect_datagram(fd, size);
}

TEST_EACH(a_datagram_of_any_size_comes_back_whole, CHILD_BACKENDS)
{
    child server = child_start(child_backend(_i), ARGS(ECHO, "--udp"));
    int fd = close_at_end(client_of(&server, "127.0.0.1"));
    const size_t sizes[] = {0, 1, 1472, 1473, 16385, TL_UDP_IPV4_LIMIT, 0, 2};
    for (int i = 0; i < COUNT_OF(sizes); i++)
        expect_echo(fd, sizes[i]);
    child_await_sleep(&server);
    child_stop(&server);
}

TEST_EACH(a_burst_keeps_its_boundaries_and_its_senders, CHILD_BACKENDS)
{
    stay_on_this_cpu();
    child server = child_start(child_backend(_i), ARGS(ECHO, "--udp"));
    int clients[] = {close_at_end(client_of(&server, "127.0.0.1")),
                     close_at_end(client_of(&server, "127.0.0.1"))};
    for (size_t i = 0; i < 48; i++)
        send_datagram(clients[i / 8 % 2], i % 5 ? 100 : i);
    for (size_t i = 0; i < 48; i++)
        expect_datagram(clients[i / 8 % 2], i % 5 ? 100 : i);
    child_stop(&server);
}

static void expect_echo_from_each_address(const child *server)
{
    for (const char *const *host = ARGS("127.0.0.2", "127.0.0.1", "127.9.9.9"); *host; host++)
        expect_echo(close_at_end(client_of(server, *host)), 10);
    child_stop(server);
}

TEST_EACH(a_reply_leaves_from_the_address_that_was_asked, CHILD_BACKENDS)
{
    child server =
        child_start_at("0.0.0.0", child_backend(_i), ARGS(ECHO, "--udp", "--bind", "0.0.0.0"));
    expect_echo_from_each_address(&server);
}

/* The first datagram comes before the server does, as the one that makes a supervisor start it. */
TEST_EACH(a_given_socket_is_served_from_the_address_that_was_asked, 2 * CHILD_BACKENDS)
{
    int given = close_at_end(socket_at(_i % 2 ? "[::]:0" : "0.0.0.0:0", SOCK_DGRAM));
    tl_address address = {.size = sizeof address.as};
    SYS(getsockname(given, &address.as.any, &address.size));
    const child future = {
        .address = {.sin_family = AF_INET, .sin_port = htons(tl_address_port(&address))}};
    int early = close_at_end(client_of(&future, "127.0.0.2"));
    send_datagram(early, 5);
    child server = child_start_on(given, child_backend(_i / 2), ARGS(ECHO, "--udp"));
    expect_datagram(early, 5);
    expect_echo_from_each_address(&server);
}

TEST_EACH(a_client_that_has_gone_does_not_end_the_service, CHILD_BACKENDS)
{
    int given = close_at_end(socket_at("127.0.0.1:0", SOCK_DGRAM));
    int gone = socket_to(given);
    send_datagram(gone, 1);
    close(gone);
    child server = child_start_on(given, child_backend(_i), ARGS(ECHO, "--udp"));
    int fd = close_at_end(socket_to(given));
    expect_echo(fd, 2);
    expect_echo(fd, 3);
    child_await_sleep(&server);
    child_stop(&server);
}

TEST(a_udp_port_in_use_is_named)
{
    child first = child_start("epoll", ARGS(ECHO, "--udp"));
    child_expect_refusal(ARGS(ECHO, "--udp", "--port", first.port), 1, "Address already in use");
    child_stop(&first);
}
