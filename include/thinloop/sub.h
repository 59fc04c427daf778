/* Adds, modifies and deletes subscribers, which watch fds for readiness.
 *
 * A subscriber has an fd, an interest, a handler and a payload, all in one allocation. The interest
 * is the set of conditions to watch the fd for, and the handler is called when any of them holds.
 * The payload is memory for your own state, which the loop passes to the handler. */
#ifndef THINLOOP_SUB_H
#define THINLOOP_SUB_H

#include <thinloop/base.h>

TL_BEGIN_DECLS_

/* The conditions that an interest can ask for. They have the same values as in poll(2). A
 * subscriber whose interest has no condition is paused, and receives no events at all. */
#define TL_READ 0x1u
#define TL_PRIORITY 0x2u
#define TL_WRITE 0x4u
#define TL_READ_CLOSED 0x2000u /* the peer has shut down its writing half */

/* These conditions are reported without being asked for. An interest must not include them. */
#define TL_ERROR 0x8u
#define TL_HANGUP 0x10u

/* Interest mode: the subscriber is edge-triggered. Only changes are reported, except that the
 * current state is reported after each tl_add or tl_modify. An interest that has no mode is
 * level-triggered. */
#define TL_EDGE 0x100u

/* Interest mode: one event is reported, and then no more until the next tl_modify. */
#define TL_ONESHOT 0x200u

/* Interest mode: if several loops watch the same file, an event wakes only some of them, where the
 * backend can do that. An exclusive interest cannot be modified, and cannot be combined with
 * TL_ONESHOT, TL_PRIORITY or TL_READ_CLOSED. */
#define TL_EXCLUSIVE 0x400u

/* Subscriber flag: the subscriber owns the fd, and the loop closes the fd after `on_drop`. Without
 * this flag the fd is borrowed, and closing it is up to you. */
#define TL_OWN_FD 0x1u

/* Subscriber flag: you know that the fd is a connected socket, for example because it has just been
 * accepted. tl_add may then skip the system call that checks the fd. */
#define TL_CONNECTED_FD 0x2u

/* Subscriber flag: the fd is a datagram socket, and the handler detects errors by reading from it.
 * While the interest is TL_READ | TL_EDGE, any event may be reported as TL_READ, which can save a
 * system call. The flag also ensures that, if the process is killed, the socket's port is free as
 * soon as the process has been reaped, even if the socket is connected. */
#define TL_DATAGRAM_READER 0x4u

/* The strictest alignment that a payload may have, in bytes. */
#define TL_ALIGN_LIMIT 4096u

/* The largest size that a payload may have, in bytes. */
#define TL_PAYLOAD_LIMIT 0x7fffffffu

/* The event that is passed to a handler. Readiness is only a hint: a read or a write may still fail
 * with EAGAIN. */
typedef struct {
    tl_sub sub;
    int fd;
    /* The conditions that are ready; there is always at least one. They are masked by the interest
     * as it is at the moment of the call, except that TL_ERROR and TL_HANGUP always pass. */
    uint32_t ready;
    uint32_t interest; /* as last given to tl_add or tl_modify */
} tl_event;

/* A subscriber's handler, which is called at most once per turn. `self` is the payload. `event` is
 * valid only during the call. */
typedef void tl_event_fn(tl_ctx *ctx, void *self, const tl_event *event);

/* The options for tl_add. */
typedef struct {
    size_t struct_size;
    tl_event_fn *on_event; /* the handler; may be NULL if the subscriber stays paused */
    tl_drop_fn *on_drop;   /* optional: the final callback, which receives the payload */
    size_t size;           /* the payload's size; may be 0 */
    size_t align;          /* the payload's alignment, a power of two; default: malloc's */
    int fd;                /* may be any open fd, or -1, while the subscriber is paused */
    uint32_t interest;     /* conditions and modes, ORed together */
    uint64_t flags;        /* subscriber flags, such as TL_OWN_FD */
} tl_sub_opts;

/* Returns options for a subscriber that borrows `fd` and has no payload. */
static inline tl_sub_opts tl_sub_make(int fd, uint32_t interest, tl_event_fn *on_event)
{
    tl_sub_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    opts.fd = fd;
    opts.interest = interest;
    opts.on_event = on_event;
    return opts;
}

/* Adds a subscriber to a loop.
 *
 * The subscriber's id is stored in `sub`, and the address of its payload in `self`. Either output
 * may be NULL. The payload starts out zeroed and never moves. If a handler adds a subscriber, the
 * new subscriber receives no event before the next turn.
 *
 * Errors:
 *
 *     -EBADF       The fd is not open.
 *     -EPERM       The interest has a condition, but the fd cannot report
 *                  readiness. A regular file is an example.
 *     -EEXIST      A live subscriber has the fd, or a deleted subscriber
 *                  still owns it or has operations in flight on it.
 *     -EOPNOTSUPP  The backend lacks a mode that the interest asks for.
 *     -EINVAL      The interest, the size or the alignment is invalid. */
int tl_add(tl_ctx *ctx, const tl_sub_opts *opts, tl_sub *sub, void **self);

/* Replaces a subscriber's interest.
 *
 * The new interest also applies to the rest of the current turn. The call re-arms a subscriber that
 * is edge-triggered or one-shot.
 *
 * It can fail with the errors of tl_add. It also fails with -EINVAL if the old or the new interest
 * has TL_EXCLUSIVE, or if the new interest has a mode while operations are in flight. After a
 * failure the interest is unchanged. */
int tl_modify(tl_ctx *ctx, tl_sub sub, uint32_t interest);

/* Deletes a subscriber.
 *
 * Its id becomes invalid at once, it receives no more events, and its timers, hooks, tasks and
 * operations are cancelled. The call never fails for a live id. It allocates no memory, unless it
 * comes across completions of a custom multishot operation, which the loop has to store.
 *
 * The subscriber's `on_drop` runs before this call returns, except in three cases:
 *
 * - If one of the subscriber's own callbacks is running, `on_drop` runs when that callback returns.
 * - If another `on_drop` is running, this subscriber's runs after it.
 * - If the subscriber has operations in flight, `on_drop` runs after their final callbacks. A
 *   borrowed fd must stay open until then. */
int tl_delete(tl_ctx *ctx, tl_sub sub);

/* Asks for a subscriber's handler to be called in the next turn.
 *
 * The loop behaves as if the kernel had reported the conditions in `ready`, and merges them with
 * any that the kernel does report. Use it when input is waiting in a buffer where the kernel cannot
 * see it, such as a TLS library's.
 *
 * Fails with -EINVAL if `ready` is 0 or has a bit that is not a condition. */
int tl_call_again(tl_ctx *ctx, tl_sub sub, uint32_t ready);

/* Returns a subscriber's payload.
 *
 * Returns NULL if the subscriber has been deleted. */
void *tl_get(tl_ctx *ctx, tl_sub sub);

/* Returns a subscriber's payload if the subscriber has a given handler.
 *
 * Like tl_get, but it also returns NULL if the handler is not `on_event`. Comparing the handler
 * serves as a check of the payload's type. */
void *tl_get_as(tl_ctx *ctx, tl_sub sub, tl_event_fn *on_event);

/* Finds the subscriber that has a given fd.
 *
 * Returns the zero id if no live subscriber has `fd`. */
tl_sub tl_find(tl_ctx *ctx, int fd);

/* Iterates over a loop's live subscribers.
 *
 * Returns the subscriber that follows `after`, in no particular order. Pass the zero id to get the
 * first subscriber. After the last, the call returns the zero id. `after` may have been deleted
 * since it was returned. A subscriber that is added during the iteration may or may not be seen.
 *
 * The iteration includes the subscribers of channels, signals and the TCP layer, so use tl_get_as
 * to pick out your own. */
tl_sub tl_next(tl_ctx *ctx, tl_sub after);

/* Gets a subscriber's fd.
 *
 * It stores the fd in `fd`, or -1 if the subscriber has none. */
int tl_get_fd(tl_ctx *ctx, tl_sub sub, int *fd);

/* Gets a subscriber's interest.
 *
 * It stores in `interest` the value that was last given to tl_add or tl_modify. */
int tl_get_interest(tl_ctx *ctx, tl_sub sub, uint32_t *interest);

/* Gives a paused subscriber a different fd.
 *
 * This lets a subscriber's id outlive a socket. `fd` may be -1 for no fd. If the subscriber has
 * TL_OWN_FD, it owns the new fd, and the old fd is closed unless the two have the same number.
 *
 * Fails with -EBUSY if the subscriber is not paused or has operations in flight. It can also fail
 * with the errors of tl_add. */
int tl_set_fd(tl_ctx *ctx, tl_sub sub, int fd);

/* Turns a subscriber's owned fd into a borrowed fd.
 *
 * Deleting the subscriber then leaves the fd open. */
int tl_disown_fd(tl_ctx *ctx, tl_sub sub);

/* Returns the interest modes that a loop's backend supports.
 *
 * The result is a combination of TL_EDGE, TL_ONESHOT and TL_EXCLUSIVE. It may be called from any
 * thread. */
uint32_t tl_modes(const tl_ctx *ctx);

/* A buffer that is large enough for any text that tl_bits_name writes. */
typedef struct {
    char text[96];
} tl_bits_text;

/* Formats an interest or a set of ready conditions as text.
 *
 * It writes text such as "READ|HANGUP" into `out`, or "NONE" if `bits` is 0, and returns a pointer
 * to that text. It may be called from any thread. */
const char *tl_bits_name(uint32_t bits, tl_bits_text *out);

TL_END_DECLS_

#endif
