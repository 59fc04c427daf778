/* The ends of child processes. */
#include <thinloop/process.h>

#include "core/sources/backoff.h"
#include "core/sub/handling.h"
#include "core/sub/registry.h"
#include "core/sub/sub.h"

struct child {
    tl_child_opts opts;
    uint16_t rounds; /* of backing off */
};

static void look_at_child(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    (void)tick;
    struct box *box = end_back_off(ctx, arg);
    struct child *child = box_payload(box);
    if (!SYSTEM(ctx, child_reap, box->watch.fd, NULL) &&
        !back_off(ctx, box, look_at_child, &child->rounds, NULL))
        return;
    if (tl_modify(ctx, box_sub(box), TL_READ))
        (void)back_off(ctx, box, look_at_child, &child->rounds, NULL);
}

/* The pidfd of a child that has exited is readable even while a tracer keeps the child from being
 * reaped. It is woken again when the tracer lets go. */
static void outlast_tracer(tl_ctx *ctx, struct child *child, const tl_event *ready)
{
    ctx->stats.events--; /* the user hears nothing of this one */
    struct box *box;
    if (ready->interest & TL_EDGE || !tl_modify(ctx, ready->sub, TL_READ | TL_EDGE) ||
        find_box(ctx, ready->sub, &box))
        return;
    if (!back_off(ctx, box, look_at_child, &child->rounds, NULL))
        (void)tl_modify(ctx, ready->sub, 0);
}

static void reap_child(tl_ctx *ctx, void *self, const tl_event *ready)
{
    struct child *child = self;
    tl_child_event event = {.sub = ready->sub, .pid = child->opts.pid, .exit_code = -1};
    int reaped = SYSTEM(ctx, child_reap, ready->fd, &event);
    if (!reaped) {
        outlast_tracer(ctx, child, ready);
        return;
    }
    event.error = reaped < 0 ? reaped : 0;
    TIMED(ctx, TL_CALLBACK_EVENT, event.sub, child->opts.on_exit,
          child->opts.on_exit(ctx, child->opts.arg, &event));
    tl_delete(ctx, ready->sub);
}

static void drop_child(tl_ctx *ctx, void *self)
{
    const struct child *child = self;
    tl__call_drop(ctx, child->opts.on_drop, child->opts.arg, box_sub(box_of_payload(self)));
}

int tl_child_add(tl_ctx *ctx, const tl_child_opts *opts, tl_sub *sub)
{
    struct child child = {0};
    int error = check_open(ctx);
    if (error || (error = tl_opts_read(&child.opts, sizeof child.opts, opts)))
        return error;
    if (!child.opts.on_exit || child.opts.flags || child.opts.pid <= 0)
        return -EINVAL;
    int fd = SYSTEM(ctx, child_open, child.opts.pid);
    if (fd < 0)
        return fd;
    if ((error = SYSTEM(ctx, child_reap, fd, NULL)) < 0) {
        (void)SYSTEM(ctx, fd_close, fd);
        return error;
    }
    tl_sub_opts reader = tl_sub_make(fd, TL_READ, reap_child);
    reader.size = sizeof child;
    reader.on_drop = drop_child;
    return tl__add_reader(ctx, reader, &child, sub);
}
