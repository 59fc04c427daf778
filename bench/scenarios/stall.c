/* The longest turn of a loop that never sleeps, while one large file is read or closed. */
#include <stdlib.h>
#include <unistd.h>

#include <thinloop/thinloop.h>

#include "bench/scenarios/files.h"

enum {
    READ_BLOCKS = 65536,
    CLOSED_MIB = 512,
};

/* A subject's variant. */
enum {
    OFF_THE_LOOP,
    ON_THE_LOOP,
};

static void make_file(void)
{
    make_numbered_file(scaled(READ_BLOCKS));
}

static void on_done(tl_ctx *ctx, void *self, tl_op *op, const tl_result *result)
{
    (void)ctx, (void)self;
    *(tl_result *)op->arg = *result;
}

/* The first turn counts from `since`, so that it includes the call that began the work. */
static double longest_turn(tl_loop *loop, const tl_op *op, int64_t since)
{
    int64_t longest = 0;
    do {
        MUST(tl_loop_run_once(loop, 0));
        int64_t now = now_ns();
        longest = now - since > longest ? now - since : longest;
        since = now;
    } while (tl_op_in_flight(op));
    checked_code(((const tl_result *)op->arg)->error, "the operation");
    return (double)longest;
}

static void run_read(const subject *self)
{
    unpin();
    size_t count = scaled(READ_BLOCKS), size = count * sizeof(block);
    block *into = aligned_alloc(alignof(block), size);
    tl_loop *loop = open_loop(self, 0);
    tl_sub sub = hold(loop, numbered_file, 0);
    while (into) {
        tl_result result = {0};
        tl_op op = {.on_done = on_done, .arg = &result};
        into[count - 1].words[0] = -1;
        int64_t since = now_ns();
        if (self->variant == ON_THE_LOOP)
            result.bytes = (size_t)SYS(pread(numbered_file, into, size, 0));
        else
            MUST(tl_pread(tl_loop_ctx(loop), sub, &op, into, size, 0));
        double longest = longest_turn(loop, &op, since);
        if (result.bytes != size || into[count - 1].words[0] != (int64_t)(size - sizeof(block)))
            fail("the read gave the wrong bytes");
        ROUND_DONE(longest);
    }
    fail("out of memory");
}

static void run_close(const subject *self)
{
    static char mebibyte[1 << 20];
    unpin();
    tl_loop *loop = open_loop(self, 0);
    for (;;) {
        int fd = open_scratch_file();
        for (size_t i = 0; i < scaled(CLOSED_MIB); i++)
            fill_scratch_file(fd, mebibyte, sizeof mebibyte);
        SYS(fsync(fd));
        tl_sub sub = hold(loop, fd, TL_OWN_FD);
        tl_op op = {.on_done = on_done, .arg = &(tl_result){0}};
        int64_t since = now_ns();
        MUST(self->variant == ON_THE_LOOP ? tl_delete(tl_loop_ctx(loop), sub)
                                          : tl_close(tl_loop_ctx(loop), sub, &op));
        ROUND_DONE(longest_turn(loop, &op, since));
    }
}

static void add_subjects(experiment *to, const char *on_the_loop, subject_fn *run)
{
    add_subject(to, (subject){labelled("%s", on_the_loop), run, .variant = ON_THE_LOOP});
    add_backends(to, "", run, OFF_THE_LOOP);
}

void plan_stalls(void)
{
    static const figure reading = {NULL, "The longest turn during a cached read of 256 MiB"};
    static const figure closing = {NULL,
                                   "The longest turn while an unlinked 512 MiB file is closed"};
    experiment *e = add_experiment(&(experiment){
        .metrics = {{labelled("turn-in-read"), "ns", &reading}},
        .seconds = 25,
        .rounds = 3,
        .prepare = make_file,
        .clean_up = close_numbered_file,
    });
    add_subjects(e, "pread", run_read);
    e = add_experiment(&(experiment){
        .metrics = {{labelled("turn-in-close"), "ns", &closing}},
        .seconds = 45,
        .rounds = 1,
    });
    add_subjects(e, "tl_delete", run_close);
}
