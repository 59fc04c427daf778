/* The NBD server as a process, on every backend. The client here shares no code with it. */
#include <endian.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/fds.h"
#include "tests/support/test.h"
#include "tools/examples/common/child.h"
#include "tools/examples/nbd/test_client.h"

#define MIB (1u << 20)

static child server;
static int file;
static uint64_t file_size;

static void start(int backend, uint64_t size)
{
    const char *name = child_backend(backend);
    file = make_disk(size);
    file_size = size;
    server = child_start(name, ARGS("tools/examples/nbd", "--file", child_path_of(file)));
}

static uint64_t recv_number(int fd, size_t width)
{
    uint64_t number = 0;
    recv_all(fd, (char *)&number + sizeof number - width, width);
    return be64toh(number);
}

static void expect_option_reply(int fd, uint32_t option, uint32_t type, uint32_t length)
{
    EXPECT(recv_number(fd, 8) == 0x3e889045565a9);
    ck_assert_uint_eq(recv_number(fd, 4), option);
    ck_assert_uint_eq(recv_number(fd, 4), type);
    ck_assert_uint_eq(recv_number(fd, 4), length);
}

/* Connects, reads the greeting and answers with `flags`. */
static int greet(uint32_t flags)
{
    int fd = close_at_end(child_connect(&server));
    char greeting[18];
    recv_all(fd, greeting, sizeof greeting);
    EXPECT(memcmp(greeting, "NBDMAGICIHAVEOPT\0\3", sizeof greeting) == 0);
    send_all(fd, &(uint32_t){htobe32(flags)}, 4);
    return fd;
}

static void send_option(int fd, uint32_t option, const void *data, uint32_t length)
{
    option_header header = make_option(option, length);
    send_all(fd, &header, sizeof header);
    if (data)
        send_all(fd, data, length);
}

static void expect_export(int fd)
{
    ck_assert_uint_eq(recv_number(fd, 8), file_size);
    ck_assert_uint_eq(recv_number(fd, 2), 0x10d); /* flags, flush, FUA, several connections */
}

static int attach(void)
{
    int fd = greet(3);
    send_option(fd, OPT_EXPORT_NAME, NULL, 0);
    expect_export(fd);
    return fd;
}

static void ask(int fd, uint32_t command, uint64_t cookie, uint64_t offset, uint32_t length)
{
    request_header header = make_request(command, cookie, offset, length);
    send_all(fd, &header, sizeof header);
}

/* Returns the cookie. */
static uint64_t expect_reply(int fd, uint32_t error)
{
    reply_header header;
    recv_all(fd, &header, sizeof header);
    return cookie_of(&header, error);
}

static void expect_bytes(int fd, uint64_t offset, const void *expected, uint32_t length)
{
    char *bytes = malloc(length);
    ask(fd, CMD_READ, 7, offset, length);
    EXPECT(expect_reply(fd, 0) == 7);
    recv_all(fd, bytes, length);
    EXPECT(memcmp(bytes, expected, length) == 0);
    free(bytes);
}

static void expect_file(const void *expected)
{
    char *bytes = malloc(file_size + 1);
    ck_assert_int_eq(pread(file, bytes, file_size + 1, 0), file_size);
    EXPECT(memcmp(bytes, expected, file_size) == 0);
    free(bytes);
}

static uint32_t random_below(uint32_t limit)
{
    static unsigned seed = 1;
    return (uint32_t)rand_r(&seed) % limit;
}

TEST_EACH(negotiation_lists_describes_refuses_and_goes, CHILD_BACKENDS)
{
    start(_i, 5000);
    int fd = greet(1);
    send_option(fd, 99, "whatever", 8);
    expect_option_reply(fd, 99, 0x80000001, 0);
    send_option(fd, OPT_GO, "\0\0\0\7disk\0\0", 10);
    expect_option_reply(fd, OPT_GO, 0x80000003, 0);
    send_option(fd, OPT_LIST, NULL, 0);
    expect_option_reply(fd, OPT_LIST, 2, 4);
    EXPECT(recv_number(fd, 4) == 0);
    expect_option_reply(fd, OPT_LIST, 1, 0);
    for (uint32_t option = OPT_INFO; option <= OPT_GO; option++) {
        send_option(fd, option, "\0\0\0\4disk\0\1\0\3", 12);
        expect_option_reply(fd, option, 3, 12);
        EXPECT(recv_number(fd, 2) == 0);
        expect_export(fd);
        expect_option_reply(fd, option, 3, 14);
        EXPECT(recv_number(fd, 2) == 3);
        EXPECT(recv_number(fd, 4) == 1);
        EXPECT(recv_number(fd, 4) == 4096);
        EXPECT(recv_number(fd, 4) == 32 * MIB);
        expect_option_reply(fd, option, 1, 0);
    }
    expect_bytes(fd, 4999, "", 1);

    fd = greet(0); /* an old client, which expects padding */
    send_option(fd, OPT_EXPORT_NAME, "any", 3);
    expect_export(fd);
    for (int i = 0; i < 124 / 4; i++)
        EXPECT(recv_number(fd, 4) == 0);
    expect_bytes(fd, 0, "", 1);

    fd = greet(3);
    send_option(fd, OPT_ABORT, NULL, 0);
    expect_option_reply(fd, OPT_ABORT, 1, 0);
    expect_closed(fd);
    child_stop(&server);
}

TEST_EACH(a_breach_of_the_protocol_ends_only_that_connection, CHILD_BACKENDS)
{
    start(_i, 4096);
    int other_client = attach();
    expect_closed(greet(4));
    int fd = greet(3);
    send_option(fd, OPT_GO, NULL, UINT32_MAX);
    expect_closed(fd);
    fd = greet(3);
    send_all(fd, "GET / HTTP/1.1\r\n", 16);
    expect_closed(fd);
    fd = attach();
    send_all(fd, &(request_header){0}, sizeof(request_header));
    expect_closed(fd);
    expect_bytes(other_client, 0, "", 1);
    child_stop(&server);
}

/* Overlapping writes on one connection take effect in the order sent, so a model can follow. */
TEST_EACH(overlapping_unaligned_writes_in_flight_all_land, 3 * CHILD_BACKENDS)
{
    enum {
        WRITES = 100,
        SIZE = 10 * 4096
    };
    const uint32_t size = (uint32_t[]){SIZE, SIZE - 3001, 700}[_i % 3];
    static uint8_t model[SIZE];
    start(_i / 3, size);
    int fd = attach();
    for (uint32_t i = 0; i < WRITES; i++) {
        uint32_t offset = random_below(size);
        offset -= i % 5 ? 0 : offset % 4096;
        uint32_t length = 1 + random_below(size - offset) % (i % 7 ? 600 : SIZE);
        length = i % 25 ? length : size - offset;
        for (uint32_t at = offset; at < offset + length; at++)
            model[at] = (uint8_t)random_below(256);
        ask(fd, i % 30 ? CMD_WRITE : CMD_WRITE | FUA, i, offset, length);
        send_all(fd, model + offset, length);
    }
    bool answered[WRITES] = {false};
    for (int i = 0; i < WRITES; i++) {
        uint64_t cookie = expect_reply(fd, 0);
        EXPECT(cookie < WRITES && !answered[cookie]);
        answered[cookie] = true;
    }
    ask(fd, CMD_FLUSH, 1, 0, 0);
    expect_reply(fd, 0);
    expect_bytes(fd, 0, model, size);
    expect_bytes(fd, size - 333, model + size - 333, 333);
    expect_bytes(fd, 1, model + 1, size / 2);
    child_stop(&server);
    expect_file(model);
}

TEST_EACH(clients_that_share_a_block_keep_each_others_bytes, CHILD_BACKENDS)
{
    static const char text[] = "every byte of this comes in a request of its own, from two clients";
    start(_i, 4096);
    int fds[] = {attach(), attach()};
    for (uint32_t i = 0; i < sizeof text; i++) {
        ask(fds[i % 2], CMD_WRITE, i, i, 1);
        send_all(fds[i % 2], text + i, 1);
    }
    for (uint32_t i = 0; i < sizeof text; i++)
        expect_reply(fds[i % 2], 0);
    expect_bytes(fds[0], 0, text, sizeof text);
    child_stop(&server);
}

TEST_EACH(a_disconnect_waits_for_what_is_in_flight, CHILD_BACKENDS)
{
    start(_i, 8);
    int fd = attach();
    ask(fd, CMD_WRITE | FUA, 1, 0, 8);
    send_all(fd, "farewell", 8);
    ask(fd, CMD_DISC, 2, 0, 0);
    EXPECT(expect_reply(fd, 0) == 1);
    expect_closed(fd);
    expect_file("farewell");
    child_stop(&server);
}

TEST_EACH(the_longest_request_works_unaligned, CHILD_BACKENDS)
{
    start(_i, 33 * MIB);
    int fd = attach();
    char *bytes = memset(malloc(32 * MIB), 'x', 32 * MIB);
    for (uint32_t i = 0; i < 32 * MIB; i += 1021)
        bytes[i] = (char)i;
    ask(fd, CMD_WRITE, 1, 77, 32 * MIB);
    send_all(fd, bytes, 32 * MIB);
    expect_reply(fd, 0);
    expect_bytes(fd, 77, bytes, 32 * MIB);
    free(bytes);
    child_stop(&server);
}

TEST_EACH(refused_requests_cost_no_memory_and_change_nothing, CHILD_BACKENDS)
{
    static char payload[MIB];
    memset(payload, 'x', sizeof payload);
    start(_i, 40 * MIB);
    int fd = attach();
    long before = child_status(&server, "VmHWM");
    const request_header invalid[] = {
        make_request(CMD_READ, 1, file_size, 1),
        make_request(CMD_READ, 1, file_size - 1, 32 * MIB),
        make_request(CMD_READ, 1, UINT64_MAX, 2),
        make_request(CMD_READ, 1, 0, 32 * MIB + 1),
        make_request(CMD_READ, 1, 0, UINT32_MAX),
        make_request(CMD_READ | FUA << 5, 1, 0, 1),
        make_request(99, 1, 0, 1),
    };
    send_all(fd, invalid, sizeof invalid);
    for (int i = 0; i < COUNT_OF(invalid); i++)
        expect_reply(fd, 22);

    ask(fd, CMD_WRITE, 1, file_size - 1, 32 * MIB);
    for (int i = 0; i < 32; i++)
        send_all(fd, payload, MIB);
    expect_reply(fd, 28);
    ask(fd, CMD_WRITE, 1, 5, 0);
    expect_reply(fd, 0);
    expect_bytes(fd, file_size - 1, "", 1);
    ask(fd, CMD_WRITE, 1, 0, 32 * MIB + 1);
    expect_closed(fd);
    ck_assert_int_lt(child_status(&server, "VmHWM") - before, 16 * 1024);
    child_stop(&server);
    ck_assert_int_eq(lseek(file, 0, SEEK_END), file_size);
}

TEST_EACH(a_client_that_vanishes_mid_request_leaves_nothing_behind, CHILD_BACKENDS)
{
    start(_i, MIB);
    int other_client = attach();
    ask(other_client, CMD_FLUSH, 1, 0, 0);
    expect_reply(other_client, 0);
    int fds = child_fd_count(&server);
    for (int round = 0; round < 4; round++) {
        int fd = attach();
        for (int i = 0; i < 8; i++)
            ask(fd, CMD_READ, 1, 0, MIB);
        ask(fd, CMD_WRITE, 1, 0, 100);
        send_all(fd, "half", 4);
        await_fd(fd, POLLIN);
        if (round < 3) /* the last is still there when the server stops */
            reset_connection(fd);
    }
    WAIT_UNTIL(child_fd_count(&server) == fds + 1);
    expect_bytes(other_client, 0, "", 1);
    child_stop(&server);
}

TEST(an_empty_file_is_refused)
{
    child_expect_refusal(ARGS("tools/examples/nbd", "--file", child_path_of(make_file())), 2,
                         "is empty");
}
