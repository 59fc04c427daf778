/* The same as wrappers.c, for liburing, whose calls return a negative errno.
 *
 * io_uring_unregister_buf_ring is let through: it only frees, and refuses only an unknown id. */
#include <errno.h>
#include <liburing.h>

#include "tests/faults/wrappers.h"
#include "tests/support/test.h"

#define CALL(name, error, nature, params, args)                                                    \
    WRAPPER(int, name, params)                                                                     \
    {                                                                                              \
        int injected = injected_error(#name, error, nature);                                       \
        return injected ? -injected : __real_##name args;                                          \
    }

/* The kernel goes on charging closed rings to RLIMIT_MEMLOCK for a while, and a sweep closes many.
 * So that the only failure is the injected one, these wait for that to pass. */
#define LOCKING_CALL(name, params, args)                                                           \
    WRAPPER(int, name, params)                                                                     \
    {                                                                                              \
        int result = -injected_error(#name, ENOMEM, ALLOCATES);                                    \
        if (result == 0)                                                                           \
            WAIT_UNTIL((result = __real_##name args) != -ENOMEM);                                  \
        return result;                                                                             \
    }

/* clang-format off */
LOCKING_CALL(io_uring_queue_init_params,
             (unsigned entries, struct io_uring *ring, struct io_uring_params *params),
             (entries, ring, params))
LOCKING_CALL(io_uring_register_buf_ring,
             (struct io_uring *ring, struct io_uring_buf_reg *buffers, unsigned flags),
             (ring, buffers, flags))
LOCKING_CALL(io_uring_register_buffers,
             (struct io_uring *ring, const struct iovec *iov, unsigned count), (ring, iov, count))
CALL(io_uring_register_probe, ENOMEM, PLAIN,
     (struct io_uring *ring, struct io_uring_probe *probe, unsigned count), (ring, probe, count))
CALL(io_uring_register_ring_fd, EBUSY, PLAIN, (struct io_uring *ring), (ring))
/* NAPI, as a kernel without it answers. */
CALL(io_uring_register, EINVAL, PLAIN,
     (unsigned fd, unsigned opcode, const void *arg, unsigned count), (fd, opcode, arg, count))
/* Older kernels allocate in order to wait for the buffers' last user. */
CALL(io_uring_unregister_buffers, ENOMEM, ALLOCATES, (struct io_uring *ring), (ring))
CALL(io_uring_enter, ENOMEM, BLOCKS,
     (unsigned fd, unsigned count, unsigned least, unsigned flags, sigset_t *mask),
     (fd, count, least, flags, mask))
CALL(io_uring_get_events, ENOMEM, BLOCKS, (struct io_uring *ring), (ring))
CALL(io_uring_submit, EAGAIN, BLOCKS, (struct io_uring *ring), (ring))
CALL(io_uring_submit_and_get_events, ENOMEM, BLOCKS, (struct io_uring *ring), (ring))
CALL(io_uring_submit_and_wait, ENOMEM, BLOCKS, (struct io_uring *ring, unsigned count), (ring, count))
CALL(io_uring_submit_and_wait_timeout, ENOMEM, BLOCKS,
     (struct io_uring *ring, struct io_uring_cqe **first, unsigned count,
      struct __kernel_timespec *timeout, sigset_t *mask),
     (ring, first, count, timeout, mask))
/* clang-format on */
