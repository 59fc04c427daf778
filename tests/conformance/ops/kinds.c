#include "tests/conformance/ops/kinds.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/custom_kinds.h"

struct subject_memory {
    watched watch;
    char bytes[SUBJECT_BYTES];
    struct iovec iov;
    struct msghdr message;
    struct sockaddr_in address;
    struct statx status;
    tl_bufpool *pool;
    size_t filler; /* that stands in an outbound operation's way */
    _Atomic bool worked;
};

static fd_pair make_fds(int kind, subject_memory *memory)
{
    if (kind <= ACCEPT_STREAM)
        return (fd_pair){make_listener(), -1};
    if (kind == CONNECT) {
        int listener = make_listener();
        memory->address = address_of(listener);
        int fd = SYS(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
        return (fd_pair){close_at_end(fd), listener};
    }
    if (kind >= PREAD)
        return (fd_pair){make_file(), -1};
    fd_pair pair = make_socket_pair();
    if (kind >= WRITE && kind <= SENDMSG)
        memory->filler = fill(pair.near);
    if (kind == READ_STREAM || kind == RECV_STREAM)
        memory->pool = make_pool(2, SUBJECT_BYTES);
    return pair;
}

subject make_subject(int kind)
{
    subject_memory *memory = (subject_memory *)make_zeroes(sizeof *memory);
    memory->iov = (struct iovec){memory->bytes, SUBJECT_BYTES};
    memory->message = (struct msghdr){.msg_iov = &memory->iov, .msg_iovlen = 1};
    fd_pair fds = make_fds(kind, memory);
    if (kind == PREAD || kind == PREADV)
        put(fds.near, "12345678");
    add_watched(&memory->watch, fds.near, 0, 0);
    return (subject){kind, fds.far, kind == ACCEPT_STREAM ? -EINVAL : 0, &memory->watch, memory};
}

static int64_t work(void *arg)
{
    ((subject_memory *)arg)->worked = true;
    return SUBJECT_BYTES;
}

static int submit_to_file(int kind, tl_sub sub, tl_op *op, subject_memory *memory)
{
    switch (kind) {
    case PREAD:
        return tl_pread(fx.ctx, sub, op, memory->bytes, SUBJECT_BYTES, 0);
    case PREADV:
        return tl_preadv(fx.ctx, sub, op, &memory->iov, 1, 0);
    case PWRITE:
        return tl_pwrite(fx.ctx, sub, op, memory->bytes, SUBJECT_BYTES, 0);
    case PWRITEV:
        return tl_pwritev(fx.ctx, sub, op, &memory->iov, 1, 0);
    case PWRITE_SYNC:
        return tl_pwrite_sync(fx.ctx, sub, op, memory->bytes, SUBJECT_BYTES, 0);
    case FSYNC:
        return tl_fsync(fx.ctx, sub, op);
    case FDATASYNC:
        return tl_fdatasync(fx.ctx, sub, op);
    case FALLOCATE:
        return tl_fallocate(fx.ctx, sub, op, 0, 0, SUBJECT_BYTES);
    case PWRITE_DSYNC: {
        op->flags = TL_OP_DSYNC;
        int result = tl_pwrite(fx.ctx, sub, op, memory->bytes, SUBJECT_BYTES, 0);
        op->flags = 0;
        return result;
    }
    case PWRITEV_SYNC:
        return tl_pwritev_sync(fx.ctx, sub, op, &memory->iov, 1, 0);
    case FTRUNCATE:
        return tl_ftruncate(fx.ctx, sub, op, SUBJECT_BYTES);
    case SYNC_FILE_RANGE:
        return tl_sync_file_range(fx.ctx, sub, op, 0, 0, SYNC_FILE_RANGE_WAIT_AFTER);
    case FADVISE:
        return tl_fadvise(fx.ctx, sub, op, 0, 0, POSIX_FADV_DONTNEED);
    case FLOCK:
        return tl_flock(fx.ctx, sub, op, LOCK_EX);
    case FSTAT:
        return tl_fstat(fx.ctx, sub, op, &memory->status);
    default:
        return tl_work(fx.ctx, sub, op, work, memory);
    }
}

int submit_to(const subject *it, tl_op *op)
{
    subject_memory *memory = it->memory;
    tl_sub sub = it->watch->sub;
    switch (it->kind) {
    case ACCEPT:
        return tl_accept(fx.ctx, sub, op);
    case ACCEPT_STREAM:
        return tl_accept_stream(fx.ctx, sub, op);
    case READ:
        return tl_read(fx.ctx, sub, op, memory->bytes, SUBJECT_BYTES);
    case RECV:
        return tl_recv(fx.ctx, sub, op, memory->bytes, SUBJECT_BYTES, 0);
    case RECVMSG:
        return tl_recvmsg(fx.ctx, sub, op, &memory->message, 0);
    case CUSTOM_RECV:
        return tl_custom(fx.ctx, sub, op, &custom_recv_inline, &memory->iov);
    case CUSTOM_SEND:
        return tl_custom(fx.ctx, sub, op, &custom_send, &memory->iov);
    case READ_STREAM:
        return tl_read_stream(fx.ctx, sub, op, memory->pool);
    case RECV_STREAM:
        return tl_recv_stream(fx.ctx, sub, op, memory->pool);
    case WRITE:
        return tl_write(fx.ctx, sub, op, memory->bytes, SUBJECT_BYTES);
    case SEND:
        return tl_send(fx.ctx, sub, op, memory->bytes, SUBJECT_BYTES, 0);
    case SENDV:
        return tl_sendv(fx.ctx, sub, op, &memory->iov, 1, 0);
    case SENDMSG:
        return tl_sendmsg(fx.ctx, sub, op, &memory->message, 0);
    case CONNECT:
        return tl_connect(fx.ctx, sub, op, (struct sockaddr *)&memory->address,
                          sizeof memory->address);
    case SHUTDOWN:
        return tl_shutdown(fx.ctx, sub, op, SHUT_WR);
    default:
        return submit_to_file(it->kind, sub, op, memory);
    }
}

void make_completable(const subject *it)
{
    if (it->kind == ACCEPT) {
        connect_to(address_of(it->watch->fd));
    } else if (it->kind == ACCEPT_STREAM) {
        SYS(shutdown(it->watch->fd, SHUT_RD));
    } else if (it->kind <= RECV_STREAM) {
        put(it->far, "12345678");
        SYS(shutdown(it->far, SHUT_WR));
    } else if (it->kind <= SENDMSG) {
        size_t drained = drain(it->far);
        EXPECT(drained >= it->memory->filler);
        it->memory->filler -= drained;
    }
}

static size_t unread(int fd)
{
    int count;
    SYS(ioctl(fd, FIONREAD, &count));
    return (size_t)count;
}

bool is_untouched(const subject *it)
{
    struct stat file;
    SYS(fstat(it->watch->fd, &file));
    if (it->memory->bytes[0] || it->memory->worked || it->memory->status.stx_mask)
        return false;
    if (it->kind >= PWRITE)
        return file.st_size == 0;
    if (it->kind == CONNECT || it->kind == SHUTDOWN)
        return poll_now(it->far, POLLIN) == 0;
    if (it->kind >= WRITE && it->kind <= SENDMSG)
        return unread(it->far) == it->memory->filler;
    return true;
}
