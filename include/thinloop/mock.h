/* A mock backend, with which a test plays the part of the kernel.
 *
 * To use it, set tl_loop_opts.backend to tl_mock_backend(). The rest of the loop is real. The
 * installed library contains the mock. With Bazel, link //:mock as well as thinloop.
 *
 * The mock never examines an fd, so any small number will do, but the loop really closes an fd that
 * it owns. The mock supports every subscriber mode, and refuses TL_EMBEDDED. Whatever a test
 * injects or completes reaches the loop when the loop next waits. So no function here runs a
 * callback, and a callback may call any of them.
 *
 * The clock starts at TL_SEC, and stands still between waits and during a spin. A wait that has
 * nothing to report moves the clock to its deadline. If such a wait has no deadline, it blocks
 * until another thread wakes the loop, or fails with -EDEADLK if the loop has no remote and no
 * worker.
 *
 * An operation consists of one or more requests, which <thinloop/backend.h> describes. The mock
 * receives a request when the loop next waits, and holds it until the test completes it. Cancelling
 * the operation completes its request with -ECANCELED.
 *
 * On a loop that has another backend, the functions that can return an error fail with -EOPNOTSUPP,
 * and the others return NULL or 0. */
#ifndef THINLOOP_MOCK_H
#define THINLOOP_MOCK_H

#include <thinloop/extension.h>
#include <thinloop/fs.h>

TL_BEGIN_DECLS_

/* Returns the mock backend, for use as tl_loop_opts.backend. Its name is "mock", but
 * tl_backend_find does not find it. This function may be called from any thread. */
const tl_backend *tl_mock_backend(void);

/* Readiness. */

/* Queues a readiness event for a subscriber on a mock loop. The mock reports the event whatever the
 * subscriber's interest is, and the loop then masks it as usual. A subscriber gets one event in
 * each turn, in the order of injection, so a duplicate arrives a turn later.
 *
 * An event can be late, as on io_uring. The mock reports it to the loop even if the subscriber is
 * deleted first, and accepts new events for a deleted subscriber until the loop next waits.
 *
 * Errors:
 *
 *     -ENOENT   The subscriber has no fd, or it has been deleted and the loop has waited since.
 *     -EINVAL   `ready` is 0, or has a bit that is not a readiness condition.
 */
int tl_mock_inject(tl_ctx *ctx, tl_sub sub, uint32_t ready);

/* The actions that a loop asks its backend to perform. */
typedef enum {
    TL_MOCK_ADD,
    TL_MOCK_MODIFY,
    TL_MOCK_DELETE,
    TL_MOCK_WAIT, /* can be made to fail, but is not recorded */
} tl_mock_action;

/* Makes the mock's next add, modify or wait fail. `error` is a negative errno, or 0 to withdraw a
 * failure that has not happened yet. A modify that pauses a subscriber cannot fail, so it leaves
 * the failure for the next modify. A delete cannot fail either, so this function fails with -EINVAL
 * if `action` is TL_MOCK_DELETE. It also fails with -EINVAL if `error` is positive. */
int tl_mock_fail(tl_ctx *ctx, tl_mock_action action, int error);

/* The record of an add, a modify or a delete that reached the mock. */
typedef struct {
    tl_mock_action action;
    int error; /* the error that tl_mock_fail caused, or 0 */
    tl_sub sub;
    int fd;
    uint32_t interest;    /* the requested interest; 0 for a pause or a delete */
    uint64_t reserved[4]; /* always zero */
} tl_mock_record;

/* The number of records that the mock keeps. It discards the oldest first. */
#define TL_MOCK_RECORD_LIMIT 256u

/* Returns how many adds, modifies and deletes the mock has recorded. The count includes the records
 * that the mock has since discarded. Read a record with tl_mock_record_at. */
size_t tl_mock_record_count(tl_ctx *ctx);

/* Copies the mock's record of one add, modify or delete. The loop's first record has the index 0.
 * Fails with -ENOENT if the record has not been made yet, or is not among the latest
 * TL_MOCK_RECORD_LIMIT. */
int tl_mock_record_at(tl_ctx *ctx, size_t index, tl_mock_record *record);

/* Time. */

/* Moves the clock of a mock loop forward. Fails with -EINVAL if `delay_ns` is negative, or would
 * take the clock to the largest possible time or beyond it. */
int tl_mock_advance(tl_ctx *ctx, int64_t delay_ns);

/* Returns how many times the loop has read the mock's clock. */
uint64_t tl_mock_clock_reads(tl_ctx *ctx);

/* Operations. */

/* Finds the oldest request of a given kind that the mock holds for an fd. Returns NULL if there is
 * no such request. A tl_write begins as a TL_REQ_SEND. */
const tl_request *tl_mock_find(tl_ctx *ctx, int fd, tl_request_kind kind);

/* Iterates over the requests that the mock holds, oldest first. Returns the request that follows
 * `after`, or the first request if `after` is NULL. Returns NULL after the last request, and also
 * if the mock does not hold `after` any more. */
const tl_request *tl_mock_next(tl_ctx *ctx, const tl_request *after);

/* Completes a request that the mock holds, with a given result. `result` is what the request's
 * system call would return: a byte count, 0, a new fd or a negative errno. To make the real system
 * call, pass the result of tl_request_run.
 *
 * Fails with -ENOENT if `request` is NULL or the mock does not hold it. Fails with -EINVAL if the
 * count exceeds the size of the request's buffers, except for a receive with MSG_TRUNC. A stream
 * has no buffer of its own, so it accepts no positive count. */
int tl_mock_complete(tl_ctx *ctx, const tl_request *request, int64_t result);

/* Supplies input to a read or a receive that the mock holds. It copies as many of the `size` bytes
 * as fit, completes the request with that count, and returns the count.
 *
 * A stream stays held instead, unless its buffer pool runs out. In that case the loop submits the
 * stream again when a buffer is free. For a TL_REQ_STAT, pass a struct statx; the request is
 * completed with 0.
 *
 * Errors:
 *
 *     -ENOENT   `request` is NULL, or the mock does not hold it.
 *     -EINVAL   The request is of a kind that takes no input, `data` is NULL, or `size` is 0.
 */
int64_t tl_mock_feed(tl_ctx *ctx, const tl_request *request, const void *data, size_t size);

/* Completes a TL_REQ_READDIR that the mock holds, from a list of entries. Pass the whole directory
 * each time. The request skips the entries that earlier reads have returned, and takes as many of
 * the rest as fit.
 *
 * Errors:
 *
 *     -ENOENT   `request` is NULL, or the mock does not hold it.
 *     -EINVAL   The request is of another kind, or a name is longer than 255 bytes.
 */
int tl_mock_list(tl_ctx *ctx, const tl_request *request, const tl_dir_entry *entries, size_t count);

/* Takes output from a write or a send that the mock holds. It copies up to `size` bytes to `data`,
 * completes the request with that count, and returns the count. For a TL_REQ_SENDFILE it reads the
 * bytes from the real file.
 *
 * Errors:
 *
 *     -ENOENT   `request` is NULL, or the mock does not hold it.
 *     -EINVAL   The request is of a kind that has no output, `data` is NULL, or `size` is 0.
 */
int64_t tl_mock_drain(tl_ctx *ctx, const tl_request *request, void *data, size_t size);

/* Makes the mock keep holding a request even if it is cancelled. This imitates a disk write that
 * has already begun. The cancel takes effect only in a wait that has no deadline and nothing else
 * to report, such as the wait in tl_loop_free. Fails with -ENOENT if `request` is NULL or the mock
 * does not hold it. */
int tl_mock_resist_cancel(tl_ctx *ctx, const tl_request *request);

TL_END_DECLS_

#endif
