#include "core/io/kinds.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "core/io/emulate/disk.h"
#include "core/io/emulate/names.h"
#include "core/io/op.h"

static int64_t run_accept(const tl_request *request)
{
    return result_of(accept4(request->watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

static int64_t run_read(const tl_request *request)
{
    return result_of(read(request->watch->fd, request->data, request->size));
}

static int64_t run_recv(const tl_request *request)
{
    return result_of(
        recv(request->watch->fd, request->data, request->size, request->flags | MSG_DONTWAIT));
}

static int64_t run_recvmsg(const tl_request *request)
{
    return result_of(recvmsg(request->watch->fd, request->message, request->flags | MSG_DONTWAIT));
}

/* A second call gives the outcome of the first. */
static int64_t run_connect(const tl_request *request)
{
    return result_of(connect(request->watch->fd, request->address, (socklen_t)request->size));
}

static int64_t run_write(const tl_request *request)
{
    return result_of(write(request->watch->fd, request->data, request->size));
}

static int64_t run_send(const tl_request *request)
{
    return result_of(
        send(request->watch->fd, request->data, request->size, request->flags | MSG_DONTWAIT));
}

static int64_t run_sendmsg(const tl_request *request)
{
    return result_of(sendmsg(request->watch->fd, request->message, request->flags | MSG_DONTWAIT));
}

/* sendfile has no MSG_NOSIGNAL, and may raise SIGPIPE even when it has sent some bytes. So the
 * signal is blocked, and taken if it was not pending before. */
static int64_t run_sendfile(const tl_request *request)
{
    /* A full socket stops the call at any offset, so direct I/O would work only for fast peers. */
    int flags = fcntl(request->flags, F_GETFL);
    if (flags >= 0 && flags & O_DIRECT)
        return -EINVAL;
    sigset_t sigpipe, mask, pending;
    sigemptyset(&sigpipe);
    sigaddset(&sigpipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &sigpipe, &mask);
    sigpending(&pending);
    int64_t result = result_of(
        sendfile(request->watch->fd, request->flags, &(off_t){request->offset}, request->size));
    if (result != (int64_t)request->size && !sigismember(&pending, SIGPIPE))
        (void)sigtimedwait(&sigpipe, NULL, &(struct timespec){0});
    if (!sigismember(&mask, SIGPIPE))
        pthread_sigmask(SIG_SETMASK, &mask, NULL);
    return result;
}

static int64_t run_pread_fd(const tl_request *request)
{
    return result_of(pread(request->flags, request->data, request->size, request->offset));
}

static int64_t await_any(const tl_request *request, short events, short ignored)
{
    struct pollfd asked = {.fd = request->watch->fd, .events = events};
    if (poll(&asked, 1, 0) < 0)
        return -errno;
    return asked.revents & ~ignored ? 0 : -EAGAIN;
}

/* A hang-up or a failure is for the next write to name. An error that is only in the socket's error
 * queue is not one, and would be reported for ever. */
static int64_t run_await_room(const tl_request *request)
{
    return await_any(request, POLLOUT, POLLERR);
}

/* Only the next try can tell whether an error concerns a custom operation. */
static int64_t run_await_lane(const tl_request *request)
{
    return await_any(request, op_of_request(writable(request))->lane == LANE_IN ? POLLIN : POLLOUT,
                     0);
}

static int64_t run_custom(const tl_request *request)
{
    const tl_custom_kind *kind = op_of_request(writable(request))->custom.kind;
    return kind->run ? kind->run(request->watch->fd, request->data) : -EOPNOTSUPP;
}

static int64_t run_shutdown(const tl_request *request)
{
    return result_of(shutdown(request->watch->fd, request->flags));
}

static int64_t run_work(const tl_request *request)
{
    return op_of_request(writable(request))->work(request->data);
}

#define INBOUND 1, LANE_IN, RUN_WHEN_READY
#define OUTBOUND 1, LANE_OUT, RUN_WHEN_READY
#define ON_FILE 1, LANE_FILE, RUN_ON_WORKER
#define NO_FD 0, LANE_NONE
#define ON_PATH NO_FD, RUN_ON_WORKER, REPEAT_INTERRUPTED
#define PREAD KIND_POSITIONED
#define PWRITE (KIND_POSITIONED | KIND_WRITES)

/* clang-format off */
const struct kind tl__kinds[KIND_LIMIT] = {
    /*                      name        run            where     repeat            traits, flags */
    [TL_REQ_ACCEPT]      = {"accept",   run_accept,    INBOUND,  REPEAT_ABORTED,   KIND_GIVES_FD, 0},
    [TL_REQ_READ]        = {"read",     run_read,      INBOUND,  REPEAT_TRANSIENT, 0, 0},
    [TL_REQ_RECV]        = {"recv",     run_recv,      INBOUND,  REPEAT_TRANSIENT, 0, RECV_FLAGS},
    [TL_REQ_RECVMSG]     = {"recv",     run_recvmsg,   INBOUND,  REPEAT_TRANSIENT, 0, RECV_FLAGS | MSG_CMSG_CLOEXEC},
    [TL_REQ_RECV_STREAM] = {"stream",   NULL,          INBOUND,  REPEAT_TRANSIENT, KIND_MULTISHOT, TL_STREAM_BY_READ},
    [TL_REQ_CONNECT]     = {"connect",  run_connect,   OUTBOUND, REPEAT_NEVER,     0, 0},
    [TL_REQ_WRITE]       = {"write",    run_write,     OUTBOUND, REPEAT_TRANSIENT, KIND_WRITES, MSG_NOSIGNAL},
    [TL_REQ_SEND]        = {"send",     run_send,      OUTBOUND, REPEAT_TRANSIENT, KIND_WRITES, SEND_FLAGS},
    [TL_REQ_SENDMSG]     = {"send",     run_sendmsg,   OUTBOUND, REPEAT_TRANSIENT, KIND_WRITES | KIND_VECTORED, SEND_FLAGS},
    [TL_REQ_SHUTDOWN]    = {"shutdown", run_shutdown,  OUTBOUND, REPEAT_TRANSIENT, 0, SHUT_WR | SHUT_RDWR},

    [TL_REQ_PREAD]           = {"pread",           tl__run_pread,           ON_FILE, REPEAT_TRANSIENT, PREAD, 0},
    [TL_REQ_PREADV]          = {"pread",           tl__run_preadv,          ON_FILE, REPEAT_TRANSIENT, PREAD | KIND_VECTORED, 0},
    [TL_REQ_PWRITE]          = {"pwrite",          tl__run_pwrite,          ON_FILE, REPEAT_TRANSIENT, PWRITE, 0},
    [TL_REQ_PWRITEV]         = {"pwrite",          tl__run_pwritev,         ON_FILE, REPEAT_TRANSIENT, PWRITE | KIND_VECTORED, 0},
    [TL_REQ_PREAD2]          = {"pread",           tl__run_with_flags,      ON_FILE, REPEAT_TRANSIENT, PREAD, RW_NOWAIT},
    [TL_REQ_PREADV2]         = {"pread",           tl__run_with_flags,      ON_FILE, REPEAT_TRANSIENT, PREAD | KIND_VECTORED, RW_NOWAIT},
    [TL_REQ_PWRITE2]         = {"pwrite",          tl__run_with_flags,      ON_FILE, REPEAT_TRANSIENT, PWRITE, RW_NOWAIT | RW_DSYNC},
    [TL_REQ_PWRITEV2]        = {"pwrite",          tl__run_with_flags,      ON_FILE, REPEAT_TRANSIENT, PWRITE | KIND_VECTORED, RW_NOWAIT | RW_DSYNC},
    [TL_REQ_FSYNC]           = {"fsync",           tl__run_fsync,           ON_FILE, REPEAT_NEVER,     KIND_SYNCS, 0},
    [TL_REQ_FDATASYNC]       = {"fdatasync",       tl__run_fdatasync,       ON_FILE, REPEAT_NEVER,     KIND_SYNCS, 0},
    [TL_REQ_FALLOCATE]       = {"fallocate",       tl__run_fallocate,       ON_FILE, REPEAT_TRANSIENT, 0, ~0},
    [TL_REQ_FTRUNCATE]       = {"ftruncate",       tl__run_ftruncate,       ON_FILE, REPEAT_INTERRUPTED, 0, 0},
    [TL_REQ_SYNC_FILE_RANGE] = {"sync_file_range", tl__run_sync_file_range, ON_FILE, REPEAT_NEVER,     0, RANGE_FLAGS},
    [TL_REQ_FADVISE]         = {"fadvise",         tl__run_fadvise,         ON_FILE, REPEAT_INTERRUPTED, 0, ~0},
    [TL_REQ_FLOCK]           = {"flock",           tl__run_flock,           ON_FILE, REPEAT_LATER,     0, LOCK_SH | LOCK_EX | LOCK_UN | LOCK_NB},
    [TL_REQ_READDIR]         = {"readdir",         tl__run_readdir,         ON_FILE, REPEAT_INTERRUPTED, 0, 0},

    [TL_REQ_OPEN]   = {"open",   tl__run_open,   ON_PATH, KIND_BACKGROUND | KIND_GIVES_FD, 0},
    [TL_REQ_STAT]   = {"stat",   tl__run_stat,   ON_PATH, KIND_BACKGROUND, STATUS_USUAL},
    [TL_REQ_RENAME] = {"rename", tl__run_rename, ON_PATH, KIND_BACKGROUND, 0},
    [TL_REQ_LINK]   = {"link",   tl__run_link,   ON_PATH, KIND_BACKGROUND, 0},
    [TL_REQ_UNLINK] = {"unlink", tl__run_unlink, ON_PATH, KIND_BACKGROUND, 0},
    [TL_REQ_MKDIR]  = {"mkdir",  tl__run_mkdir,  ON_PATH, KIND_BACKGROUND, 0},

    [TL_REQ_CLOSE]       = {"close",   tl__run_close,   1, LANE_NONE, RUN_ON_WORKER,   REPEAT_NEVER, KIND_BACKGROUND | KIND_CLOSES, LOCK_UN},
    [REQ_REPLACE]        = {"replace", NULL,                   NO_FD, RUN_AS_SEQUENCE, REPEAT_NEVER, KIND_BACKGROUND, 0},
    [TL_REQ_WORK]        = {"work",    run_work,               NO_FD, RUN_ON_WORKER,   REPEAT_NEVER, KIND_BACKGROUND | KIND_USER_RESULT, 0},
    [TL_REQ_LOOKUP]      = {"lookup",  tl__run_lookup,         NO_FD, RUN_ON_RESOLVER, REPEAT_NEVER, 0, 0},
    [REQ_NUMERIC_LOOKUP] = {"lookup",  tl__run_numeric_lookup, NO_FD, RUN_AT_ONCE,     REPEAT_NEVER, 0, 0},

    [TL_REQ_SENDFILE]    = {"sendfile", run_sendfile,   2, LANE_OUT, RUN_ON_WORKER, REPEAT_TRANSIENT, KIND_SENDS_FILE, ~0},
    [REQ_AWAIT_ROOM]     = {NULL,       run_await_room, OUTBOUND,                   REPEAT_TRANSIENT, KIND_SENDS_FILE, 0},
    [TL_REQ_PREAD_FD]    = {"pread",    run_pread_fd,   NO_FD,       RUN_ON_WORKER, REPEAT_INTERRUPTED, 0, ~0},

    /* Their lane is that of the tl_custom_kind. */
    [TL_REQ_CUSTOM]  = {"custom", run_custom,     NO_FD, RUN_ON_WORKER,  REPEAT_INTERRUPTED, KIND_CUSTOM | KIND_BACKGROUND, 0},
    [REQ_AWAIT_LANE] = {NULL,     run_await_lane, NO_FD, RUN_WHEN_READY, REPEAT_TRANSIENT,   KIND_CUSTOM, 0},
};
/* clang-format on */

int64_t tl_request_run(const tl_request *request)
{
    const struct kind *kind = kind_of(request);
    return kind->run ? kind->run(request) : -EINVAL;
}
