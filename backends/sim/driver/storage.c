/* From a request on a file or a path to the disk's call. */
#include <fcntl.h>
#include <sys/file.h>

#include "backends/sim/disk/disk.h"
#include "backends/sim/driver/driver.h"
#include "core/base/kernel_files.h"

#define PLAIN_READS (TL_KIND(TL_REQ_PREAD) | TL_KIND(TL_REQ_PREAD2) | TL_KIND(TL_REQ_PREAD_FD))
#define VECTORED_READS (TL_KIND(TL_REQ_PREADV) | TL_KIND(TL_REQ_PREADV2))
#define PLAIN_WRITES (TL_KIND(TL_REQ_PWRITE) | TL_KIND(TL_REQ_PWRITE2))
#define VECTORED_WRITES (TL_KIND(TL_REQ_PWRITEV) | TL_KIND(TL_REQ_PWRITEV2))
#define WRITES (PLAIN_WRITES | VECTORED_WRITES)
#define TRANSFERS (PLAIN_READS | VECTORED_READS | WRITES)

static bool is_among(const tl_request *request, uint64_t kinds)
{
    return TL_KIND(request->kind) & kinds;
}

static int find_open_file(tl_sim_host *host, const tl_request *request, struct open_file **out)
{
    return tl__sim_fd_find(
        host, request->kind == TL_REQ_PREAD_FD ? request->flags : request->watch->fd, out);
}

/* Whether a page is in the cache is up to the seed. Like ext4, it takes no buffered write so. */
static bool would_wait(tl_sim_host *host, const struct open_file *file, const tl_request *request)
{
    if (request->kind == TL_REQ_PREAD_FD || !(request->flags & RW_NOWAIT))
        return false;
    return (is_among(request, WRITES) && !(file->flags & O_DIRECT)) ||
           (!host->sim->faults.is_calm && one_in(&host->dice, 4));
}

static int64_t transfer(struct file *file, const tl_request *request)
{
    const struct iovec whole = {request->data, request->size};
    bool is_vectored = is_among(request, VECTORED_READS | VECTORED_WRITES);
    return (is_among(request, WRITES) ? tl__sim_write : tl__sim_read)(
        file, is_vectored ? request->iov : &whole, is_vectored ? request->size : 1,
        request->offset);
}

/* sync_file_range makes nothing durable, and fadvise changes nothing that can be seen. */
static int64_t on_file(struct file *file, const tl_request *request)
{
    int64_t size = (int64_t)request->size;
    switch (request->kind) {
    case TL_REQ_FSYNC:
    case TL_REQ_FDATASYNC:
        return tl__sim_sync(file);
    case TL_REQ_FALLOCATE:
        return tl__sim_allocate(file, request->flags, request->offset, size);
    case TL_REQ_FTRUNCATE:
        return tl__sim_truncate(file, request->offset);
    case TL_REQ_SYNC_FILE_RANGE:
        return request->offset < 0 || size < 0 ? -EINVAL : 0;
    case TL_REQ_FADVISE:
        return size < 0 || request->flags < 0 || request->flags > POSIX_FADV_NOREUSE ? -EINVAL : 0;
    case TL_REQ_FLOCK:
        return tl__sim_lock(file, request->flags);
    case TL_REQ_READDIR:
        return tl__sim_list(file, request->offset, request->data, request->size);
    default:
        return transfer(file, request);
    }
}

static int on_socket(tl_sim_host *host, const tl_request *request)
{
    switch (request->kind) {
    case TL_REQ_FSYNC:
    case TL_REQ_FDATASYNC:
    case TL_REQ_FTRUNCATE:
        return -EINVAL;
    case TL_REQ_FALLOCATE:
        return -ENODEV;
    case TL_REQ_FADVISE:
        return 0;
    case TL_REQ_FLOCK:
        return tl__sim_unsupported(host, "tl_flock of a socket");
    case TL_REQ_READDIR:
        return -ENOTDIR;
    default:
        return -ESPIPE;
    }
}

static int64_t on_fd(tl_sim_host *host, const tl_request *request)
{
    struct open_file *open = NULL;
    int error = find_open_file(host, request, &open);
    if (error)
        return error;
    struct file *file = tl__sim_file_of(open);
    if (request->kind == TL_REQ_CLOSE) {
        if (file && request->flags)
            (void)tl__sim_lock(file, LOCK_UN);
        return tl__sim_fd_close(host, request->watch->fd);
    }
    if (!file)
        return on_socket(host, request);
    if (is_among(request, TRANSFERS) && would_wait(host, open, request))
        return -EAGAIN;
    return on_file(file, request);
}

static int on_path(tl_sim_host *host, const tl_request *request)
{
    const tl_paths *args = tl_request_paths(request);
    tl__sim_step(host->sim, host, STEP_PATH, request->kind, hash_of_text(args->path));
    switch (request->kind) {
    case TL_REQ_OPEN:
        return tl__sim_open_path(host, args);
    case TL_REQ_STAT:
        return tl__sim_statx(host, args, request->data);
    case TL_REQ_RENAME:
        return tl__sim_rename(host, args);
    case TL_REQ_LINK:
        return tl__sim_link(host, args);
    case TL_REQ_UNLINK:
        return tl__sim_unlink(host, args);
    default:
        return tl__sim_mkdir(host, args);
    }
}

int64_t tl__sim_storage_step(tl_sim_host *host, const tl_request *request)
{
    const uint64_t on_paths = TL_KIND(TL_REQ_OPEN) | TL_KIND(TL_REQ_STAT) | TL_KIND(TL_REQ_RENAME) |
                              TL_KIND(TL_REQ_LINK) | TL_KIND(TL_REQ_UNLINK) | TL_KIND(TL_REQ_MKDIR);
    if (request->kind > TL_REQ_PREAD_FD) /* from a libthinloop that is newer than this */
        return tl__sim_unsupported(host, "a request of kind %d", request->kind);
    return is_among(request, on_paths) ? on_path(host, request) : on_fd(host, request);
}

bool tl__sim_storage_needs_sync(tl_sim_host *host, const tl_request *request)
{
    struct open_file *file = NULL;
    return is_among(request, WRITES) && !find_open_file(host, request, &file) &&
           (request->flags & RW_DSYNC || file->flags & O_DSYNC);
}

int tl__sim_storage_sync(tl_sim_host *host, const tl_request *request, size_t written)
{
    struct open_file *open = NULL;
    int error = find_open_file(host, request, &open);
    struct file *file = error ? NULL : tl__sim_file_of(open);
    return file ? tl__sim_sync_written(file, request->offset, written) : -EBADF;
}
