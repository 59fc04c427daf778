#include "tools/examples/custom/splice.h"

#include <errno.h>
#include <liburing.h>

/* A splice that waited would keep a thread. After -EAGAIN the loop waits in its place. */
#define FLAGS (SPLICE_F_MOVE | SPLICE_F_NONBLOCK)

static int64_t move(int from, int to, unsigned size)
{
    ssize_t moved = splice(from, NULL, to, NULL, size, FLAGS);
    return moved < 0 ? -errno : moved;
}

static void prepare_in(struct io_uring_sqe *sqe, int fd, void *arg)
{
    const pipe_splice *self = arg;
    io_uring_prep_splice(sqe, fd, -1, self->pipe, -1, self->size, FLAGS);
}

static int64_t run_in(int fd, void *arg)
{
    const pipe_splice *self = arg;
    return move(fd, self->pipe, self->size);
}

static void prepare_out(struct io_uring_sqe *sqe, int fd, void *arg)
{
    const pipe_splice *self = arg;
    io_uring_prep_splice(sqe, self->pipe, -1, fd, -1, self->size, FLAGS);
}

static int64_t run_out(int fd, void *arg)
{
    const pipe_splice *self = arg;
    return move(self->pipe, fd, self->size);
}

/* These run on workers, which block every signal, because splice has no MSG_NOSIGNAL. */
static const tl_custom_kind inward = {
    .struct_size = sizeof inward,
    .name = "splice_in",
    .prepare = prepare_in,
    .run = run_in,
    .lane = TL_LANE_IN,
};
static const tl_custom_kind outward = {
    .struct_size = sizeof outward,
    .name = "splice_out",
    .prepare = prepare_out,
    .run = run_out,
    .lane = TL_LANE_OUT,
};

static int submit(tl_ctx *ctx, tl_sub sub, const tl_custom_kind *kind, pipe_splice *self, int pipe,
                  unsigned size)
{
    int error = size ? tl_custom(ctx, sub, &self->op, kind, self) : -EINVAL;
    if (!error) {
        /* No operation starts before the loop next waits. */
        self->pipe = pipe;
        self->size = size;
    }
    return error;
}

int splice_to_pipe(tl_ctx *ctx, tl_sub sub, pipe_splice *splice, int pipe, unsigned size)
{
    return submit(ctx, sub, &inward, splice, pipe, size);
}

int splice_from_pipe(tl_ctx *ctx, tl_sub sub, pipe_splice *splice, int pipe, unsigned size)
{
    return submit(ctx, sub, &outward, splice, pipe, size);
}
