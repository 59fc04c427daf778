/* Signals. The payload of one's subscriber is its options. */
#include <thinloop/process.h>

#include "core/sub/handling.h"
#include "core/sub/sub.h"

static void take_signal(tl_ctx *ctx, void *self, const tl_event *ready)
{
    const tl_signal_opts *opts = self;
    tl_signal_event event = {.sub = ready->sub};
    if (SYSTEM(ctx, signal_take, ready->fd, &event))
        return; /* another reader had it first */
    TIMED(ctx, TL_CALLBACK_EVENT, event.sub, opts->on_signal,
          opts->on_signal(ctx, opts->arg, &event));
}

static void drop_signal(tl_ctx *ctx, void *self)
{
    const tl_signal_opts *opts = self;
    tl__call_drop(ctx, opts->on_drop, opts->arg, box_sub(box_of_payload(self)));
}

int tl_signal_add(tl_ctx *ctx, const tl_signal_opts *opts, tl_sub *sub)
{
    tl_signal_opts read;
    int error = check_open(ctx);
    if (error || (error = tl_opts_read(&read, sizeof read, opts)))
        return error;
    if (!read.on_signal || read.flags)
        return -EINVAL;
    int fd = SYSTEM(ctx, signal_open, read.signo);
    if (fd < 0)
        return fd;
    tl_sub_opts reader = tl_sub_make(fd, TL_READ, take_signal);
    reader.size = sizeof read;
    reader.on_drop = drop_signal;
    return tl__add_reader(ctx, reader, &read, sub);
}
