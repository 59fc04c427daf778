/* A subject's server: a second process, on the loop's CPU, listening on loopback. Starting one
 * moves the caller, which is its client, to the driver's CPU. It lasts as long as the subject. */
#ifndef BENCH_HARNESS_SERVER_H
#define BENCH_HARNESS_SERVER_H

#include <netinet/in.h>

#include "bench/harness/round.h"

typedef struct client_layer client_layer;

typedef struct {
    pid_t pid;
    uint16_t port;
    const client_layer *layer; /* what its clients must speak; NULL for plain TCP */
} server;

/* Runs `serve` in the new process. It must call `announce` once it is listening. */
server start_server(subject_fn *serve, const subject *self);
void announce(uint16_t port);

/* Runs the example at this path on the subject's backend, with one more option unless NULL. */
server start_example(const char *name, const subject *self, const char *option, const char *value);

/* Runs a program that was told to listen on `port`, until it prints a line with `ready` in it. */
server start_program(const char *const *argv, uint16_t port, const char *ready);

/* Runs a program to its end, on the caller's CPU, and gives the last line that it printed. */
label run_program(const char *const *argv);

/* The time that all of its threads have run, and the anonymous memory that it has touched. */
int64_t server_cpu_ns(server s);
int64_t server_bytes(server s);

/* 127.0.0.1 at `port`. */
struct sockaddr_in loopback(uint16_t port);

/* A non-blocking TCP socket, bound with SO_REUSEADDR to a free loopback port. */
int bind_free_port(uint16_t *port);

/* Non-blocking sockets on free loopback ports: a listener that has TCP_NODELAY to hand down, and a
 * UDP socket. */
int open_listener(void);
int open_udp_socket(void);

uint16_t port_of(int fd);
void connect_to_port(int fd, uint16_t port);
void set_option(int fd, int level, int name, int value);

#endif
