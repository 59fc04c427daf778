/* Operations on files and block devices, held by a paused subscriber. <thinloop/op.h> has the
 * rules.
 *
 * They run side by side and end in any order: on io_uring in the kernel, elsewhere on the loop's
 * workers. Buffers are never copied, so O_DIRECT works. A negative offset gets -EINVAL, as does a
 * `count` above IOV_MAX. Under RLIMIT_FSIZE ignore SIGXFSZ, which io_uring may raise as write(2)
 * does.
 *
 * A read or write of an fd that has no position, such as a pipe, a socket or a terminal, ends with
 * -ESPIPE. Any operation ends with -EAGAIN if no thread can be started for it. <thinloop/fs.h>
 * opens files. */
#ifndef THINLOOP_FILE_H
#define THINLOOP_FILE_H

#include <sys/uio.h>

#include <thinloop/op.h>

TL_BEGIN_DECLS_

struct statx;

/* Read as pread(2) and preadv(2) do: fewer bytes than asked at the end of the file. */
int tl_pread(tl_ctx *ctx, tl_sub sub, tl_op *op, void *data, size_t size, int64_t offset);
int tl_preadv(tl_ctx *ctx, tl_sub sub, tl_op *op, const struct iovec *iov, size_t count,
              int64_t offset);

/* tl_pread of a file that need not be any subscriber's, for bytes that must be changed on their way
 * to a socket. One of tl_sendfile's workers makes the call. `file` must stay open until the
 * callback, and the subscriber needs no fd. */
int tl_pread_fd(tl_ctx *ctx, tl_sub sub, tl_op *op, int file, void *data, size_t size,
                int64_t offset);

/* Write every byte, through short writes, or fail and say how many were written. With TL_OP_DSYNC,
 * or on a file with O_SYNC or O_DSYNC, they are durable writes, and share failures as
 * tl_pwrite_sync does. */
int tl_pwrite(tl_ctx *ctx, tl_sub sub, tl_op *op, const void *data, size_t size, int64_t offset);
int tl_pwritev(tl_ctx *ctx, tl_sub sub, tl_op *op, const struct iovec *iov, size_t count,
               int64_t offset);

/* Write every byte and then have fdatasync called. Success means that the bytes are durable.
 *
 * Linux reports a failed write-back to one sync only, whoever's bytes were lost. So a subscriber's
 * syncs take turns, and a failure is the result of all its syncs that are in flight and of all its
 * durable writes that have begun. Later ones run normally, and say nothing of earlier writes. That
 * holds only if nothing else syncs the same open file, as through a duplicate of the fd. */
int tl_pwrite_sync(tl_ctx *ctx, tl_sub sub, tl_op *op, const void *data, size_t size,
                   int64_t offset);
int tl_pwritev_sync(tl_ctx *ctx, tl_sub sub, tl_op *op, const struct iovec *iov, size_t count,
                    int64_t offset);

/* fsync(2) and fdatasync(2), covering the writes whose callbacks have run. They take turns and
 * share failures as tl_pwrite_sync does, and one call may serve several. Never retried. */
int tl_fsync(tl_ctx *ctx, tl_sub sub, tl_op *op);
int tl_fdatasync(tl_ctx *ctx, tl_sub sub, tl_op *op);

/* fallocate(2). */
int tl_fallocate(tl_ctx *ctx, tl_sub sub, tl_op *op, int mode, int64_t offset, int64_t size);

/* ftruncate(2). */
int tl_ftruncate(tl_ctx *ctx, tl_sub sub, tl_op *op, int64_t size);

/* sync_file_range(2), which makes nothing durable. With a flag that waits it can be the one that is
 * told of a failed write-back, so it then shares failures as tl_pwrite_sync does. */
int tl_sync_file_range(tl_ctx *ctx, tl_sub sub, tl_op *op, int64_t offset, int64_t size,
                       unsigned flags);

/* posix_fadvise(3). */
int tl_fadvise(tl_ctx *ctx, tl_sub sub, tl_op *op, int64_t offset, int64_t size, int advice);

/* tl_stat of the subscriber's own file. */
int tl_fstat(tl_ctx *ctx, tl_sub sub, tl_op *op, struct statx *out);

/* flock(2). With LOCK_NB, a lock that another open file holds is -EAGAIN. Without it the loop tries
 * again at intervals that grow to 32 ms, so the wait holds no thread and can be cancelled. */
int tl_flock(tl_ctx *ctx, tl_sub sub, tl_op *op, int operation);

/* Deletes a subscriber as tl_delete does, but lets its operations finish, and then closes its fd
 * without making the loop wait. The result is that of close(2). It comes after those operations'
 * callbacks and before on_drop, and by then the fd is closed. A lock from tl_flock has been given
 * up too, even if there is a duplicate of the fd.
 *
 * A close that is cancelled, passes its deadline or gets no thread becomes a tl_delete: the other
 * operations are cancelled, and the loop closes the fd itself after on_drop.
 *
 * -EBADF: the subscriber does not own an fd. -EBUSY: it has an operation of <thinloop/socket.h>, or
 * a custom one that is multishot or in a lane. */
int tl_close(tl_ctx *ctx, tl_sub sub, tl_op *op);

/* What O_DIRECT asks of a file's reads and writes, which otherwise end with -EINVAL. */
typedef struct {
    uint32_t memory; /* each buffer's address is a multiple of this */
    uint32_t offset; /* and the offset, and each buffer's size, of this */
} tl_alignment;

/* Gives that at once, whether or not `fd` has O_DIRECT. Where the kernel does not say, as before
 * Linux 6.1, both are the size of a page. -EOPNOTSUPP: it says that the file has no direct I/O. */
int tl_direct_alignment(tl_ctx *ctx, int fd, tl_alignment *out);

/* Names one region of up to 1 GiB, mapped until the loop is freed, that file buffers come from.
 * io_uring pins it once, instead of for each plain read or write inside it. If it cannot, as when
 * RLIMIT_MEMLOCK is too low, the region works without that saving. Other backends need nothing.
 *
 * The region must keep its pages until the loop is freed, and the library cannot check that. Do not
 * unmap or remap any of it, discard it with madvise (MADV_DONTNEED, MADV_FREE or MADV_REMOVE), or
 * truncate or punch a hole in a file under it; nor give it to free(3), which may do those. io_uring
 * would go on reading and writing the old pages, with no error, and other backends the new.
 *
 * -EINVAL, on every backend: part of it is not mapped, is not writable, or is a shared mapping of a
 * file other than shared memory. The check reads /proc, and without that only io_uring refuses.
 * -EEXIST: the loop has a region. */
int tl_register_region(tl_ctx *ctx, void *data, size_t size);

TL_END_DECLS_

#endif
