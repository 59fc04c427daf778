/* The client of every server, and the echo servers that it is pointed at. It spins rather than
 * sleeps, so that no server pays for waking it, and it checks every byte that comes back. */
#ifndef BENCH_SCENARIOS_CLIENT_H
#define BENCH_SCENARIOS_CLIENT_H

#include <thinloop/conn.h>

#include "bench/harness/server.h"
#include "bench/peers/peer.h"
#include "bench/scenarios/pattern.h"

enum {
    REQUEST_SIZE = 64,
    BLOCK_SIZE = 64 * 1024, /* the largest message */
};

/* How the TCP layer's loop is run: a subject's variant. */
typedef enum {
    SLEEPING,
    SPINNING,
    SQPOLL,
    FIXED_SPIN, /* for as long as an adaptive one may last */
    ADAPTIVE,
    TRACED, /* sleeping, with the trace and the histograms on */
} server_variant;

/* Adds a subject for io_uring and one for epoll, named as by add_backends. */
void add_main_backends(experiment *to, const char *suffix, subject_fn *run, server_variant variant);

/* The subject's peer's echo server, or else one on thinloop's TCP layer. The first runs it in this
 * process for ever, and the second starts a process for it. */
void serve_echo(const subject *self);
server start_echo_server(const subject *self);

/* Runs thinloop's echo server in this process for ever, with a filter unless that is NULL. */
void serve_echo_on_thinloop(const subject *self, tl_filter *filter);

typedef struct {
    int *fds;
    size_t count;
    const client_layer *layer; /* the server's */
    void *state;               /* the layer's */
} clients;

/* A protocol such as TLS between the clients and their sockets. The functions here that take
 * `clients` go through it, and those that take an fd do not. */
struct client_layer {
    void *(*open)(clients c); /* does the handshakes, and returns the state */
    void (*send_all)(clients c, size_t index, const char *data, size_t size);
    size_t (*receive_some)(clients c, size_t index, char *into, size_t size);
    void (*farewell)(clients c); /* comes before a FIN, and not before a reset */
    void (*free)(clients c);
};

clients connect_clients(server to, size_t count);

/* The same with this SO_RCVBUF, unless it is 0. */
clients connect_narrow_clients(server to, size_t count, int receive_buffer);

/* Closes with a FIN, or with a reset, which leaves no port in TIME_WAIT. */
void close_clients(clients c);
void reset_clients(clients c);
void reset_on_close(clients c);

void send_all(int fd, const char *data, size_t size);
void await_input(int fd);
bool has_input(int fd);

/* Waits for input, and reads what there is. */
size_t receive_some(int fd, char *into, size_t size);

/* Reads up to a block, and fails unless it is `data`. */
void expect(int fd, const char *data, size_t size);

/* Echoes `laps` messages over each connection, with one in flight on each. */
void exchange(clients c, size_t size, size_t laps);

/* The time that passes, and the time that a server runs, for each unit of some work. */
typedef struct {
    server server;
    int64_t cpu_ns, began;
} meter;

typedef struct {
    double cpu_ns, wall_ns;
} cost;

meter meter_start(server of);
cost meter_stop(meter m, size_t units);

/* Does rounds of `exchange` for ever, handing in the server's CPU time and then the wall time for
 * each message or, for a block, each byte. */
_Noreturn void exchange_rounds(server with, size_t connections, size_t size, size_t laps);
_Noreturn void exchange_rounds_over(server with, clients c, size_t size, size_t laps);

#endif
