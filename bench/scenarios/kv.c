/* The kv example beside redis-server, driven by redis-benchmark. */
#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/scenarios/client.h"
#include "bench/scenarios/scenarios.h"

typedef struct {
    const char *name;
    const char *command;
    size_t requests; /* in a round */
    unsigned pipeline;
    bool logged;
} workload;

enum {
    CONNECTIONS = 50
};

static const workload workloads[] = {
    {"get", "GET", 10000, 1, false},
    {"incr", "INCR", 10000, 1, false},
    {"incr-pipelined", "INCR", 80000, 16, false},
    {"incr-logged", "INCR", 2500, 1, true},
};

static const peer redis_peer = {.name = "redis"};

static char *scratch;

static void make_scratch(void)
{
    scratch = scratch_template();
    if (!mkdtemp(scratch))
        fail("%s: %s", scratch, strerror(errno));
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *where)
{
    (void)status, (void)kind, (void)where;
    return remove(path);
}

static void remove_scratch(void)
{
    SYS(nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS));
    free(scratch);
}

static server start_redis(const workload *w, const char *directory)
{
    uint16_t port = 0;
    bind_free_port(&port); /* and keep it, so that nobody else is given it before redis binds */
    label port_text = labelled("%u", port);
    /* clang-format off */
    const char *argv[] = {
        "redis-server", "--bind", "127.0.0.1", "--port", port_text.text, "--dir", directory,
        "--save", "", "--appendonly", w->logged ? "yes" : "no", "--appendfsync", "always",
        "--auto-aof-rewrite-percentage", "0", NULL,
    };
    /* clang-format on */
    return start_program(argv, port, "Ready to accept connections");
}

static server start(const subject *self, const workload *w)
{
    char *path = NULL;
    SYS(asprintf(&path, "%s/XXXXXX", scratch));
    if (!mkdtemp(path))
        fail("%s: %s", path, strerror(errno));
    if (self->peer)
        return start_redis(w, path);
    char *log = NULL;
    SYS(asprintf(&log, "%s/log", path));
    return start_example("kv/kv", self, w->logged ? "--log" : NULL, log);
}

static label ask(const char *port, const char *command, const char *value)
{
    return run_program(
        (const char *[]){"redis-cli", "-h", "127.0.0.1", "-p", port, command, "key", value, NULL});
}

/* Gives the time per request, from the line `"GET key","REQUESTS PER SECOND",...`. */
static double drive(const char *port, const workload *w, size_t requests)
{
    label count = labelled("%zu", requests);
    label connections = labelled("%d", CONNECTIONS);
    label pipeline = labelled("%u", w->pipeline);
    label line = run_program((const char *[]){"redis-benchmark", "-h", "127.0.0.1", "-p", port,
                                              "--csv", "-n", count.text, "-c", connections.text,
                                              "-P", pipeline.text, w->command, "key", NULL});
    const char *rate = strstr(line.text, "\",\"");
    if (!rate)
        fail("redis-benchmark said: %s", line.text);
    return 1e9 / strtod(rate + 3, NULL);
}

static void run(const subject *self)
{
    const workload *w = &workloads[self->experiment->variant];
    server s = start(self, w);
    label port = labelled("%u", s.port);
    size_t requests = scaled(w->requests / w->pipeline) * w->pipeline;
    label total = labelled("%zu", strcmp(w->command, "INCR") == 0 ? requests : 0);
    for (;;) {
        ask(port.text, "SET", "0");
        meter m = meter_start(s);
        double wall_ns = drive(port.text, w, requests);
        cost each = meter_stop(m, requests);
        label counted = ask(port.text, "GET", NULL);
        if (strcmp(counted.text, total.text) != 0)
            fail("the key is %s, not %s", counted.text, total.text);
        ROUND_DONE(wall_ns, each.cpu_ns);
    }
}

static void plan(void)
{
    static const figure wall = {"kv", "Time per request from redis-benchmark, over 50 connections"};
    static const figure cpu = {NULL, "Server CPU per request"};
    for (unsigned i = 0; i < COUNT(workloads); i++) {
        experiment *e = add_experiment(&(experiment){
            .metrics = {{labelled("%s", workloads[i].name), "ns", &wall},
                        {labelled("%s-cpu", workloads[i].name), "ns", &cpu}},
            .seconds = 20,
            .rounds = 3,
            .variant = i,
            .prepare = make_scratch,
            .clean_up = remove_scratch,
        });
        add_peer(e, &redis_peer, run);
        add_backends(e, "", run, 0);
    }
}

static const target targets[] = {
    {"kv/incr-logged/io_uring", "redis", 1.0},
    {0},
};

const scenario kv_scenario = {
    .name = "kv",
    .summary = "the kv example beside redis-server",
    .plan = plan,
    .targets = targets,
};
