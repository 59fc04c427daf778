#include "tests/support/custom_kinds.h"

#include <errno.h>
#include <liburing.h>

static int64_t result_of(ssize_t result)
{
    return result < 0 ? -errno : result;
}

static void prepare_recv(struct io_uring_sqe *sqe, int fd, void *arg)
{
    const struct iovec *bytes = arg;
    io_uring_prep_recv(sqe, fd, bytes->iov_base, bytes->iov_len, 0);
}

static int64_t run_recv(int fd, void *arg)
{
    const struct iovec *bytes = arg;
    return result_of(recv(fd, bytes->iov_base, bytes->iov_len, MSG_DONTWAIT));
}

static void prepare_send(struct io_uring_sqe *sqe, int fd, void *arg)
{
    const struct iovec *bytes = arg;
    io_uring_prep_send(sqe, fd, bytes->iov_base, bytes->iov_len, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static int64_t run_send(int fd, void *arg)
{
    const struct iovec *bytes = arg;
    return result_of(send(fd, bytes->iov_base, bytes->iov_len, MSG_DONTWAIT | MSG_NOSIGNAL));
}

static void prepare_accepts(struct io_uring_sqe *sqe, int fd, void *arg)
{
    (void)arg;
    io_uring_prep_multishot_accept(sqe, fd, NULL, NULL, SOCK_CLOEXEC);
}

static int64_t run_accept(int fd, void *arg)
{
    (void)arg;
    return result_of(accept4(fd, NULL, NULL, SOCK_CLOEXEC));
}

#define KIND(...)                                                                                  \
    {                                                                                              \
        sizeof(tl_custom_kind), __VA_ARGS__                                                        \
    }

const tl_custom_kind custom_recv = KIND("my recv", prepare_recv, run_recv, TL_LANE_IN, 0);
const tl_custom_kind custom_recv_inline =
    KIND("my recv", prepare_recv, run_recv, TL_LANE_IN, TL_CUSTOM_NONBLOCKING);
const tl_custom_kind custom_send =
    KIND("my send", prepare_send, run_send, TL_LANE_OUT, TL_CUSTOM_NONBLOCKING);
const tl_custom_kind custom_accepts =
    KIND("my accepts", prepare_accepts, run_accept, TL_LANE_IN,
         TL_CUSTOM_NONBLOCKING | TL_CUSTOM_MULTISHOT | TL_CUSTOM_GIVES_FD);
