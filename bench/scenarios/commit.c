/* Durable 4 KiB O_DIRECT writes, one at a time, to a file whose blocks have all been written. */
#include <unistd.h>

#include <thinloop/thinloop.h>

#include "bench/scenarios/files.h"

enum {
    FILE_BLOCKS = 1024,
    JOBS = 32,
    JOB_US = 100000,
};

/* A subject's variant. */
enum {
    IN_ONE_STEP,
    THEN_SYNC,
    BESIDE_WORK,
};

static void make_file(void)
{
    make_numbered_file(FILE_BLOCKS);
}

void commit_done(commit_load *load, int64_t result)
{
    if (checked_code((int)result, "write") != sizeof load->data)
        fail("a write was short");
    load->offset = (load->offset + READ_SIZE) % ((int64_t)FILE_BLOCKS * READ_SIZE);
    load->data.words[0]++;
    if (pace_step(&load->pace, 1))
        pace_round_done(&load->pace);
}

static commit_load *make_load(void)
{
    static commit_load load;
    static label path;
    unpin();
    make_direct();
    path = labelled("/proc/self/fd/%d", numbered_file);
    load = (commit_load){
        .fd = numbered_file, .path = path.text, .pace = pace_make(2 * TL_MSEC, 12 * TL_MSEC)};
    return &load;
}

static void run_peer(const subject *self)
{
    self->peer->commit(make_load());
}

static struct {
    commit_load *load;
    tl_sub sub;
    bool then_syncs;
} writer;

static void start_write(tl_ctx *ctx, tl_op *op)
{
    const commit_load *load = writer.load;
    MUST((writer.then_syncs ? tl_pwrite_sync : tl_pwrite)(ctx, writer.sub, op, &load->data,
                                                          sizeof load->data, load->offset));
}

static void on_written(tl_ctx *ctx, void *self, tl_op *op, const tl_result *result)
{
    (void)self;
    commit_done(writer.load, result->error ? result->error : (int64_t)result->bytes);
    start_write(ctx, op);
}

static int64_t sleep_long(void *arg)
{
    (void)arg;
    usleep(JOB_US);
    return 0;
}

static void start_job(tl_ctx *ctx, void *self, tl_op *op, const tl_result *result)
{
    (void)self;
    MUST(result->error);
    MUST(tl_work(ctx, writer.sub, op, sleep_long, NULL));
}

static void run_thinloop(const subject *self)
{
    static tl_op write, jobs[JOBS];
    writer.load = make_load();
    writer.then_syncs = self->variant == THEN_SYNC;
    tl_loop_opts opts = tl_loop_defaults();
    opts.max_background_workers = JOBS;
    tl_loop *loop = open_loop_with(self, opts);
    tl_ctx *ctx = tl_loop_ctx(loop);
    writer.sub = hold(loop, numbered_file, 0);
    for (tl_op *job = jobs; self->variant == BESIDE_WORK && job < jobs + JOBS; job++) {
        *job = (tl_op){.on_done = start_job, .flags = TL_OP_BACKGROUND};
        start_job(ctx, NULL, job, &(tl_result){0});
    }
    write = (tl_op){.on_done = on_written, .flags = writer.then_syncs ? 0 : TL_OP_DSYNC};
    start_write(ctx, &write);
    MUST(tl_loop_run(loop));
}

static experiment *add_commits(const char *name, const figure *shown, unsigned seconds)
{
    return add_experiment(&(experiment){
        .metrics = {{labelled("%s", name), "ns", shown}},
        .seconds = seconds,
        .rounds = 8,
        .prepare = make_file,
        .clean_up = close_numbered_file,
    });
}

void plan_commits(void)
{
    static const figure alone = {"files-commit", "Time per durable 4 KiB O_DIRECT write"};
    experiment *e = add_commits("commit", &alone, 35);
    add_peer(e, &libuv_peer, run_peer);
    add_peer(e, &libuv_dsync_peer, run_peer);
    add_peer(e, &liburing_peer, run_peer);
    add_backends(e, "", run_thinloop, IN_ONE_STEP);
    add_subject(e, (subject){labelled("io_uring-then-sync"), run_thinloop,
                             .backend = tl_backend_find("io_uring"), .variant = THEN_SYNC});

    static const figure beside = {NULL,
                                  "The same, beside 32 background jobs that sleep for 100 ms"};
    e = add_commits("commit-beside-work", &beside, 8);
    add_subject(e, (subject){labelled("epoll-alone"), run_thinloop,
                             .backend = tl_backend_find("epoll"), .variant = IN_ONE_STEP});
    add_backends(e, "", run_thinloop, BESIDE_WORK);
}
