/* Provides channels: subscribers that have a callback for each condition. */
#ifndef THINLOOP_CHANNEL_H
#define THINLOOP_CHANNEL_H

#include <thinloop/sub.h>

TL_BEGIN_DECLS_

/* The id of a channel. A channel is a level-triggered subscriber, so you delete it with
 * tl_delete(ctx, channel.sub), and it can own timers, hooks and tasks. Its payload belongs to the
 * library. */
typedef struct {
    tl_sub sub;
} tl_channel;

/* A channel's close, error or write callback. */
typedef void tl_channel_fn(tl_ctx *ctx, void *arg, tl_channel channel);

/* A channel's read callback. `now` is the time of the current turn, as tl_now returns it. */
typedef void tl_channel_read_fn(tl_ctx *ctx, void *arg, tl_channel channel, int64_t now);

/* The options for tl_channel_add. Every callback is optional.
 *
 * For each event, the callbacks that apply run in this order: `on_close`, `on_error`, `on_read`,
 * `on_write`. Each runs only if the callbacks before it have left the channel live and still
 * interested in that condition. A hang-up with no `on_close`, or an error with no `on_error`, is
 * treated as if the fd were readable and writable. */
typedef struct {
    size_t struct_size;
    /* Called for a hang-up, if nothing is left to read or reading is disabled. */
    tl_channel_fn *on_close;
    tl_channel_fn *on_error;
    tl_channel_read_fn *on_read;
    tl_channel_fn *on_write;
    tl_drop_fn *on_drop; /* the final callback, which receives `arg` */
    void *arg;
    int fd;
    uint32_t flags; /* subscriber flags, such as TL_OWN_FD */
} tl_channel_opts;

/* Returns options for a channel that borrows `fd`. */
static inline tl_channel_opts tl_channel_make(int fd, void *arg)
{
    tl_channel_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    opts.fd = fd;
    opts.arg = arg;
    return opts;
}

/* Adds a channel, with reading and writing disabled.
 *
 * The channel's id is stored in `channel`, which may be NULL. The call can fail with the errors of
 * tl_add. */
int tl_channel_add(tl_ctx *ctx, const tl_channel_opts *opts, tl_channel *channel);

/* Enables or disables reading on a channel.
 *
 * It can fail with the errors of tl_modify. */
int tl_channel_set_reading(tl_ctx *ctx, tl_channel channel, bool enabled);

/* Enables or disables writing on a channel.
 *
 * It can fail with the errors of tl_modify. */
int tl_channel_set_writing(tl_ctx *ctx, tl_channel channel, bool enabled);

/* Disables both reading and writing on a channel.
 *
 * The channel then receives no events at all. The call can fail with the errors of tl_modify. */
int tl_channel_disable_all(tl_ctx *ctx, tl_channel channel);

/* Returns whether a channel is live and has reading enabled. */
bool tl_channel_is_reading(tl_ctx *ctx, tl_channel channel);

/* Returns whether a channel is live and has writing enabled. */
bool tl_channel_is_writing(tl_ctx *ctx, tl_channel channel);

/* Turns a weak reference to `owner` into a strong reference. Returns false if the owner no longer
 * exists. */
typedef bool tl_try_retain_fn(void *owner);

/* Releases the strong reference that a tl_try_retain_fn took. */
typedef void tl_release_fn(void *owner);

/* Ties a channel to an owner that must stay alive during its callbacks.
 *
 * For each event, the loop calls `try_retain` before the channel's callbacks and `release` after
 * them. If `try_retain` returns false, no callback runs, and the channel's reading and writing are
 * disabled so that the loop does not spin.
 *
 * Fails with -EINVAL if `try_retain` or `release` is NULL. */
int tl_channel_tie(tl_ctx *ctx, tl_channel channel, void *owner, tl_try_retain_fn *try_retain,
                   tl_release_fn *release);

TL_END_DECLS_

#endif
