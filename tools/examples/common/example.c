/* An example server's start and stop. */
#include "tools/examples/common/example.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void example_check(int result, const char *what)
{
    if (result < 0)
        errx(EXIT_FAILURE, "%s: %s", what, strerror(-result));
}

void example_check_listening(const example *server, int result)
{
    if (result < 0)
        errx(EXIT_FAILURE, "cannot listen on %s: %s",
             tl_address_name(&server->address, &(tl_address_text){0}), strerror(-result));
}

/* A server may stop gently, but a second signal does not wait for it. */
static void on_stop_signal(tl_ctx *ctx, void *arg, const tl_signal_event *event)
{
    (void)event;
    example *server = arg;
    void (*on_stop)(example *) = server->on_stop;
    server->on_stop = NULL;
    if (on_stop)
        on_stop(server);
    else
        tl_quit(ctx);
}

void example_on_signal(tl_ctx *ctx, tl_signal_opts opts)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, opts.signo);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    example_check(tl_signal_add(ctx, &opts, NULL), "cannot watch for signals");
}

void example_start(example *server)
{
    tl_loop_opts opts = tl_loop_defaults();
    opts.backend = server->backend;
    int error = tl_loop_new(&opts, &server->loop);
    if (!server->backend)
        example_check_environment(error);
    if (error && server->backend)
        errx(EXIT_FAILURE, "cannot use %s: %s", tl_backend_name(server->backend), strerror(-error));
    example_check(error, "cannot make a loop");
    server->ctx = tl_loop_ctx(server->loop);
    example_on_signal(server->ctx, tl_signal_make(SIGINT, on_stop_signal, server));
    example_on_signal(server->ctx, tl_signal_make(SIGTERM, on_stop_signal, server));
    tracing_join_main(&server->tracing, server->ctx);
}

static int open_listener(example *server)
{
    const int on = 1;
    struct sockaddr *address = &server->address.as.any;
    int fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) < 0 ||
        bind(fd, address, server->address.size) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, address, &server->address.size) < 0)
        example_check_listening(server, -errno);
    return fd;
}

int example_listen(example *server)
{
    const int on = 1;
    int fd = server->given_fd;
    if (fd >= 0)
        example_check_listening(server, tl_fd_prepare(server->ctx, fd));
    else
        fd = open_listener(server);
    /* Accepted sockets inherit TCP_NODELAY. */
    if (server->address.as.any.sa_family != AF_UNIX &&
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) < 0)
        example_check_listening(server, -errno);
    return fd;
}

void example_announce(const example *server)
{
    tl_address_text name;
    printf("listening on %s (%s)\n", tl_address_name(&server->address, &name),
           tl_backend_name(tl_backend_of(server->ctx)));
    (void)fflush(stdout);
}

void example_run(example *server)
{
    int error = tl_loop_run(server->loop);
    tl_loop_free(server->loop);
    tracing_finish(&server->tracing);
    example_check(error, "the loop failed");
}
