#include <signal.h>
#include <stdlib.h>
#include <sys/random.h>

#include "tools/examples/kv/client.h"
#include "tools/examples/service/service.h"

static service kv;
static database db;

/* The table now holds changes that will never be durable, so there is nothing left to serve. */
static void on_log_failure(void)
{
    service_stop(&kv);
}

static void on_stopped(tl_ctx *ctx, void *arg)
{
    (void)arg;
    log_seal_and_quit(ctx, &db.log);
}

static void open_log(const char *path)
{
    (void)signal(SIGXFSZ, SIG_IGN); /* so that passing RLIMIT_FSIZE is an error like any other */
    if (!database_open_log(kv.base.ctx, &db, path, on_log_failure))
        exit(EXIT_FAILURE);
    kv.on_stopped = on_stopped;
}

int main(int argc, char **argv)
{
    const char *log_path = NULL;
    size_t mebibytes = BUDGET_DEFAULT_MIB;
    kv.max_conns = 10000;
    kv.base = (example){
        .summary = "A key-value store for Redis clients: GET, SET, DEL, INCR, PUBLISH,\nSUBSCRIBE "
                   "and a few more.",
        .port = 6379,
        .options = {{.name = "log",
                     .value = "PATH",
                     .help = "keep the data in this file, and answer writes once they are synced",
                     .text = &log_path,
                     .is_path = true},
                    {.name = "client-memory",
                     .value = "MIB",
                     .help = "for each of all requests, replies, messages and subscriptions (128)",
                     .number = &mebibytes,
                     .least = 1,
                     .limit = 1 << 20}},
    };
    example_parse(&kv.base, argc, argv);
    example_start(&kv.base);
    if (getentropy(&db.keys.seed, sizeof db.keys.seed) < 0)
        err(EXIT_FAILURE, "cannot seed the table");
    if (log_path)
        open_log(log_path);
    budget_init(&db.budget, &db.log, mebibytes << 20);

    tl_conn_opts clients = client_opts(&db);
    service_listen(&kv, &clients, NULL);
    example_run(&kv.base);

    database_free(&db);
    return db.log.error ? EXIT_FAILURE : EXIT_SUCCESS;
}
