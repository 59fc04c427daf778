/* Operations on files and block devices, held by a paused subscriber. <thinloop/op.h> has the
 * rules.
 *
 * They run side by side and end in any order: on io_uring in the kernel, elsewhere on the loop's
 * workers. Buffers are never copied, so O_DIRECT works. A negative offset gets -EINVAL, as does a
 * `count` above IOV_MAX. Under RLIMIT_FSIZE ignore SIGXFSZ, which io_uring may raise as write(2)
 * does. */
#ifndef THINLOOP_FILE_H
#define THINLOOP_FILE_H

#include <sys/uio.h>

#include <thinloop/op.h>

TL_BEGIN_DECLS_

/* Read as pread(2) and preadv(2) do: fewer bytes than asked at the end of the file. */
int tl_pread(tl_ctx *ctx, tl_sub sub, tl_op *op, void *data, size_t size, int64_t offset);
int tl_preadv(tl_ctx *ctx, tl_sub sub, tl_op *op, const struct iovec *iov, size_t count,
              int64_t offset);

/* Write every byte, through short writes, or fail. */
int tl_pwrite(tl_ctx *ctx, tl_sub sub, tl_op *op, const void *data, size_t size, int64_t offset);
int tl_pwritev(tl_ctx *ctx, tl_sub sub, tl_op *op, const struct iovec *iov, size_t count,
               int64_t offset);

/* Writes every byte and then calls fdatasync. It succeeds only if both did. A failed sync is never
 * retried, because the kernel may have dropped the pages and a second would report success. */
int tl_pwrite_sync(tl_ctx *ctx, tl_sub sub, tl_op *op, const void *data, size_t size,
                   int64_t offset);

/* fsync(2) and fdatasync(2), covering the writes whose callbacks have run. Never retried. */
int tl_fsync(tl_ctx *ctx, tl_sub sub, tl_op *op);
int tl_fdatasync(tl_ctx *ctx, tl_sub sub, tl_op *op);

/* fallocate(2). */
int tl_fallocate(tl_ctx *ctx, tl_sub sub, tl_op *op, int mode, int64_t offset, int64_t size);

/* Names one region of up to 1 GiB, mapped until the loop is freed, that file buffers come from.
 * io_uring pins it once, against RLIMIT_MEMLOCK (else -ENOMEM), and no longer for each plain read
 * or write inside it. Other backends need nothing. -EEXIST: the loop has a region. */
int tl_register_region(tl_ctx *ctx, void *data, size_t size);

TL_END_DECLS_

#endif
