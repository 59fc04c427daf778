/* Connections that record their callbacks, and the plain sockets that play their peers. */
#ifndef TESTS_NET_PROBE_H
#define TESTS_NET_PROBE_H

#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/fixture.h"

#define KIB ((size_t)1024)
#define MIB (KIB * KIB)

/* The letters of a probe's log. */
enum {
    OPEN = 'o',
    DATA = 'd',
    END = 'e',
    HIGH = 'h',
    DRAINED = 'w',
    STOPPING = 's',
    CLOSE = 'c',
};

typedef struct probe probe;

/* One connection's record. */
struct probe {
    tl_conn conn;
    tl_ctx *ctx;
    char log[64];   /* a letter for each callback, with runs of DATA as one */
    char text[256]; /* the first bytes consumed */
    size_t got;     /* bytes consumed */
    size_t shown;   /* the size of the latest input */
    int reason;
    atomic_bool opened, closed;

    /* Unless these say otherwise, on_data consumes everything. */
    bool hoard;                                        /* consume nothing */
    bool echo;                                         /* send it back */
    bool patterned;                                    /* check it against the pattern */
    void (*then)(tl_ctx *ctx, probe *self, int event); /* at the end of each callback */
};

/* Options whose callbacks go to the probe that the payload points to. A server's connections take
 * the next of `served`, as a copy of `model`. */
tl_conn_opts probe_opts(void);
extern probe served[300], model;
extern atomic_int served_count;

/* Whether the suite is being run over TLS. The second then ends a test as not applicable. */
extern bool is_over_tls;
void only_in_plain_text(const char *why);

bool saw(const probe *self, int event);

/* Runs until on_close, and checks its reason. */
#define EXPECT_CLOSE(self, why)                                                                    \
    do {                                                                                           \
        RUN_UNTIL((self)->closed);                                                                 \
        ck_assert_int_eq((self)->reason, why);                                                     \
    } while (0)

/* Adopt one end of `pair`, or of a new TCP connection, on fx.loop, and return the other. */
int adopt_pair(probe *self, tl_conn_opts opts, fd_pair pair);
int adopt(probe *self, tl_conn_opts opts);

void probe_connect(probe *self, tl_client_opts opts);
void say(const probe *self, const char *text);

tl_address parsed(const char *text);

/* The text of a TCP socket's own address, until the next call. */
const char *name_of(int fd);

/* A server on fx.loop, and what its own callbacks were told. */
typedef struct {
    tl_server id;
    tl_address address;
    tl_conn_opts conn;
    tl_server_opts opts;
    atomic_int errors, error;
    int drops, closes_at_drop;
} server_record;

extern server_record server;

/* Fills in server.opts and server.conn, for the test to change; starts it; connects to it. */
void plan_server(const char *address); /* NULL: a loopback address that nobody else uses */
void start_server(void);
int connect_to_server(void);

/* An endless sequence of bytes that shows any loss or reordering. Up to 1 MiB from `offset`. */
const char *pattern(size_t offset);

/* Queues the first `size` bytes of the pattern. */
void send_pattern(const probe *self, size_t size);

/* Write the pattern from `*offset` up to `end`, and read and check it, as far as the socket allows
 * now. They return whether `end` has been reached. */
bool write_pattern(int fd, size_t *offset, size_t end);
bool read_pattern(int fd, size_t *offset, size_t end);

/* Run fx.loop until the peer's socket has: this text; the pattern; the end of input, giving 0, or
 * an error, giving that. The last discards what comes first. */
void expect_text(int fd, const char *text);
void expect_pattern(int fd, size_t size);
int await_end(int fd);

/* Connects to the server, which must close the socket unread. */
void expect_to_be_turned_away(void);

/* A copy of some of the pattern, which is freed on release so that ASan sees any later use; or with
 * make_lent_file, a file that holds the pattern. */
typedef struct {
    tl_loan loan;
    char *bytes;
    int fd;
    atomic_int releases;
} lent;

void make_lent(lent *self, size_t offset, size_t size);
void make_lent_file(lent *self, size_t size);

/* A TCP connection whose kernel holds little, so that output waits in the queue. */
fd_pair make_slow_pair(void);

/* Calls tl_loop_run until a callback quits, and fails if none does. */
void run_until_quit(void);

int int_option(tl_conn conn, int level, int name);

#endif
