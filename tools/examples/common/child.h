/* An example server as a test's child process. Any failure fails the test, and a child dies with
 * the test that started it. Programs are named from the workspace's root. */
#ifndef TOOLS_EXAMPLES_COMMON_CHILD_H
#define TOOLS_EXAMPLES_COMMON_CHILD_H

#include <netinet/in.h>
#include <stdint.h>
#include <sys/types.h>

/* A list of arguments, as in ARGS("tools/examples/nbd", "--file", path). */
#define ARGS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* For TEST_EACH(name, CHILD_BACKENDS): the name of backend `index`. It skips the test if this
 * machine blocks that backend. */
#define CHILD_BACKENDS 3
const char *child_backend(int index);

/* A path by which a child can open one of the test's fds. It lasts until the next call. */
const char *child_path_of(int fd);

typedef struct {
    pid_t pid;
    struct sockaddr_in address;
    char port[8]; /* as text, for a client's command line */
} child;

/* Starts a server with `--backend BACKEND --port 0` ahead of its other arguments, and waits for its
 * "listening on" line, which must be exact. Its standard error is the test's. */
child child_start(const char *backend, const char *const *args);

/* The same, with `fd` passed by LISTEN_FDS. The line must have that socket's address. */
child child_start_on(int fd, const char *backend, const char *const *args);

/* The same as child_start, but the line must have `host`. */
child child_start_at(const char *host, const char *backend, const char *const *args);

/* Sends a signal and returns the wait status. */
int child_kill(const child *server, int signo);

/* Sends SIGTERM, and expects exit status 0. */
void child_stop(const child *server);

/* A blocking socket of that type, bound to an address in the form of <thinloop/address.h>, and
 * listening if it is a stream; and one that is connected to where another is bound. The caller
 * closes them. A machine without IPv6 skips a test that needs it. */
int socket_at(const char *address, int type);
int socket_to(int bound);

/* A blocking connection with TCP_NODELAY, which the caller closes; and whole transfers on one. */
int child_connect(const child *server);
void send_all(int fd, const void *data, size_t size);
void recv_all(int fd, void *data, size_t size);

/* Expects the end of input, or a reset, with no bytes before it. */
void expect_closed(int fd);

/* The server's open sockets. Its other fds can change at any moment while another thread serves
 * the test: on io_uring a listener gets its epoll set only when an accept first finds nothing. */
int child_socket_count(const child *server);

/* The server's open fds; and a number from /proc/PID/status, such as "VmHWM" (in KiB). */
int child_fd_count(const child *server);
long child_status(const child *server, const char *field);

/* Waits until the server's main thread is seen asleep, which one that spins never is. */
void child_await_sleep(const child *server);

/* How a program ended. */
typedef struct {
    int exit_code;     /* -1 if it was killed */
    char output[8192]; /* the start of its standard output and error, together */
} child_outcome;

/* Runs any program, searching PATH for a bare name, to its end. 127 means that there is none. */
child_outcome child_run(const char *const *args);

/* Starts any program, and returns a blocking socket that is its standard input, output and error.
 */
int child_open(const char *const *args, child *started);

/* Expects that exit code, and one line of output that has `text` in it. The second passes `fd` by
 * LISTEN_FDS. */
void child_expect_refusal(const char *const *args, int exit_code, const char *text);
void child_expect_refusal_of(int fd, const char *const *args, int exit_code, const char *text);

#endif
