/* Defines the types and rules that all of thinloop shares.
 *
 * thinloop is an event loop for Linux. A program makes a loop with tl_loop_new, adds work to it,
 * and runs it with tl_loop_run. The loop runs in turns. In each turn it waits for the kernel, and
 * then runs the callbacks for the fds that are ready, the operations that have completed, the
 * timers that are due and the tasks that are queued. A loop belongs to the thread that made it, and
 * its callbacks run on that thread. Other threads reach it through a tl_remote.
 *
 * A loop has two handles. The code that made the loop holds the tl_loop, which is the only handle
 * that can run or free it. Callbacks receive a tl_ctx, which does everything else, so a callback
 * cannot re-enter or free the loop by mistake. tl_loop_ctx returns the tl_ctx of a tl_loop.
 *
 * The basic thing that a loop holds is a subscriber: an fd, the conditions to watch it for, a
 * handler, and a block of memory for your own state, called the payload. Subscribers, timers, hooks
 * and connections are named by ids, not by pointers. An id is a small struct that is passed by
 * value. It is safe to keep and use an id after its object has gone, because the loop never gives
 * that id to another object.
 *
 * Whatever you hand over in a successful call comes back in exactly one final callback, even if the
 * work is cancelled or the loop is freed first. The final callback of a subscriber, a timer or a
 * hook is its `on_drop`. Release your resources there.
 *
 * These rules hold for every call, unless its own description says otherwise:
 *
 * - A call that returns an int returns 0 on success and a negative errno value on failure. If a
 *   call fails, you still own what you passed, and no callback runs.
 * - A call that takes a tl_ctx or a tl_loop must be made on the loop's thread. On any other thread
 *   it fails with -EPERM, and a query such as tl_find or tl_get finds nothing.
 * - A call that starts something fails with -ESHUTDOWN once tl_loop_free has begun. It fails with
 *   -ENOMEM if it needs memory that the loop's allocator refuses.
 * - A call fails with -ENOENT if it is given the id of an object that has gone. The zero id, which
 *   has all of its bits clear, never names an object.
 * - Get an options struct, tl_X_opts, from its maker function, and then set the fields that you
 *   need. The maker is tl_X_make, or tl_X_defaults if it needs no argument, and it sets
 *   `struct_size`. A call fails with -EINVAL if `struct_size` is not set or a flag is unknown, and
 *   with -E2BIG if the options set a field that is newer than the library.
 * - A struct that is passed to a callback, such as tl_event or tl_result, may gain fields in a
 *   later release.
 * - Times are int64_t nanoseconds on the monotonic clock.
 * - Callbacks must return. No longjmp or C++ exception may pass through the loop. */
#ifndef THINLOOP_BASE_H
#define THINLOOP_BASE_H

#if !defined(__linux__) || !defined(__LP64__)
#error "thinloop needs 64-bit Linux"
#endif

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* These macros hide the differences between C and C++. They are not part of the API. */
/* clang-format off */
#ifdef __cplusplus
#define TL_BEGIN_DECLS_ extern "C" {
#define TL_END_DECLS_ }
#define TL_ZERO_ {}
#else
#define TL_BEGIN_DECLS_
#define TL_END_DECLS_
#define TL_ZERO_ {0}
#endif
/* clang-format on */

TL_BEGIN_DECLS_

/* Units of time in nanoseconds. For example, 5 * TL_MSEC is five milliseconds. */
#define TL_USEC INT64_C(1000)
#define TL_MSEC INT64_C(1000000)
#define TL_SEC INT64_C(1000000000)

/* A timeout, delay or deadline that never expires. */
#define TL_FOREVER INT64_C(-1)

/* The handle that a loop's owner holds. It is the only handle that can run or free the loop. */
typedef struct tl_loop tl_loop;

/* The handle on a loop that callbacks receive. It cannot run or free the loop. */
typedef struct tl_ctx tl_ctx;

/* The id of a subscriber. It is safe to keep and use after the subscriber has gone. */
typedef struct {
    uint64_t bits;
} tl_sub;

/* Returns the zero id, which names no subscriber.
 *
 * Pass it as the owner of a timer, hook or task that has no owner. */
static inline tl_sub tl_no_sub(void)
{
    tl_sub none = TL_ZERO_;
    return none;
}

/* A final callback, which should release whatever `self` holds. For a subscriber from tl_add or
 * tl_open, `self` is the payload. For a channel, a signal, a child, a timer, a hook, a server or a
 * client, it is the `arg` in the options. For tl_set_user_data, it is the stored pointer. */
typedef void tl_drop_fn(tl_ctx *ctx, void *self);

/* Copies an options struct that may be from an older or newer release.
 *
 * It is for backends and layers that have options of their own. `opts` must begin with its own
 * size, as a size_t, and `out` has `size` bytes. Any fields that `opts` is too old to have are set
 * to zero in `out`. It may be called from any thread.
 *
 * Fails with -EINVAL if `opts` is NULL or its size is not set, and with -E2BIG if `opts` is longer
 * than `size` and any of the extra bytes is not zero. */
int tl_opts_read(void *out, size_t size, const void *opts);

TL_END_DECLS_

#endif
