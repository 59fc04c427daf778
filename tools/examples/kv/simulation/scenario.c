/* kv serves its checking clients through three seconds of faults, and must then start and answer
 * them all. */
#include "tools/examples/kv/simulation/scenario.h"

#include <errno.h>

#include "tools/examples/kv/client.h"
#include "tools/examples/kv/simulation/checker.h"

#define LOG_PATH "kv.log"

enum {
    OLD_COUNT = 41 /* in the log of version 1 that some runs begin with */
};

/* A run's own memory, which the simulator frees when it ends. */
typedef struct {
    database db;
    tl_server server;
} program;

static void on_log_failure(void)
{
    tl_ctx *ctx = tl_current();
    tl_server_stop(ctx, ((program *)tl_user_data(ctx))->server, TL_SEC);
}

/* As a signal would. */
static void maybe_stop(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    (void)tick;
    if (tl_sim_point("SIGTERM"))
        tl_server_stop(ctx, ((program *)arg)->server, TL_SEC);
}

static void on_stopped(tl_ctx *ctx, void *arg)
{
    log_seal_and_quit(ctx, &((program *)arg)->db.log);
}

/* An error of the disk may keep kv from starting, but what is on the disk may not. */
static void check_that_the_log_is_readable(void)
{
    tl_sim_host *host = tl_sim_current_host();
    int64_t size = tl_sim_file_get(host, LOG_PATH, TL_SIM_CACHED, NULL, 0);
    if (size <= 0)
        return;
    char *contents = must_realloc(NULL, (size_t)size);
    tl_sim_file_get(host, LOG_PATH, TL_SIM_CACHED, contents, (size_t)size);
    replay_result result = record_replay((span){contents, (size_t)size}, &(table){0});
    if (result.status != REPLAY_OK)
        tl_sim_fail("kv will never start again: it refuses its log at byte %zu", result.intact);
}

/* What main.c does, without its command line and its signals. */
static int start_kv(tl_loop *loop, void *arg)
{
    ((checker *)arg)->runs++;
    tl_ctx *ctx = tl_loop_ctx(loop);
    program *self = tl_calloc(1, sizeof *self);
    tl_set_user_data(ctx, self, NULL);
    self->db.keys.seed.words[0] = tl_sim_random(0);
    if (!database_open_log(ctx, &self->db, LOG_PATH, on_log_failure)) {
        check_that_the_log_is_readable();
        return -EIO;
    }
    tl_timer_opts timer = tl_timer_make(maybe_stop, self);
    tl_timer_every(ctx, &timer, 50 * TL_MSEC, NULL);
    tl_address address;
    tl_address_parse("0.0.0.0:6379", &address, NULL);
    tl_conn_opts clients = client_opts(&self->db);
    tl_server_opts server = tl_server_make(&address, &clients);
    server.on_drop = on_stopped;
    server.arg = self;
    return tl_server_start(ctx, &server, &self->server);
}

static void give_log_of_version_1(tl_sim_host *host, checker *all)
{
    tl_buffer log = {0};
    must_append(&log, (span){"tlkvlog\n\1\0\0\0", record_file_header().size});
    record_set(&log, span_of("n"), span_of_integer(OLD_COUNT, &(digits){0}));
    tl_sim_file_put(host, LOG_PATH, log.data, log.size);
    tl_buffer_free(&log);
    all->count = all->incrs = OLD_COUNT;
}

static void run_kv(tl_sim *sim, void *arg)
{
    (void)arg;
    checker all = {0};
    tl_sim_host *host = NULL;
    tl_sim_host_opts kv = tl_sim_host_make("kv", start_kv, &all);
    tl_sim_host_add(sim, &kv, &host);
    tl_sim_host_opts clients = tl_sim_host_make("clients", checker_start, &all);
    clients.without = TL_SIM_HOST_FAULTS | TL_SIM_DISK_FAULTS;
    tl_sim_host_add(sim, &clients, NULL);
    if (tl_sim_random(4) == 0)
        give_log_of_version_1(host, &all);

    tl_sim_run(sim, 3 * TL_SEC);
    tl_sim_calm(sim);
    all.is_ending = true;
    tl_sim_run_until(sim, checker_is_done, &all, 60 * TL_SEC);
}

tl_sim_search_opts kv_search(void)
{
    tl_sim_search_opts search = tl_sim_search_make("kv", run_kv, NULL);
    search.fault_interval_ns = 500 * TL_MSEC;
    return search;
}
