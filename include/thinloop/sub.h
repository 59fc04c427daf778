/* Subscribers: an fd, an interest, a handler and a payload, in one allocation. */
#ifndef THINLOOP_SUB_H
#define THINLOOP_SUB_H

#include <thinloop/base.h>

TL_BEGIN_DECLS_

/* Conditions to take an interest in, with poll(2)'s values. An interest with none is paused: it
 * gets no events at all. */
#define TL_READ 0x1u
#define TL_PRIORITY 0x2u
#define TL_WRITE 0x4u
#define TL_READ_CLOSED 0x2000u /* the peer has shut down its writing half */

/* Conditions that are reported without being asked for, and cannot be asked for. */
#define TL_ERROR 0x8u
#define TL_HANGUP 0x10u

/* Modes of an interest. Without one it is level-triggered. */
#define TL_EDGE 0x100u    /* report changes only, and the state after each add or modify */
#define TL_ONESHOT 0x200u /* report once, then nothing until tl_modify */
/* Wake only some of the loops that watch this file, if the backend can. It cannot be modified, or
 * combined with TL_ONESHOT, TL_PRIORITY or TL_READ_CLOSED. */
#define TL_EXCLUSIVE 0x400u

/* Subscriber flag: close the fd after on_drop. Without it the fd is borrowed. */
#define TL_OWN_FD 0x1u
/* Subscriber flag: the fd is known to be a connected socket, as one that was just accepted is. That
 * may spare tl_add the system call that checks it. */
#define TL_CONNECTED_FD 0x2u
/* Subscriber flag: the fd is a datagram socket, whose handler learns of errors by reading. While
 * its interest is TL_READ | TL_EDGE, any event may come as TL_READ, which can spare a system call.
 * And even if the socket is connected, its port is free as soon as a killed process has been
 * reaped. */
#define TL_DATAGRAM_READER 0x4u

/* The strictest payload alignment, and the largest payload. */
#define TL_ALIGN_LIMIT 4096u
#define TL_PAYLOAD_LIMIT 0x7fffffffu

/* What a handler is told. Readiness is a hint: the read or write may still say EAGAIN. */
typedef struct {
    tl_sub sub;
    int fd;
    uint32_t ready;    /* never empty, and masked by the interest at the moment of the call */
    uint32_t interest; /* as last given to tl_add or tl_modify */
} tl_event;

/* A handler, called at most once a turn. `self` is the payload; `event` lasts for the call. */
typedef void tl_event_fn(tl_ctx *ctx, void *self, const tl_event *event);

/* How to add a subscriber. */
typedef struct {
    size_t struct_size;
    tl_event_fn *on_event; /* may be NULL for one that stays paused */
    tl_drop_fn *on_drop;   /* optional */
    size_t size;           /* of the payload; may be 0 */
    size_t align;          /* of the payload: a power of two, or 0 for malloc's */
    int fd;                /* while paused, any open fd or -1 */
    uint32_t interest;
    uint64_t flags; /* subscriber flags */
} tl_sub_opts;

/* Options for a subscriber with no payload that borrows `fd`. */
static inline tl_sub_opts tl_sub_make(int fd, uint32_t interest, tl_event_fn *on_event)
{
    tl_sub_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    opts.fd = fd;
    opts.interest = interest;
    opts.on_event = on_event;
    return opts;
}

/* Adds a subscriber, and gives its id and its zeroed payload, which never moves. Either output
 * may be NULL. Added by a handler, it fires in a later turn at the earliest.
 *
 * -EBADF: not an open fd. -EPERM: an fd that has no readiness, such as a regular file's.
 * -EEXIST: a live subscriber has the fd, or a dying one owns it or has operations on it.
 * -EOPNOTSUPP: a mode that the backend lacks. -EINVAL: a bad interest, size or alignment. */
int tl_add(tl_ctx *ctx, const tl_sub_opts *opts, tl_sub *sub, void **self);

/* Replaces the interest, with effect on the rest of this turn too, and re-arms an edge or one-shot
 * subscriber. Errors as for tl_add; after one the interest is unchanged. */
int tl_modify(tl_ctx *ctx, tl_sub sub, uint32_t interest);

/* Deletes a subscriber: its id dies, it gets no more events, and its timers, hooks, tasks and
 * operations are cancelled. Never allocates, and never fails for a live id.
 *
 * on_drop runs before this returns, unless a callback of the subscriber's is running (then as that
 * returns), another on_drop is (then after it), or it has operations (then after their final
 * callbacks; a borrowed fd must stay open that long). */
int tl_delete(tl_ctx *ctx, tl_sub sub);

/* Asks for a call of the handler in the next turn as if the kernel had reported `ready`, merged
 * with whatever it does report: for input that is buffered above the fd, as in a TLS library. */
int tl_call_again(tl_ctx *ctx, tl_sub sub, uint32_t ready);

/* The payload, or NULL once the subscriber is deleted. */
void *tl_get(tl_ctx *ctx, tl_sub sub);

/* The same, but NULL too unless its handler is `on_event`: a check of the payload's type. */
void *tl_get_as(tl_ctx *ctx, tl_sub sub, tl_event_fn *on_event);

/* The live subscriber that has `fd`, or the zero id. */
tl_sub tl_find(tl_ctx *ctx, int fd);

/* Iterates over the live subscribers in no particular order, from the zero id and back to it.
 * `after` may have been deleted since; subscribers added meanwhile may or may not be seen. It
 * includes those of channels, signals and the TCP layer, so pick yours out with tl_get_as. */
tl_sub tl_next(tl_ctx *ctx, tl_sub after);

/* A subscriber's fd, and its interest. */
int tl_get_fd(tl_ctx *ctx, tl_sub sub, int *fd);
int tl_get_interest(tl_ctx *ctx, tl_sub sub, uint32_t *interest);

/* Gives a paused subscriber another fd, or -1 for none, so that its id can outlive a socket. With
 * TL_OWN_FD the old one is closed, unless it is the same number, and the new one owned. -EBUSY: it
 * is not paused, or has operations in flight. Other errors as for tl_add. */
int tl_set_fd(tl_ctx *ctx, tl_sub sub, int fd);

/* Turns an owned fd into a borrowed one, so that deleting the subscriber leaves it open. */
int tl_disown_fd(tl_ctx *ctx, tl_sub sub);

/* Which of TL_EDGE, TL_ONESHOT and TL_EXCLUSIVE the loop's backend has. Any thread. */
uint32_t tl_modes(const tl_ctx *ctx);

/* Room for the name of any interest or readiness. */
typedef struct {
    char text[96];
} tl_bits_text;

/* Writes `bits` as "READ|HANGUP", or "NONE", and returns the text. Any thread. */
const char *tl_bits_name(uint32_t bits, tl_bits_text *out);

TL_END_DECLS_

#endif
