/* The SQE of each kind of request. A kind that has no row here is left to the core. */
#include "backends/io_uring/kernel.h"
#include "backends/io_uring/request.h"

static unsigned size_of(const tl_request *request)
{
    return request->size < MAX_TRANSFER ? (unsigned)request->size : MAX_TRANSFER;
}

static int receive_flags(const tl_request *request)
{
    return request->flags | (request->state & (RELAYED | WAS_WOKEN) ? MSG_DONTWAIT : 0);
}

static bool in_region(const tl_driver *driver, const tl_request *request)
{
    size_t offset = (uintptr_t)request->data - driver->region;
    return offset < driver->region_size && request->size <= driver->region_size - offset;
}

/* Never multishot, which accepts without bound whatever the loop is doing. */
static void prepare_accept(const tl_driver *driver, struct io_uring_sqe *sqe,
                           const tl_request *request)
{
    (void)driver;
    io_uring_prep_accept(sqe, request->watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    sqe->ioprio = ACCEPT_DONTWAIT;
}

static void prepare_recv(const tl_driver *driver, struct io_uring_sqe *sqe,
                         const tl_request *request)
{
    (void)driver;
    io_uring_prep_recv(sqe, request->watch->fd, request->data, size_of(request),
                       receive_flags(request));
}

static void prepare_read(const tl_driver *driver, struct io_uring_sqe *sqe,
                         const tl_request *request)
{
    if (unlikely(request->state & RELAYED))
        prepare_recv(driver, sqe, request);
    else
        io_uring_prep_read(sqe, request->watch->fd, request->data, size_of(request), UINT64_MAX);
}

static void prepare_recvmsg(const tl_driver *driver, struct io_uring_sqe *sqe,
                            const tl_request *request)
{
    (void)driver;
    io_uring_prep_recvmsg(sqe, request->watch->fd, request->message,
                          (unsigned)receive_flags(request));
}

/* Whether a multishot receive would keep to the stream's limit without being told of it. Deferred
 * work runs only after a cancel has been submitted; other rings refill buffers in the meantime. */
static bool is_bounded_by_pool(const tl_driver *driver, const tl_request *request)
{
    const tl_group *group = request->group;
    return driver->ring.flags & IORING_SETUP_DEFER_TASKRUN &&
           (size_t)(group->count - 1) * group->size < request->size;
}

static void prepare_multishot(const tl_driver *driver, struct io_uring_sqe *sqe,
                              const tl_request *request)
{
    io_uring_prep_recv(sqe, request->watch->fd, NULL, 0, 0);
    if (!request->size || is_bounded_by_pool(driver, request)) {
        sqe->ioprio = IORING_RECV_MULTISHOT;
    } else if (driver->limits_multishot) {
        sqe->ioprio = IORING_RECV_MULTISHOT;
        limit_multishot(sqe, size_of(request));
    }
}

static void prepare_stream(const tl_driver *driver, struct io_uring_sqe *sqe,
                           const tl_request *request)
{
    int fd = request->watch->fd;
    if (unlikely(request->state & RELAYED))
        io_uring_prep_recv(sqe, fd, NULL, 0, MSG_DONTWAIT);
    else if (!(request->flags & TL_STREAM_BY_READ))
        prepare_multishot(driver, sqe, request);
    else if (driver->ring.features & FEAT_LINUX_6_10 && !(request->flags & STREAM_UNPOLLABLE))
        io_uring_prep_rw(OP_READ_MULTISHOT, sqe, fd, NULL, 0, UINT64_MAX);
    else
        io_uring_prep_read(sqe, fd, NULL, request->group->size, UINT64_MAX);
    sqe->flags |= IOSQE_BUFFER_SELECT;
    sqe->buf_group = request->group->state->id;
}

static void prepare_connect(const tl_driver *driver, struct io_uring_sqe *sqe,
                            const tl_request *request)
{
    (void)driver;
    io_uring_prep_connect(sqe, request->watch->fd, request->address, size_of(request));
}

static void prepare_write(const tl_driver *driver, struct io_uring_sqe *sqe,
                          const tl_request *request)
{
    (void)driver;
    io_uring_prep_write(sqe, request->watch->fd, request->data, size_of(request), UINT64_MAX);
}

static void prepare_send(const tl_driver *driver, struct io_uring_sqe *sqe,
                         const tl_request *request)
{
    (void)driver;
    io_uring_prep_send(sqe, request->watch->fd, request->data, size_of(request),
                       request->flags | MSG_DONTWAIT);
}

static void prepare_sendmsg(const tl_driver *driver, struct io_uring_sqe *sqe,
                            const tl_request *request)
{
    (void)driver;
    io_uring_prep_sendmsg(sqe, request->watch->fd, request->message,
                          (unsigned)request->flags | MSG_DONTWAIT);
}

static void prepare_transfer(const tl_driver *driver, struct io_uring_sqe *sqe,
                             const tl_request *request)
{
    bool writes = has_trait(request, WRITES_FILE);
    int opcode = writes ? IORING_OP_WRITE : IORING_OP_READ;
    if (has_trait(request, VECTORED))
        opcode = writes ? IORING_OP_WRITEV : IORING_OP_READV;
    else if (in_region(driver, request))
        opcode = writes ? IORING_OP_WRITE_FIXED : IORING_OP_READ_FIXED;
    io_uring_prep_rw(opcode, sqe, request->watch->fd, request->data, size_of(request),
                     (uint64_t)request->offset);
    sqe->rw_flags = request->flags;
}

static void prepare_fsync(const tl_driver *driver, struct io_uring_sqe *sqe,
                          const tl_request *request)
{
    (void)driver;
    io_uring_prep_fsync(sqe, request->watch->fd, 0);
}

static void prepare_fdatasync(const tl_driver *driver, struct io_uring_sqe *sqe,
                              const tl_request *request)
{
    (void)driver;
    io_uring_prep_fsync(sqe, request->watch->fd, IORING_FSYNC_DATASYNC);
}

/* By hand, since liburing's versions differ in the types of its arguments. */
static void prepare_fallocate(const tl_driver *driver, struct io_uring_sqe *sqe,
                              const tl_request *request)
{
    (void)driver;
    io_uring_prep_rw(IORING_OP_FALLOCATE, sqe, request->watch->fd, NULL, (unsigned)request->flags,
                     (uint64_t)request->offset);
    sqe->addr = request->size;
}

static void prepare_ftruncate(const tl_driver *driver, struct io_uring_sqe *sqe,
                              const tl_request *request)
{
    (void)driver;
    io_uring_prep_rw(OP_FTRUNCATE, sqe, request->watch->fd, NULL, 0, (uint64_t)request->offset);
}

static void prepare_sync_file_range(const tl_driver *driver, struct io_uring_sqe *sqe,
                                    const tl_request *request)
{
    (void)driver;
    io_uring_prep_sync_file_range(sqe, request->watch->fd, (unsigned)request->size,
                                  (uint64_t)request->offset, request->flags);
}

static void prepare_fadvise(const tl_driver *driver, struct io_uring_sqe *sqe,
                            const tl_request *request)
{
    (void)driver;
    io_uring_prep_fadvise(sqe, request->watch->fd, (uint64_t)request->offset,
                          (uint32_t)request->size, request->flags);
}

static void prepare_close(const tl_driver *driver, struct io_uring_sqe *sqe,
                          const tl_request *request)
{
    (void)driver;
    io_uring_prep_close(sqe, request->watch->fd);
}

static void prepare_open(const tl_driver *driver, struct io_uring_sqe *sqe,
                         const tl_request *request)
{
    (void)driver;
    const tl_paths *args = tl_request_paths(request);
    io_uring_prep_openat(sqe, args->dir, args->path, args->flags | O_NONBLOCK, args->mode);
}

static void prepare_stat(const tl_driver *driver, struct io_uring_sqe *sqe,
                         const tl_request *request)
{
    (void)driver;
    const tl_paths *args = tl_request_paths(request);
    io_uring_prep_statx(sqe, args->dir, args->path, args->flags, (unsigned)request->flags,
                        request->data);
}

static void prepare_rename(const tl_driver *driver, struct io_uring_sqe *sqe,
                           const tl_request *request)
{
    (void)driver;
    const tl_paths *args = tl_request_paths(request);
    io_uring_prep_renameat(sqe, args->dir, args->path, args->new_dir, args->new_path,
                           (unsigned)args->flags);
}

static void prepare_link(const tl_driver *driver, struct io_uring_sqe *sqe,
                         const tl_request *request)
{
    (void)driver;
    const tl_paths *args = tl_request_paths(request);
    io_uring_prep_linkat(sqe, args->dir, args->path, args->new_dir, args->new_path, args->flags);
}

static void prepare_unlink(const tl_driver *driver, struct io_uring_sqe *sqe,
                           const tl_request *request)
{
    (void)driver;
    const tl_paths *args = tl_request_paths(request);
    io_uring_prep_unlinkat(sqe, args->dir, args->path, args->flags);
}

static void prepare_mkdir(const tl_driver *driver, struct io_uring_sqe *sqe,
                          const tl_request *request)
{
    (void)driver;
    const tl_paths *args = tl_request_paths(request);
    io_uring_prep_mkdirat(sqe, args->dir, args->path, args->mode);
}

const struct sqe_kind tl__uring_kinds[] = {
    [TL_REQ_ACCEPT] = {prepare_accept, INBOUND},
    [TL_REQ_READ] = {prepare_read, INBOUND | CAN_WAIT},
    [TL_REQ_RECV] = {prepare_recv, INBOUND | CAN_WAIT},
    [TL_REQ_RECVMSG] = {prepare_recvmsg, INBOUND | CAN_WAIT},
    [TL_REQ_RECV_STREAM] = {prepare_stream, INBOUND | CAN_WAIT},
    [TL_REQ_CONNECT] = {prepare_connect, 0},
    [TL_REQ_WRITE] = {prepare_write, CAN_WAIT},
    [TL_REQ_SEND] = {prepare_send, CAN_WAIT},
    [TL_REQ_SENDMSG] = {prepare_sendmsg, CAN_WAIT},
    [TL_REQ_SHUTDOWN] = {NULL, RUNS_AT_ONCE},
    [TL_REQ_PREAD] = {prepare_transfer, ON_FILE | READS_FILE},
    [TL_REQ_PREADV] = {prepare_transfer, ON_FILE | READS_FILE | VECTORED},
    [TL_REQ_PWRITE] = {prepare_transfer, ON_FILE | WRITES_FILE},
    [TL_REQ_PWRITEV] = {prepare_transfer, ON_FILE | WRITES_FILE | VECTORED},
    [TL_REQ_PREAD2] = {prepare_transfer, ON_FILE | READS_FILE},
    [TL_REQ_PREADV2] = {prepare_transfer, ON_FILE | READS_FILE | VECTORED},
    [TL_REQ_PWRITE2] = {prepare_transfer, ON_FILE | WRITES_FILE},
    [TL_REQ_PWRITEV2] = {prepare_transfer, ON_FILE | WRITES_FILE | VECTORED},
    [TL_REQ_FSYNC] = {prepare_fsync, ON_FILE},
    [TL_REQ_FDATASYNC] = {prepare_fdatasync, ON_FILE},
    [TL_REQ_FALLOCATE] = {prepare_fallocate, ON_FILE},
    [TL_REQ_FTRUNCATE] = {prepare_ftruncate, ON_FILE},
    [TL_REQ_SYNC_FILE_RANGE] = {prepare_sync_file_range, ON_FILE | SHORT_RANGE},
    [TL_REQ_FADVISE] = {prepare_fadvise, ON_FILE | SHORT_RANGE},
    [TL_REQ_CLOSE] = {prepare_close, ON_FILE},
    [TL_REQ_OPEN] = {prepare_open, ON_FILE | ON_PATH},
    [TL_REQ_STAT] = {prepare_stat, ON_FILE | ON_PATH},
    [TL_REQ_RENAME] = {prepare_rename, ON_FILE | ON_PATH},
    [TL_REQ_LINK] = {prepare_link, ON_FILE | ON_PATH},
    [TL_REQ_UNLINK] = {prepare_unlink, ON_FILE | ON_PATH},
    [TL_REQ_MKDIR] = {prepare_mkdir, ON_FILE | ON_PATH},
    [TL_REQ_CUSTOM] = {NULL, CUSTOM},
};

uint64_t tl__uring_declared_kinds(const tl_driver *driver)
{
    uint64_t kinds = 0;
    for (size_t kind = 0; kind < sizeof tl__uring_kinds / sizeof *tl__uring_kinds; kind++)
        if (tl__uring_kinds[kind].prepare || tl__uring_kinds[kind].traits & (RUNS_AT_ONCE | CUSTOM))
            kinds |= TL_KIND(kind);
    if (!(driver->ring.features & FEAT_LINUX_6_10))
        kinds &= ~TL_KIND(TL_REQ_FTRUNCATE);
    return kinds;
}
