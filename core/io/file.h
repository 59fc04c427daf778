/* What the operations on one file have to do with one another. */
#ifndef THINLOOP_CORE_IO_FILE_H
#define THINLOOP_CORE_IO_FILE_H

#include "core/io/op.h"

static inline struct file *file_of(const struct op *op)
{
    assert(op->lane == LANE_FILE);
    return &lane_head(op_box(op), LANE_FILE)->file.shared;
}

static inline struct op *op_of_file_link(struct link *link)
{
    return container_of(link, struct op, file.link);
}

static inline bool is_sync(const struct op *op)
{
    return has_traits(&op->request, KIND_SYNCS);
}

static inline bool is_pread(const struct op *op)
{
    return (kind_of(&op->request)->traits & (KIND_POSITIONED | KIND_WRITES)) == KIND_POSITIONED;
}

static inline bool is_pwrite(const struct op *op)
{
    return has_traits(&op->request, KIND_POSITIONED | KIND_WRITES);
}

/* examine.c */

/* Whether nothing can be found out about the loop's fds, as on the mock. */
static inline bool is_simulated(const tl_ctx *ctx)
{
    return ctx->plays_kernel &&
           ctx->system.fd_has_position == tl_system_defaults()->fd_has_position;
}

static inline enum file_nature nature_of(const struct box *box)
{
    return box->flags & BOX_FILE_NATURE;
}

/* Before each step: 0, or the error that it is to end with instead. */
int tl__file_check(tl_ctx *ctx, struct op *op);

/* Whether the file has O_DIRECT, which unlike the rest can change at any time. */
bool tl__file_is_direct(tl_ctx *ctx, const struct box *box);

/* admission.c */

/* Takes on an operation that has joined the lane. */
void tl__file_enqueue(tl_ctx *ctx, struct file *file, struct op *op);

/* Lets it start ahead of those that are queued. */
void tl__file_admit(tl_ctx *ctx, struct file *file, struct op *op);

/* Gives its place, if it has one, to the next. */
void tl__file_release(tl_ctx *ctx, struct op *op);

/* sync.c */

/* Whether its step is no sync, and yet can be the one that is told of a failed write-back. */
static inline bool syncs_itself(const struct op *op)
{
    return op->flags & OP_SYNCS_ITSELF ||
           (is_pwrite(op) && nature_of(op_box(op)) == FILE_SYNCS_WRITES);
}

/* Whether its success says that bytes are durable, or it can be told that some are not. */
static inline bool shares_failures(const struct op *op)
{
    return is_sync(op) || op->flags & OP_THEN_SYNC || syncs_itself(op);
}

/* Whether an operation that is taking steps is on its file's `exposed`. */
static inline bool is_exposed(const struct op *op)
{
    return op->lane == LANE_FILE && list_linked(&op->file.link);
}

/* Has a sync of the kind in its request made for it, by itself or by another. */
void tl__sync_request(tl_ctx *ctx, struct file *file, struct op *op);

/* A step of one that shares failures has been handed over. */
void tl__sync_note_start(struct op *op);

/* An exposed operation's write or sync has ended with `error`, or 0. Returns its final error or 0,
 * or OP_WAITS. */
int tl__sync_conclude(tl_ctx *ctx, struct op *op, int error);

#endif
