/* Plain bytes through the proxy, on blocking sockets. Any failure fails the test. */
#ifndef TOOLS_EXAMPLES_PROXY_TESTS_TRAFFIC_H
#define TOOLS_EXAMPLES_PROXY_TESTS_TRAFFIC_H

#include "tests/support/test.h"
#include "tools/examples/common/child.h"

#define PROXY "tools/examples/proxy/proxy"
#define MIB (INT64_C(1) << 20)

/* Runs on every backend without threads, and then on every backend with them. */
#define PROXY_TEST(name) TEST_EACH(name, 2 * CHILD_BACKENDS)

/* Two sockets, with the proxy between them. */
typedef struct {
    int client, target;
} route;

int accept_next(int listener);
void close_route(route ends);

/* Passes a few bytes. */
void expect_relay(int from, int to);

/* 0 for an orderly end of input, or the error. */
int how_it_ends(int fd);

/* Ends the direction from `first`, uses the other and ends that too, and closes both. */
void half_close(int first, int second);

/* Passes `size` bytes and then the end of the stream, and checks all of it. */
void send_to_slow_reader(int from, int to, int64_t size);

#endif
