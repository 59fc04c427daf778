/* The loads of the TCP servers that do more than echo. */
#ifndef BENCH_SCENARIOS_SERVICE_H
#define BENCH_SCENARIOS_SERVICE_H

#include <thinloop/conn.h>

#include "bench/scenarios/client.h"

/* Each adds its experiments to `tcp`. */
void plan_reply(void);
void plan_fanout(void);
void plan_send_file(void);

/* The figure of those that are compared with libuv. */
extern const figure service_figure;

/* Runs thinloop's server on the subject's backend for ever. */
void serve_on_listener(const subject *self, int listener, const tl_conn_opts *conn);

/* A server of `reply` calls this with the size of each read, and then echoes it. */
void work_on_requests(size_t size);

/* A server of `fanout` sends one byte, pattern(0), to the connection that completes its audience.
 * For each byte that it then reads, it composes a block and sends that to every connection. */
enum {
    FULL_AUDIENCE = 1000
};

size_t audience_size(void);
void compose(char message[static BLOCK_SIZE], char request);

/* A server of `file` sends the whole file for each byte that it reads. The client asks again only
 * when it has all of it. */
struct file_load {
    int socket; /* which is connected, and blocking */
    int file;
    size_t size;
};

#endif
