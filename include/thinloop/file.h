/* Operations on open files and block devices.
 *
 * A paused subscriber holds the file, and the rules in <thinloop/op.h> apply. To open a file, see
 * <thinloop/fs.h>.
 *
 * File operations run concurrently and end in any order. With io_uring they run in the kernel, and
 * with other backends on the loop's worker threads. Buffers are never copied, so O_DIRECT works. If
 * you run under RLIMIT_FSIZE, ignore SIGXFSZ, because io_uring may raise it as write(2) does.
 *
 * A call fails with -EINVAL if its offset is negative or its `count` exceeds IOV_MAX. A read or
 * write ends with -ESPIPE if the fd has no file position, as with a pipe, a socket or a terminal.
 * Any operation ends with -EAGAIN if no thread can be started for it. */
#ifndef THINLOOP_FILE_H
#define THINLOOP_FILE_H

#include <sys/uio.h>

#include <thinloop/op.h>

TL_BEGIN_DECLS_

struct statx;

/* Submits a read of a file at an offset.
 *
 * As with pread(2), the result has fewer than `size` bytes if the file ends first. */
int tl_pread(tl_ctx *ctx, tl_sub sub, tl_op *op, void *data, size_t size, int64_t offset);

/* Submits a read of a file at an offset into several buffers.
 *
 * As with preadv(2), the result has fewer bytes than requested if the file ends first. Fails with
 * -EINVAL if `count` exceeds IOV_MAX. */
int tl_preadv(tl_ctx *ctx, tl_sub sub, tl_op *op, const struct iovec *iov, size_t count,
              int64_t offset);

/* Submits a read of a file that need not belong to any subscriber.
 *
 * Like tl_pread, but it reads `file`, and the subscriber does not need an fd. Use it for bytes that
 * must be transformed on their way to a socket. The read runs on one of the workers that serve
 * tl_sendfile. `file` must stay open until the callback. */
int tl_pread_fd(tl_ctx *ctx, tl_sub sub, tl_op *op, int file, void *data, size_t size,
                int64_t offset);

/* Submits a write to a file at an offset.
 *
 * The operation continues after short writes until every byte is written. If it fails, the result's
 * `bytes` says how many were written.
 *
 * With TL_OP_DSYNC, or on a file that has O_SYNC or O_DSYNC, it is a durable write, and shares
 * failures as described for tl_pwrite_sync. */
int tl_pwrite(tl_ctx *ctx, tl_sub sub, tl_op *op, const void *data, size_t size, int64_t offset);

/* Submits a write of several buffers to a file at an offset.
 *
 * Like tl_pwrite, but it gathers the bytes from `iov`. Fails with -EINVAL if `count` exceeds
 * IOV_MAX. */
int tl_pwritev(tl_ctx *ctx, tl_sub sub, tl_op *op, const struct iovec *iov, size_t count,
               int64_t offset);

/* Submits a write to a file, followed by fdatasync(2).
 *
 * The operation writes every byte before it syncs. Success means that the bytes are durable.
 *
 * Linux reports a failed write-back to only one sync, regardless of whose bytes were lost. The loop
 * therefore runs a subscriber's syncs one at a time and shares failures: a failure becomes the
 * result of all the subscriber's syncs that are in flight, and of all its durable writes that have
 * begun. Later operations run normally, and their success says nothing about earlier writes.
 *
 * These guarantees hold only if nothing else syncs the same open file, for example through a
 * duplicate of the fd. */
int tl_pwrite_sync(tl_ctx *ctx, tl_sub sub, tl_op *op, const void *data, size_t size,
                   int64_t offset);

/* Submits a write of several buffers to a file, followed by fdatasync(2).
 *
 * Like tl_pwrite_sync, but it gathers the bytes from `iov`. Fails with -EINVAL if `count` exceeds
 * IOV_MAX. */
int tl_pwritev_sync(tl_ctx *ctx, tl_sub sub, tl_op *op, const struct iovec *iov, size_t count,
                    int64_t offset);

/* Submits an fsync(2) of the subscriber's file.
 *
 * The sync covers the writes whose callbacks have already run. A subscriber's syncs run one at a
 * time and share failures, as described for tl_pwrite_sync, and one system call may serve several
 * of them. A failed sync is never retried. */
int tl_fsync(tl_ctx *ctx, tl_sub sub, tl_op *op);

/* Submits an fdatasync(2) of the subscriber's file.
 *
 * Apart from the system call, it behaves like tl_fsync: it covers the writes whose callbacks have
 * already run, shares failures, and is never retried. */
int tl_fdatasync(tl_ctx *ctx, tl_sub sub, tl_op *op);

/* Submits a fallocate(2) of the subscriber's file. */
int tl_fallocate(tl_ctx *ctx, tl_sub sub, tl_op *op, int mode, int64_t offset, int64_t size);

/* Submits an ftruncate(2) of the subscriber's file. */
int tl_ftruncate(tl_ctx *ctx, tl_sub sub, tl_op *op, int64_t size);

/* Submits a sync_file_range(2) of the subscriber's file.
 *
 * It makes nothing durable. If `flags` asks it to wait, Linux may report a failed write-back to
 * this call instead of to a sync, so it then shares failures as described for tl_pwrite_sync. */
int tl_sync_file_range(tl_ctx *ctx, tl_sub sub, tl_op *op, int64_t offset, int64_t size,
                       unsigned flags);

/* Submits a posix_fadvise(3) for the subscriber's file. */
int tl_fadvise(tl_ctx *ctx, tl_sub sub, tl_op *op, int64_t offset, int64_t size, int advice);

/* Submits a statx(2) of the subscriber's file.
 *
 * Like tl_stat, it asks for STATX_BASIC_STATS and STATX_BTIME. */
int tl_fstat(tl_ctx *ctx, tl_sub sub, tl_op *op, struct statx *out);

/* Submits a flock(2) of the subscriber's file.
 *
 * If another open file holds the lock and `operation` has LOCK_NB, the operation ends with -EAGAIN.
 * Without LOCK_NB, the loop retries at intervals that grow to 32 ms, so the wait occupies no thread
 * and can be cancelled. */
int tl_flock(tl_ctx *ctx, tl_sub sub, tl_op *op, int operation);

/* Deletes a subscriber, and closes its fd once its operations finish.
 *
 * Like tl_delete, but the subscriber's operations run to completion, and the close does not block
 * the loop. The result is that of close(2). The callback comes after the callbacks of the other
 * operations and before on_drop. By then the fd is closed, and any lock from tl_flock has been
 * released, even if the fd has a duplicate.
 *
 * If the close is cancelled, passes its deadline or cannot get a thread, it becomes a tl_delete:
 * the other operations are cancelled, and the loop closes the fd itself after on_drop.
 *
 * Errors:
 *
 *     -EBADF    The subscriber does not own an fd.
 *     -EBUSY    The subscriber has an operation from <thinloop/socket.h> in flight, or a custom
 *               operation that is multishot or in a lane. */
int tl_close(tl_ctx *ctx, tl_sub sub, tl_op *op);

/* The alignment that O_DIRECT requires of a file's reads and writes. A misaligned read or write
 * ends with -EINVAL. */
typedef struct {
    uint32_t memory; /* each buffer's address must be a multiple of this */
    uint32_t offset; /* the file offset and each buffer's size must be multiples of this */
} tl_alignment;

/* Gets the alignment that O_DIRECT requires for a file.
 *
 * This is not an operation: it fills in `out` before it returns, whether or not `fd` has O_DIRECT.
 * If the kernel does not report the alignment, as before Linux 6.1, both values are the page size.
 *
 * Fails with -EOPNOTSUPP if the kernel reports that the file does not support direct I/O. */
int tl_direct_alignment(tl_ctx *ctx, int fd, tl_alignment *out);

/* Registers the region of memory that your file buffers come from.
 *
 * A loop can have one region, of up to 1 GiB. io_uring pins the region once, instead of pinning the
 * buffer of each plain read or write inside it. If io_uring cannot pin the region, as when
 * RLIMIT_MEMLOCK is too low, the region works without that saving. Other backends need no pinning.
 *
 * The region must stay mapped and keep its pages until the loop is freed, and the library cannot
 * check that it does. Do not unmap or remap any of it, discard it with madvise (MADV_DONTNEED,
 * MADV_FREE or MADV_REMOVE), or truncate or punch a hole in a file that backs it. Do not pass it to
 * free(3), which may unmap or discard it. If the pages are replaced, io_uring continues to read and
 * write the old pages with no error, while other backends use the new ones.
 *
 * Errors:
 *
 *     -EINVAL    `data` is NULL, or `size` is 0 or exceeds 1 GiB.
 *     -EINVAL    Part of the region is not mapped, is not writable, or is a shared mapping of a
 *                file other than shared memory. Every backend checks this by reading /proc.
 *                Without /proc, only io_uring refuses such a region.
 *     -EEXIST    The loop already has a region. */
int tl_register_region(tl_ctx *ctx, void *data, size_t size);

TL_END_DECLS_

#endif
