/* Random 4 KiB reads: with O_DIRECT at depth 32, and from the page cache one at a time. */
#include "bench/scenarios/files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include <thinloop/thinloop.h>

#include "bench/scenarios/scenarios.h"

enum {
    DIRECT_BLOCKS = 65536,
    CACHED_BLOCKS = 256,
    WORKERS = 8,
};

int numbered_file;

void make_numbered_file(size_t blocks)
{
    numbered_file = open_scratch_file();
    static block b;
    int64_t offset = 0;
    for (size_t i = 0; i < blocks; i++) {
        for (size_t word = 0; word < COUNT(b.words); word++, offset += (int64_t)sizeof offset)
            b.words[word] = offset;
        fill_scratch_file(numbered_file, &b, sizeof b);
    }
    SYS(fsync(numbered_file));
}

void close_numbered_file(void)
{
    close(numbered_file);
}

void make_direct(void)
{
    MUST(-posix_fadvise(numbered_file, 0, 0, POSIX_FADV_DONTNEED));
    if (fcntl(numbered_file, F_SETFL, O_DIRECT) != 0)
        leave_out("the scratch directory has no O_DIRECT (%s): see --dir", strerror(errno));
}

tl_sub hold(tl_loop *loop, int fd, uint64_t flags)
{
    tl_sub_opts opts = tl_sub_make(fd, 0, NULL);
    opts.flags = flags;
    tl_sub sub;
    MUST(tl_add(tl_loop_ctx(loop), &opts, &sub, NULL));
    return sub;
}

static void make_large_file(void)
{
    make_numbered_file(scaled(DIRECT_BLOCKS));
}

static void make_small_file(void)
{
    make_numbered_file(scaled(CACHED_BLOCKS));
}

static void pick_offset(read_load *load, size_t slot)
{
    load->offsets[slot] = (int64_t)random_below(&load->random, load->file_blocks) * READ_SIZE;
}

void read_done(read_load *load, size_t slot, int64_t result)
{
    const block *b = &load->blocks[slot];
    int64_t last = load->offsets[slot] + READ_SIZE - (int64_t)sizeof last;
    if (checked_code((int)result, "read") != READ_SIZE || b->words[0] != load->offsets[slot] ||
        b->words[COUNT(b->words) - 1] != last)
        fail("the read at %ld gave the wrong bytes", load->offsets[slot]);
    pick_offset(load, slot);
    if (++load->reads % READ_DEPTH == 0 && pace_step(&load->pace, READ_DEPTH))
        pace_round_done(&load->pace);
}

/* The variant is the number of workers. They need more than one CPU, so nobody is pinned. */
static read_load *make_load(const subject *self)
{
    static read_load load;
    unpin();
    bool is_direct = self->experiment->size == DIRECT_BLOCKS;
    if (is_direct)
        make_direct();
    load.depth = is_direct ? READ_DEPTH : 1;
    load.file_blocks = scaled(self->experiment->size);
    load.fd = numbered_file;
    load.workers = self->variant;
    load.pace = pace_make(2 * TL_MSEC, 8 * TL_MSEC);
    for (size_t slot = 0; slot < READ_DEPTH; slot++)
        pick_offset(&load, slot);
    return &load;
}

static void run_peer(const subject *self)
{
    self->peer->read_file(make_load(self));
}

typedef struct {
    read_load *load;
    tl_sub sub;
    tl_op ops[READ_DEPTH];
} reader;

static void start_read(tl_ctx *ctx, reader *r, size_t slot)
{
    MUST(tl_pread(ctx, r->sub, &r->ops[slot], &r->load->blocks[slot], READ_SIZE,
                  r->load->offsets[slot]));
}

static void on_read(tl_ctx *ctx, void *self, tl_op *op, const tl_result *result)
{
    reader *r = self;
    size_t slot = (size_t)(op - r->ops);
    read_done(r->load, slot, result->error ? result->error : (int64_t)result->bytes);
    start_read(ctx, r, slot);
}

static void run_thinloop(const subject *self)
{
    read_load *load = make_load(self);
    tl_loop_opts loop_opts = tl_loop_defaults();
    loop_opts.max_workers = load->workers;
    tl_loop *loop = open_loop_with(self, loop_opts);
    tl_sub_opts opts = tl_sub_make(load->fd, 0, NULL);
    opts.size = sizeof(reader);
    tl_sub sub;
    void *payload = NULL;
    MUST(tl_add(tl_loop_ctx(loop), &opts, &sub, &payload));
    reader *r = payload;
    *r = (reader){.load = load, .sub = sub};
    for (size_t slot = 0; slot < load->depth; slot++) {
        r->ops[slot] = tl_op_make(on_read);
        start_read(tl_loop_ctx(loop), r, slot);
    }
    MUST(tl_loop_run(loop));
}

static void plan_direct_reads(void)
{
    static const figure reads = {"files", "Time per random 4 KiB O_DIRECT read, at depth 32"};
    experiment *e = add_experiment(&(experiment){
        .metrics = {{labelled("randread-qd32"), "ns", &reads}},
        .seconds = 25,
        .rounds = 8,
        .size = DIRECT_BLOCKS,
        .prepare = make_large_file,
        .clean_up = close_numbered_file,
    });
    add_peer(e, &liburing_peer, run_peer);
    add_peer(e, &libuv_peer, run_peer);
    add_subject(e,
                (subject){labelled("libuv-8"), run_peer, .peer = &libuv_peer, .variant = WORKERS});
    add_backends(e, "", run_thinloop, WORKERS);
}

static void plan_cached_reads(void)
{
    static const figure reads = {NULL, "Time per cached 4 KiB read"};
    experiment *e = add_experiment(&(experiment){
        .metrics = {{labelled("cached-read"), "ns", &reads}},
        .seconds = 8,
        .rounds = 8,
        .size = CACHED_BLOCKS,
        .prepare = make_small_file,
        .clean_up = close_numbered_file,
    });
    add_peer(e, &libuv_peer, run_peer);
    add_peer(e, &liburing_peer, run_peer);
    add_backends(e, "", run_thinloop, 0);
}

static void plan(void)
{
    plan_direct_reads();
    plan_cached_reads();
    plan_commits();
    plan_opens();
    plan_stalls();
}

static const target targets[] = {
    {"files/randread-qd32/io_uring", "liburing", 1.05},
    {"files/randread-qd32/io_uring", "libuv", 0.5},
    {"files/randread-qd32/epoll", "libuv-8", 1.0},
    {"files/cached-read/epoll", "libuv", 0.15},
    {"files/commit/io_uring", "liburing", 1.10},
    {"files/commit/epoll", "libuv", 0.75},
    {"files/commit-beside-work/epoll", "epoll-alone", 1.5},
    {"files/open/io_uring", "libuv", 0.15},
    {"files/turn-in-read/io_uring", NULL, TL_MSEC},
    {"files/turn-in-read/epoll", NULL, TL_MSEC},
    {"files/turn-in-close/io_uring", NULL, TL_MSEC},
    {"files/turn-in-close/epoll", NULL, TL_MSEC},
    {0},
};

const scenario files_scenario = {
    .name = "files",
    .summary = "reads, durable writes, opens, and the longest turn",
    .plan = plan,
    .targets = targets,
};
