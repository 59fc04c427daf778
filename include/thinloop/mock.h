/* The mock: a backend that a test plays the kernel for, under the real core. Give tl_mock_backend()
 * as tl_loop_opts.backend. The installed library has it; in Bazel, link //:mock beside thinloop.
 *
 * It never looks at an fd, so any small number will do; but the core does close an owned one. It
 * has every mode, and refuses TL_EMBEDDED. What a test injects or completes reaches the core when
 * the loop next waits, so none of these calls runs a callback, and a callback may make any of them.
 *
 * A wait with nothing to report moves the clock to its deadline. If it has no deadline it blocks
 * until another thread wakes the loop, or fails with -EDEADLK if the loop has no remote or worker.
 *
 * On a loop with another backend, calls get -EOPNOTSUPP and look-ups find nothing. */
#ifndef THINLOOP_MOCK_H
#define THINLOOP_MOCK_H

#include <thinloop/extension.h>
#include <thinloop/fs.h>

TL_BEGIN_DECLS_

/* The backend, called "mock". tl_backend_find does not know it. Any thread. */
const tl_backend *tl_mock_backend(void);

/* Readiness. */

/* Queues one event, whatever the interest, for the core to mask. A subscriber gets one a turn, in
 * the order injected, so a duplicate comes a turn later. As on io_uring an event can be late: it is
 * reported even if the subscriber is deleted first, and a deleted subscriber takes new ones until
 * the loop next waits. -ENOENT: after that, or it has no fd. -EINVAL: `ready` is not conditions. */
int tl_mock_inject(tl_ctx *ctx, tl_sub sub, uint32_t ready);

/* What the core asks of a backend. */
typedef enum {
    TL_MOCK_ADD,
    TL_MOCK_MODIFY,
    TL_MOCK_DELETE,
    TL_MOCK_WAIT, /* can be failed, but is not recorded */
} tl_mock_action;

/* Makes the next such action fail with `error`, a negative errno; 0 withdraws it. A modify that
 * pauses is passed over, since it cannot fail. -EINVAL: TL_MOCK_DELETE, which cannot either. */
int tl_mock_fail(tl_ctx *ctx, tl_mock_action action, int error);

/* An add, modify or delete that reached the mock. */
typedef struct {
    tl_mock_action action;
    int error; /* from tl_mock_fail, or 0 */
    tl_sub sub;
    int fd;
    uint32_t interest;    /* asked for; 0 for a pause or a delete */
    uint64_t reserved[4]; /* zero */
} tl_mock_record;

/* How many of the latest records are kept. */
#define TL_MOCK_RECORD_LIMIT 256u

/* How many records have been made, and the one at `index`, counting from the loop's first.
 * -ENOENT: it has yet to be made, or is no longer kept. */
size_t tl_mock_record_count(tl_ctx *ctx);
int tl_mock_record_at(tl_ctx *ctx, size_t index, tl_mock_record *record);

/* Time. The clock starts at TL_SEC and stands still between waits, and during a spin. */

/* Moves the clock on. -EINVAL: backwards, or to the end of time. */
int tl_mock_advance(tl_ctx *ctx, int64_t delay_ns);

/* How many times the core has read the clock. */
uint64_t tl_mock_clock_reads(tl_ctx *ctx);

/* Operations. Each is one or more requests, described in <thinloop/backend.h>, which the mock gets
 * when the loop next waits and holds until the test completes them. A cancel completes one with
 * -ECANCELED. A request that is not held, or NULL, gets -ENOENT. */

/* The oldest held request of that kind on `fd`, or NULL. tl_write begins as TL_REQ_SEND. */
const tl_request *tl_mock_find(tl_ctx *ctx, int fd, tl_request_kind kind);

/* Iterates over the held requests, oldest first, from NULL and back to NULL. `after` must still be
 * held, or the iteration ends. */
const tl_request *tl_mock_next(tl_ctx *ctx, const tl_request *after);

/* Completes a request as its system call would: with a count, 0, a new fd or a negative errno.
 * To have the call really made, give it the result of tl_request_run. -EINVAL: a count that it has
 * no room for; a stream has room for none. */
int tl_mock_complete(tl_ctx *ctx, const tl_request *request, int64_t result);

/* Gives a read or receive as many of `size` bytes as fit, completes it with that count, and returns
 * the count. A stream goes on instead, unless its pool runs out: then the core submits it again
 * when a buffer is free. A TL_REQ_STAT takes a struct statx, and is completed with 0. -EINVAL:
 * another kind of request, or no bytes. */
int64_t tl_mock_feed(tl_ctx *ctx, const tl_request *request, const void *data, size_t size);

/* Completes a TL_REQ_READDIR from a directory that has these entries, with as many as fit of those
 * that it has not been given yet. -EINVAL: another kind of request, or a name above 255 bytes. */
int tl_mock_list(tl_ctx *ctx, const tl_request *request, const tl_dir_entry *entries, size_t count);

/* Takes up to `size` bytes from a write or send, completes it with that count, and returns the
 * count. For TL_REQ_SENDFILE it reads them from the real file. -EINVAL: another kind of request, or
 * no room. */
int64_t tl_mock_drain(tl_ctx *ctx, const tl_request *request, void *data, size_t size);

/* Keeps a request held through a cancel, like a disk write that has begun. It gives way to the
 * cancel only in a wait that has no deadline and nothing else to report, as tl_loop_free's has. */
int tl_mock_resist_cancel(tl_ctx *ctx, const tl_request *request);

TL_END_DECLS_

#endif
