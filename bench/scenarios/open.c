/* Opening and closing a small cached file, one at a time. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include <thinloop/thinloop.h>

#include "bench/scenarios/files.h"

enum {
    CLOSES_PER_CLOCK_READ = 16
};

static char *path;

static void make_file(void)
{
    static const block contents;
    path = scratch_template();
    int fd = checked_errno(mkostemp(path, O_CLOEXEC), path);
    fill_scratch_file(fd, &contents, sizeof contents);
    close(fd);
}

static void remove_file(void)
{
    SYS(unlink(path));
    free(path);
}

void close_done(open_load *load, int64_t result)
{
    checked_code((int)result, "close");
    if (++load->closes % CLOSES_PER_CLOCK_READ == 0 &&
        pace_step(&load->pace, CLOSES_PER_CLOCK_READ))
        pace_round_done(&load->pace);
}

static open_load make_load(void)
{
    unpin();
    return (open_load){.path = path, .pace = pace_make(2 * TL_MSEC, 8 * TL_MSEC)};
}

static void run_peer(const subject *self)
{
    open_load load = make_load();
    self->peer->open_file(&load);
}

static tl_sub opener;
static tl_op_fn on_opened;

static void start_open(tl_ctx *ctx, tl_op *op)
{
    op->on_done = on_opened;
    MUST(tl_open(ctx, opener, op, AT_FDCWD, path, O_RDONLY, 0, NULL));
}

static void on_closed(tl_ctx *ctx, void *self, tl_op *op, const tl_result *result)
{
    (void)self;
    close_done(op->arg, result->error);
    start_open(ctx, op);
}

static void on_opened(tl_ctx *ctx, void *self, tl_op *op, const tl_result *result)
{
    (void)self;
    checked_code(result->error, "open");
    op->on_done = on_closed;
    MUST(tl_close(ctx, result->sub, op));
}

static void run_thinloop(const subject *self)
{
    open_load load = make_load();
    tl_loop *loop = open_loop(self, 0);
    opener = hold(loop, -1, 0);
    tl_op op = {.arg = &load};
    start_open(tl_loop_ctx(loop), &op);
    MUST(tl_loop_run(loop));
}

void plan_opens(void)
{
    static const figure opens = {NULL, "Time to open and close a cached file"};
    experiment *e = add_experiment(&(experiment){
        .metrics = {{labelled("open"), "ns", &opens}},
        .seconds = 8,
        .rounds = 8,
        .prepare = make_file,
        .clean_up = remove_file,
    });
    add_peer(e, &libuv_peer, run_peer);
    add_peer(e, &liburing_peer, run_peer);
    add_backends(e, "", run_thinloop, 0);
}
