/* The client of the echo servers, and the servers that it is pointed at. It spins rather than
 * sleeps, so that no server pays for waking it, and it checks every byte that comes back. */
#ifndef BENCH_SCENARIOS_CLIENT_H
#define BENCH_SCENARIOS_CLIENT_H

#include "bench/harness/server.h"
#include "bench/peers/peer.h"

enum {
    REQUEST_SIZE = 64,
    BLOCK_SIZE = 64 * 1024, /* the largest message */
};

/* How the TCP layer's loop waits: a subject's variant. */
typedef enum {
    SLEEPING,
    SPINNING,
    SQPOLL,
} waiting;

/* The subject's peer's echo server, or else one on thinloop's TCP layer. The first runs it in this
 * process for ever, and the second starts a process for it. */
void serve_echo(const subject *self);
server start_echo_server(const subject *self);

typedef struct {
    int *fds;
    size_t count;
} clients;

clients connect_clients(server to, size_t count);

/* Closes with a FIN, or with a reset, which leaves no port in TIME_WAIT. */
void close_clients(clients c);
void reset_clients(clients c);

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

#endif
