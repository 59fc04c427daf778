/* tl_replace_file: a sequence of the public operations, so that each runs wherever it would alone.
 *
 * The sequence has a subscriber of its own, because it must clean up after its owner has gone. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include <thinloop/file.h>
#include <thinloop/fs.h>

#include "core/io/submit.h"
#include "core/sub/registry.h"

enum replace_step {
    OPEN_DIRECTORY, /* first, so that failing to cannot come after the rename */
    CREATE,
    WRITE,
    SYNC,
    CLOSE,
    RENAME,
    SYNC_DIRECTORY,
    /* After a failure. The space is given back by whichever comes last, and both are off the loop.
     */
    DISCARD,
    UNLINK,
};

/* That subscriber's payload. */
struct sequence_state {
    struct op *whole;
    tl_op op;
    enum replace_step step;
    int error; /* the first */
    tl_sub self, directory, file;
    int directory_fd;
    unsigned attempts;
    bool may_exist; /* the new file, under its temporary name */
    const char *name;
    char temporary[64];
    char parent[];
};

static int create(tl_ctx *ctx, struct sequence_state *state)
{
    /* A simulated run must not depend on the process that it is in. */
    (void)snprintf(state->temporary, sizeof state->temporary, TL_REPLACE_PREFIX "%d-%" PRIx64 "-%u",
                   ctx->plays_kernel ? 0 : ctx->pid, state->self.bits, state->attempts++);
    state->may_exist = true;
    return tl_open(ctx, state->self, &state->op, state->directory_fd, state->temporary,
                   O_WRONLY | O_CREAT | O_EXCL, state->whole->sequence.args.mode, NULL);
}

static int submit_step(tl_ctx *ctx, struct sequence_state *state)
{
    const struct op *whole = state->whole;
    tl_op *op = &state->op;
    int dir = state->directory_fd;
    switch (state->step) {
    case OPEN_DIRECTORY:
        return tl_open(ctx, state->self, op, whole->sequence.args.dir, state->parent,
                       O_RDONLY | O_DIRECTORY, 0, NULL);
    case CREATE:
        return create(ctx, state);
    case WRITE:
        return tl_pwrite(ctx, state->file, op, whole->request.data, whole->request.size, 0);
    case SYNC:
        return tl_fsync(ctx, state->file, op);
    case CLOSE:
    case DISCARD:
        return tl_close(ctx, state->file, op);
    case RENAME:
        return tl_rename(ctx, state->self, op, dir, state->temporary, dir, state->name, 0);
    case SYNC_DIRECTORY:
        return tl_fsync(ctx, state->directory, op);
    case UNLINK:
        return tl_unlink(ctx, state->self, op, dir, state->temporary, 0);
    }
    return -EINVAL;
}

static void finish(tl_ctx *ctx, struct sequence_state *state)
{
    (void)tl_delete(ctx, state->file);
    /* The loop is being freed, or has no thread to spare. */
    if (state->may_exist)
        (void)SYSTEM(ctx, path_unlink, state->directory_fd, state->temporary);
    op_stepped(ctx, state->whole, state->error);
    (void)tl_delete(ctx, state->directory);
    (void)tl_delete(ctx, state->self);
}

/* Once the rename has been made, the quickest way to a known state is forward. */
static bool choose_step(tl_ctx *ctx, struct sequence_state *state, enum replace_step next)
{
    if (!state->error && state->whole->stop && next <= RENAME)
        state->error = -ECANCELED;
    if (!state->error) {
        state->step = next;
        return next <= SYNC_DIRECTORY;
    }
    if (state->step == UNLINK || !state->may_exist)
        return false;
    state->step = tl_get(ctx, state->file) ? DISCARD : UNLINK;
    return true;
}

static void proceed(tl_ctx *ctx, struct sequence_state *state, enum replace_step next)
{
    if (!choose_step(ctx, state, next)) {
        finish(ctx, state);
    } else if (submit_step(ctx, state)) {
        assert(ctx->closing);
        state->error = state->error ? state->error : -ECANCELED;
        finish(ctx, state);
    }
}

static void on_step(tl_ctx *ctx, void *self, tl_op *op, const tl_result *result)
{
    (void)self;
    struct sequence_state *state = op->arg;
    enum replace_step step = state->step;
    if (step == CREATE && result->error == -EEXIST) {
        state->may_exist = false;
        proceed(ctx, state, CREATE);
        return;
    }
    if (!state->error)
        state->error = result->error;
    if (step == OPEN_DIRECTORY) {
        state->directory = hide_sub(ctx, result->sub);
        (void)tl_get_fd(ctx, result->sub, &state->directory_fd);
    } else if (step == CREATE) {
        state->file = hide_sub(ctx, result->sub);
    } else if (step == RENAME && !result->error) {
        state->may_exist = false;
        state->whole->bytes = state->whole->request.size;
    } else if (step == UNLINK) {
        state->may_exist = result->error && result->error != -ENOENT;
    }
    proceed(ctx, state, step + 1);
}

static void start(tl_ctx *ctx, struct op *whole)
{
    const char *path = whole->sequence.args.path, *slash = strrchr(path, '/');
    size_t parent_size = slash ? (size_t)(slash + 1 - path) : 0;
    tl_sub_opts opts = tl_sub_make(-1, 0, NULL);
    opts.size = sizeof(struct sequence_state) + parent_size + sizeof ".";
    tl_sub self;
    void *payload;
    int error = tl_add(ctx, &opts, &self, &payload);
    if (error) {
        op_stepped(ctx, whole, error);
        return;
    }
    struct sequence_state *state = whole->sequence.state = payload;
    state->whole = whole;
    state->self = hide_sub(ctx, self);
    state->name = path + parent_size;
    state->op = tl_op_make(on_step);
    state->op.arg = state;
    state->op.flags = whole->flags & OP_BACKGROUND ? TL_OP_BACKGROUND : 0;
    memcpy(state->parent, slash ? path : ".", slash ? parent_size : 1);
    proceed(ctx, state, OPEN_DIRECTORY);
}

/* A cancelled close would be left to the loop's thread. */
static void recall(tl_ctx *ctx, struct op *whole)
{
    struct sequence_state *state = whole->sequence.state;
    if (state->step <= RENAME && state->step != CLOSE)
        (void)tl_op_cancel(ctx, &state->op);
}

int tl_replace_file(tl_ctx *ctx, tl_sub sub, tl_op *op, int dir, const char *path, const void *data,
                    size_t size, mode_t mode)
{
    tl_request request = {.kind = REQ_REPLACE, .data = writable(data), .size = size};
    int error = path ? op_submit(ctx, sub, op, request, 0) : -EINVAL;
    if (!error)
        op_inside(op)->sequence = (struct sequence){
            .args = {.dir = dir, .path = path, .mode = mode}, .start = start, .recall = recall};
    return error;
}
