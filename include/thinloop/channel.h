/* Channels: subscribers with a callback for each condition. */
#ifndef THINLOOP_CHANNEL_H
#define THINLOOP_CHANNEL_H

#include <thinloop/sub.h>

TL_BEGIN_DECLS_

/* The id of a channel. It is a level-triggered subscriber: tl_delete(ctx, channel.sub) ends it,
 * and it can own timers, hooks and tasks. Its payload is the library's. */
typedef struct {
    tl_sub sub;
} tl_channel;

/* A channel's callbacks. `now` is the turn's time. */
typedef void tl_channel_fn(tl_ctx *ctx, void *arg, tl_channel channel);
typedef void tl_channel_read_fn(tl_ctx *ctx, void *arg, tl_channel channel, int64_t now);

/* How to add a channel. Every callback is optional. An event calls the first four in this order,
 * each only if the channel is by then still live and still wants it. A hang-up or an error that has
 * no callback counts as readable and writable. */
typedef struct {
    size_t struct_size;
    tl_channel_fn *on_close; /* a hang-up, with nothing left to read or with reading disabled */
    tl_channel_fn *on_error;
    tl_channel_read_fn *on_read;
    tl_channel_fn *on_write;
    tl_drop_fn *on_drop; /* gets `arg` */
    void *arg;
    int fd;
    uint32_t flags; /* subscriber flags */
} tl_channel_opts;

/* Options for a channel that borrows `fd`. */
static inline tl_channel_opts tl_channel_make(int fd, void *arg)
{
    tl_channel_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    opts.fd = fd;
    opts.arg = arg;
    return opts;
}

/* Adds a channel with reading and writing disabled. Errors as for tl_add. */
int tl_channel_add(tl_ctx *ctx, const tl_channel_opts *opts, tl_channel *channel);

/* Enables or disables reading or writing, or disables both. Errors as for tl_modify. */
int tl_channel_set_reading(tl_ctx *ctx, tl_channel channel, bool enabled);
int tl_channel_set_writing(tl_ctx *ctx, tl_channel channel, bool enabled);
int tl_channel_disable_all(tl_ctx *ctx, tl_channel channel);

/* Whether the channel is live and has reading, or writing, enabled. */
bool tl_channel_is_reading(tl_ctx *ctx, tl_channel channel);
bool tl_channel_is_writing(tl_ctx *ctx, tl_channel channel);

/* A weak reference's two halves: take a strong one if the owner still exists, and give it up. */
typedef bool tl_try_retain_fn(void *owner);
typedef void tl_release_fn(void *owner);

/* Ties a channel to an owner, which is then retained around each event's callbacks. If it has
 * gone nothing is called, and the channel is disabled so that the loop does not spin. */
int tl_channel_tie(tl_ctx *ctx, tl_channel channel, void *owner, tl_try_retain_fn *try_retain,
                   tl_release_fn *release);

TL_END_DECLS_

#endif
