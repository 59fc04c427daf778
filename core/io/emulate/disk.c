/* A call that glibc 2.28 or musl has no function for is made through syscall(2). */
#include "core/io/emulate/disk.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "core/io/op.h"

/* On files. */

int64_t tl__run_pread(const tl_request *request)
{
    return result_of(pread(request->watch->fd, request->data, request->size, request->offset));
}

int64_t tl__run_preadv(const tl_request *request)
{
    return result_of(preadv(request->watch->fd, request->iov, (int)request->size, request->offset));
}

int64_t tl__run_pwrite(const tl_request *request)
{
    return result_of(pwrite(request->watch->fd, request->data, request->size, request->offset));
}

int64_t tl__run_pwritev(const tl_request *request)
{
    return result_of(
        pwritev(request->watch->fd, request->iov, (int)request->size, request->offset));
}

int64_t tl__run_with_flags(const tl_request *request)
{
    const struct iovec whole = {request->data, request->size};
    bool vectored = has_traits(request, KIND_VECTORED);
    return result_of(syscall(has_traits(request, KIND_WRITES) ? SYS_pwritev2 : SYS_preadv2,
                             (long)request->watch->fd, vectored ? request->iov : &whole,
                             vectored ? request->size : 1, request->offset, 0L,
                             (long)request->flags));
}

int64_t tl__run_fsync(const tl_request *request)
{
    return result_of(fsync(request->watch->fd));
}

int64_t tl__run_fdatasync(const tl_request *request)
{
    return result_of(fdatasync(request->watch->fd));
}

int64_t tl__run_fallocate(const tl_request *request)
{
    return result_of(
        fallocate(request->watch->fd, request->flags, request->offset, (off_t)request->size));
}

int64_t tl__run_ftruncate(const tl_request *request)
{
    return result_of(ftruncate(request->watch->fd, request->offset));
}

int64_t tl__run_sync_file_range(const tl_request *request)
{
    return result_of(sync_file_range(request->watch->fd, request->offset, (off_t)request->size,
                                     (unsigned)request->flags));
}

int64_t tl__run_fadvise(const tl_request *request)
{
    return -posix_fadvise(request->watch->fd, request->offset, (off_t)request->size,
                          request->flags);
}

int64_t tl__run_flock(const tl_request *request)
{
    return result_of(flock(request->watch->fd, request->flags));
}

int64_t tl__run_readdir(const tl_request *request)
{
    int fd = request->watch->fd;
    if (lseek(fd, request->offset, SEEK_SET) < 0)
        return errno == ESPIPE ? -ENOTDIR : -errno;
    return result_of(syscall(SYS_getdents64, (long)fd, request->data, request->size));
}

int64_t tl__run_close(const tl_request *request)
{
    if (request->flags)
        (void)flock(request->watch->fd, LOCK_UN);
    return result_of(close(request->watch->fd));
}

/* On paths. */

const tl_paths *tl_request_paths(const tl_request *request)
{
    return &op_of_request(writable(request))->path.args;
}

/* O_NONBLOCK keeps it from waiting for a FIFO's other end, which may never come. A lease is always
 * given up in the end, so that is waited for. */
int64_t tl__run_open(const tl_request *request)
{
    const tl_paths *args = tl_request_paths(request);
    int fd = openat(args->dir, args->path, args->flags | O_NONBLOCK, args->mode);
    if (fd < 0 && errno == EAGAIN)
        return result_of(openat(args->dir, args->path, args->flags, args->mode));
    if (fd >= 0)
        (void)fcntl(fd, F_SETFL, args->flags);
    return result_of(fd);
}

int64_t tl__run_stat(const tl_request *request)
{
    const tl_paths *args = tl_request_paths(request);
    return result_of(syscall(SYS_statx, (long)args->dir, args->path, (long)args->flags,
                             (long)request->flags, request->data));
}

int64_t tl__run_rename(const tl_request *request)
{
    const tl_paths *args = tl_request_paths(request);
    return result_of(syscall(SYS_renameat2, (long)args->dir, args->path, (long)args->new_dir,
                             args->new_path, (long)args->flags));
}

int64_t tl__run_link(const tl_request *request)
{
    const tl_paths *args = tl_request_paths(request);
    return result_of(linkat(args->dir, args->path, args->new_dir, args->new_path, args->flags));
}

int64_t tl__run_unlink(const tl_request *request)
{
    const tl_paths *args = tl_request_paths(request);
    return result_of(unlinkat(args->dir, args->path, args->flags));
}

int64_t tl__run_mkdir(const tl_request *request)
{
    const tl_paths *args = tl_request_paths(request);
    return result_of(mkdirat(args->dir, args->path, args->mode));
}
