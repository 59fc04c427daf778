/* The types and rules that every part of the API shares.
 *
 * Unless a declaration says otherwise:
 *  - Errors are negative errno values. A failed call takes nothing and calls nothing.
 *  - A call that takes a tl_ctx or a tl_loop must come from the thread that made the loop. From
 *    any other it gets -EPERM, and a look-up finds nothing.
 *  - A call that starts something gets -ESHUTDOWN once tl_loop_free has begun, and -ENOMEM if it
 *    needs memory that the loop's allocator refuses.
 *  - The id of something that has died gets -ENOENT. The zero id names nothing.
 *  - An options struct, tl_X_opts, comes from its maker: tl_X_make, or tl_X_defaults if that needs
 *    no argument. One without its struct_size, or with an unknown flag, gets -EINVAL; one that sets
 *    a field newer than the library gets -E2BIG.
 *  - A struct that a callback is given, such as tl_event or tl_result, may gain fields.
 *  - Times are int64_t nanoseconds on the monotonic clock.
 *  - Callbacks must return: no longjmp or C++ exception may pass through the loop. */
#ifndef THINLOOP_BASE_H
#define THINLOOP_BASE_H

#if !defined(__linux__) || !defined(__LP64__)
#error "thinloop needs 64-bit Linux"
#endif

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Spellings that differ between C and C++, for these headers' own use. */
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

/* Units of time, as in 5 * TL_MSEC. */
#define TL_USEC INT64_C(1000)
#define TL_MSEC INT64_C(1000000)
#define TL_SEC INT64_C(1000000000)

/* Never, wherever a timeout, a delay or a deadline is asked for. */
#define TL_FOREVER INT64_C(-1)

/* The owner's handle on a loop: the only one that can run or free it. */
typedef struct tl_loop tl_loop;

/* The narrow handle on a loop: all that a callback gets. */
typedef struct tl_ctx tl_ctx;

/* The id of a subscriber. It is safe to keep and use after the subscriber has gone. */
typedef struct {
    uint64_t bits;
} tl_sub;

/* The zero id, for what has no owner. */
static inline tl_sub tl_no_sub(void)
{
    tl_sub none = TL_ZERO_;
    return none;
}

/* The final callback of a subscriber, timer or hook: release what `self` holds. */
typedef void tl_drop_fn(tl_ctx *ctx, void *self);

/* For backends and layers with options of their own: copies a struct that begins with its size into
 * `out`, which has `size` bytes, zeroing the fields that it is too old to have. -EINVAL and -E2BIG
 * as above. Any thread. */
int tl_opts_read(void *out, size_t size, const void *opts);

TL_END_DECLS_

#endif
