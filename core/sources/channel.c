/* Channels. */
#include <thinloop/channel.h>

#include <thinloop/timer.h>

#include "core/sub/handling.h"
#include "core/sub/registry.h"
#include "core/sub/sub.h"

struct tie {
    void *owner;
    tl_try_retain_fn *try_retain; /* NULL if untied */
    tl_release_fn *release;
};

struct channel {
    tl_channel_opts opts;
    struct tie tie;
};

/* A socket that has hung up stays readable, for its end of input, so the bits cannot tell. */
static bool has_input(tl_ctx *ctx, const tl_event *event)
{
    if (!(event->interest & TL_READ))
        return false;
    int64_t bytes = SYSTEM(ctx, fd_unread, event->fd);
    if (bytes >= 0)
        return bytes > 0;
    return bytes != -EIO && event->ready & TL_READ; /* EIO: a terminal that has hung up */
}

/* Whether `bit` is ready and, after the callbacks so far, still of interest. */
static bool is_due(tl_ctx *ctx, const tl_event *event, uint32_t bit)
{
    struct box *box;
    return event->ready & bit && !find_box(ctx, event->sub, &box) && box_mask(box) & bit;
}

static void call(tl_ctx *ctx, const struct channel *channel, tl_channel_fn *fn, tl_sub sub)
{
    if (fn)
        TIMED(ctx, TL_CALLBACK_EVENT, sub, fn, fn(ctx, channel->opts.arg, (tl_channel){sub}));
}

static void call_in_order(tl_ctx *ctx, const struct channel *channel, const tl_event *event)
{
    const tl_channel_opts *opts = &channel->opts;
    if (is_due(ctx, event, TL_HANGUP) && !has_input(ctx, event))
        call(ctx, channel, opts->on_close, event->sub);
    if (is_due(ctx, event, TL_ERROR))
        call(ctx, channel, opts->on_error, event->sub);
    if (is_due(ctx, event, TL_READ) && opts->on_read)
        TIMED(ctx, TL_CALLBACK_EVENT, event->sub, opts->on_read,
              opts->on_read(ctx, opts->arg, (tl_channel){event->sub}, tl_now(ctx)));
    if (is_due(ctx, event, TL_WRITE))
        call(ctx, channel, opts->on_write, event->sub);
}

static void on_event(tl_ctx *ctx, void *self, const tl_event *event)
{
    const struct channel *channel = self;
    struct tie tie = channel->tie; /* a callback may tie it anew */
    if (tie.try_retain && !tie.try_retain(tie.owner)) {
        tl_modify(ctx, event->sub, 0);
        return;
    }
    /* What has no callback of its own is for a read or a write to find, or it would never end. */
    tl_event told = *event;
    if (told.ready &
        ((channel->opts.on_close ? 0 : TL_HANGUP) | (channel->opts.on_error ? 0 : TL_ERROR)))
        told.ready |= TL_READ | TL_WRITE;
    call_in_order(ctx, channel, &told);
    if (tie.try_retain)
        tie.release(tie.owner);
}

static void on_drop(tl_ctx *ctx, void *self)
{
    const struct channel *channel = self;
    tl__call_drop(ctx, channel->opts.on_drop, channel->opts.arg, box_sub(box_of_payload(self)));
}

int tl_channel_add(tl_ctx *ctx, const tl_channel_opts *opts, tl_channel *channel)
{
    struct channel payload = {0};
    int error = check_open(ctx);
    if (error || (error = tl_opts_read(&payload.opts, sizeof payload.opts, opts)))
        return error;
    tl_sub_opts sub = tl_sub_make(payload.opts.fd, 0, on_event);
    sub.size = sizeof payload;
    sub.flags = payload.opts.flags;
    sub.on_drop = on_drop;
    return tl__add_adapter(ctx, &sub, &payload, channel ? &channel->sub : NULL);
}

static int find_channel(const tl_ctx *ctx, tl_channel channel, struct box **box)
{
    int error = find_box(ctx, channel.sub, box);
    return error || (*box)->on_event == on_event ? error : -ENOENT;
}

static int set_interest(tl_ctx *ctx, tl_channel channel, uint32_t bits, bool enabled)
{
    struct box *box;
    int error = find_channel(ctx, channel, &box);
    if (error)
        return error;
    return tl_modify(ctx, channel.sub, (box->watch.interest & ~bits) | (enabled ? bits : 0));
}

int tl_channel_set_reading(tl_ctx *ctx, tl_channel channel, bool enabled)
{
    return set_interest(ctx, channel, TL_READ, enabled);
}

int tl_channel_set_writing(tl_ctx *ctx, tl_channel channel, bool enabled)
{
    return set_interest(ctx, channel, TL_WRITE, enabled);
}

int tl_channel_disable_all(tl_ctx *ctx, tl_channel channel)
{
    return set_interest(ctx, channel, TL_CONDITIONS, false);
}

static bool has_interest(const tl_ctx *ctx, tl_channel channel, uint32_t bit)
{
    struct box *box;
    return !find_channel(ctx, channel, &box) && box->watch.interest & bit;
}

bool tl_channel_is_reading(tl_ctx *ctx, tl_channel channel)
{
    return has_interest(ctx, channel, TL_READ);
}

bool tl_channel_is_writing(tl_ctx *ctx, tl_channel channel)
{
    return has_interest(ctx, channel, TL_WRITE);
}

int tl_channel_tie(tl_ctx *ctx, tl_channel channel, void *owner, tl_try_retain_fn *try_retain,
                   tl_release_fn *release)
{
    struct box *box;
    int error = find_channel(ctx, channel, &box);
    if (error)
        return error;
    if (!try_retain || !release)
        return -EINVAL;
    struct channel *payload = box_payload(box);
    payload->tie = (struct tie){owner, try_retain, release};
    return 0;
}
