/* The notes service with a loop on each CPU. SIGINT and SIGTERM stop it in order. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <err.h>
#include <sched.h>
#include <signal.h>
#include <string.h>

#include "notes.h"

struct service {
    tl_address address;
    tl_pool *pool;
    tl_server server;
};

static void on_stopped(tl_ctx *ctx, void *arg)
{
    (void)arg;
    tl_quit(ctx);
}

static int start_server(tl_ctx *ctx, struct service *service)
{
    tl_thread_opts threads = tl_thread_make(NULL, NULL);
    threads.name = "notes";
    threads.flags = TL_THREAD_SPREAD;
    cpu_set_t cpus;
    sched_getaffinity(0, sizeof cpus, &cpus);
    int error = tl_pool_start(ctx, (size_t)CPU_COUNT(&cpus), &threads, &service->pool);
    if (error)
        return error;

    tl_conn_opts conn = notes_conn_opts();
    tl_server_opts opts = tl_server_make(&service->address, &conn);
    opts.pool = service->pool;
    opts.on_drop = on_stopped;
    error = tl_server_start(ctx, &opts, &service->server);
    return error ? error : tl_server_address(ctx, service->server, &service->address);
}

static void on_signal(tl_ctx *ctx, void *arg, const tl_signal_event *event)
{
    (void)event;
    struct service *service = arg;
    tl_server_stop(ctx, service->server, 2 * TL_SEC);
}

static int stop_on(tl_ctx *ctx, int signo, struct service *service)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signo);
    sigprocmask(SIG_BLOCK, &set, NULL);
    tl_signal_opts opts = tl_signal_make(signo, on_signal, service);
    return tl_signal_add(ctx, &opts, NULL);
}

int main(int argc, char **argv)
{
    struct service service = {0};
    const char *why;
    if (tl_address_parse(argc > 1 ? argv[1] : "127.0.0.1:7000", &service.address, &why))
        errx(2, "bad address: %s", why);

    tl_loop *loop = NULL;
    int error = tl_loop_new(NULL, &loop);
    if (!error)
        error = stop_on(tl_loop_ctx(loop), SIGINT, &service);
    if (!error)
        error = stop_on(tl_loop_ctx(loop), SIGTERM, &service);
    if (!error)
        error = start_server(tl_loop_ctx(loop), &service);
    if (!error) {
        warnx("listening on %s", tl_address_name(&service.address, &(tl_address_text){0}));
        error = tl_loop_run(loop);
    }
    if (error)
        warnx("%s", strerror(-error));
    tl_pool_stop(service.pool);
    tl_loop_free(loop);
    return error != 0;
}
