/* What every example server shares: its command line, its start and its stop.
 *
 * These calls belong in main, so they report a failure in one line and exit: with EXAMPLE_USAGE for
 * a bad argument, and otherwise with 1. */
#ifndef TOOLS_EXAMPLES_COMMON_EXAMPLE_H
#define TOOLS_EXAMPLES_COMMON_EXAMPLE_H

#include <err.h>

#include <thinloop/thinloop.h>

#include "tools/examples/common/tracing.h"
#include "tools/examples/common/values.h"

/* An option of a server's own: --name VALUE. Set `text`, or else `number` and `limit`.
 * For a plain --name, set `flag` and no `value`. */
typedef struct {
    const char *name;
    const char *value; /* for --help: "PATH", "N" */
    const char *help;
    const char **text;
    size_t *number; /* from `least` to `limit` */
    size_t least, limit;
    bool *flag;
    bool is_path;
    bool required;
} example_option;

/* The most options of a server's own. */
#define EXAMPLE_OPTION_LIMIT 8

typedef struct example example;

struct example {
    /* The server sets these. */
    const char *summary; /* for --help */
    size_t port;         /* without --port */
    example_option options[EXAMPLE_OPTION_LIMIT];
    void (*on_stop)(example *server); /* optional: replaces tl_quit at the first stop signal */
    bool udp;                         /* it serves datagrams; an option may set this */

    /* example_parse sets these. */
    const tl_backend *backend; /* NULL unless named */
    tl_address address;        /* of the given socket, or else from --bind and --port */
    int given_fd;              /* from LISTEN_FDS, or -1 */
    tracing tracing;

    /* example_start sets these. */
    tl_loop *loop;
    tl_ctx *ctx;
};

/* Reads the command line: --backend, --bind, --port, --trace, --help and the server's own options.
 * It also takes the socket of LISTEN_FDS, so call it before anything is opened. */
void example_parse(example *server, int argc, char **argv);

/* Makes the loop, which SIGINT and SIGTERM will stop. Call it before any thread starts. */
void example_start(example *server);

/* Blocks a signal, and has the loop take it. */
void example_on_signal(tl_ctx *ctx, tl_signal_opts opts);

/* A non-blocking listener: the one that was given, or else a new one on server->address, which then
 * has the real port. */
int example_listen(example *server);

/* Prints and flushes "listening on ADDRESS:PORT (BACKEND)". A server that does not use
 * example_listen must first put its real address in server->address. */
void example_announce(const example *server);

/* Runs the loop until it is stopped, frees it, and writes any trace. */
void example_run(example *server);

/* Exits with "PROGRAM: WHAT: REASON" if `result` is a negative errno. */
void example_check(int result, const char *what);

/* The same, where WHAT is "cannot listen on ADDRESS". */
void example_check_listening(const example *server, int result);

#endif
