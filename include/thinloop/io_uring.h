/* Defines the options of the io_uring backend, and gives access to its ring. */
#ifndef THINLOOP_IO_URING_H
#define THINLOOP_IO_URING_H

#include <thinloop/loop.h>

TL_BEGIN_DECLS_

/* Ring flag: a kernel thread polls the submission queue. That thread needs a core of its own. */
#define TL_IO_URING_SQPOLL 0x1u

/* Ring flag: the kernel's polling thread is pinned to `sqpoll_cpu`. This flag requires
 * TL_IO_URING_SQPOLL. */
#define TL_IO_URING_PIN_SQPOLL 0x2u

/* Ring flag: the loop opens a second ring, for operations that have TL_OP_POLLED. */
#define TL_IO_URING_IOPOLL 0x4u

/* Ring flag: the network device's interrupts stay off while the kernel polls it for `napi_us`. */
#define TL_IO_URING_PREFER_NAPI 0x8u

/* Ring flag: SQEs have 128 bytes, for custom operations that need them. */
#define TL_IO_URING_SQE128 0x10u

/* Ring flag: CQEs have 32 bytes, for custom operations that need them. */
#define TL_IO_URING_CQE32 0x20u

/* The options of the io_uring backend. Pass `&opts.base` as tl_loop_opts.backend_opts.
 *
 * A field that is zero has its default. If the kernel lacks a feature that the options ask for,
 * tl_loop_new fails with -EOPNOTSUPP. */
typedef struct {
    tl_backend_opts base;
    uint32_t flags; /* TL_IO_URING_ flags, such as TL_IO_URING_SQPOLL */
    /* The size of the submission queue, up to 32768 (default: 1024, or fewer if there is not enough
     * locked memory). */
    uint32_t sq_entries;
    /* The size of the completion queue, from `sq_entries` up to 65536 (default: 8 for each entry of
     * the submission queue). */
    uint32_t cq_entries;
    /* How long the kernel's polling thread stays idle before it sleeps (default: 1000). */
    uint32_t sqpoll_idle_ms;
    uint32_t sqpoll_cpu; /* the CPU for TL_IO_URING_PIN_SQPOLL */
    /* How long the kernel busy-polls the network device's queue while the loop waits, in
     * microseconds. It needs Linux 6.9. */
    uint32_t napi_us;
} tl_io_uring_opts;

/* Returns the default options of the io_uring backend. */
static inline tl_io_uring_opts tl_io_uring_defaults(void)
{
    tl_io_uring_opts opts = TL_ZERO_;
    opts.base.struct_size = sizeof opts;
    opts.base.backend = "io_uring";
    return opts;
}

/* Returns whether a loop can use an io_uring opcode.
 *
 * `opcode` is an IORING_OP_ value. The result is true if the loop's backend is io_uring, whether
 * wrapped or not, and the kernel supports the opcode.
 *
 * This call is for custom operations. It is missing from the Bazel target `//:thinloop_epoll`,
 * which has no io_uring backend. */
bool tl_io_uring_has_opcode(tl_ctx *ctx, unsigned opcode);

struct io_uring;

/* Returns a loop's io_uring ring, or NULL if the loop has none.
 *
 * Use the ring to register resources for custom operations, such as files and buffer rings. You
 * must not take an SQE or a CQE from the ring, or enter it.
 *
 * The loop's buffer pools choose their group ids by counting up from 1, and skip any id that is
 * already in use. tl_register_region needs the ring's table of registered buffers to itself.
 *
 * This call is missing from the Bazel target `//:thinloop_epoll`, which has no io_uring backend. */
struct io_uring *tl_io_uring_ring(tl_ctx *ctx);

TL_END_DECLS_

#endif
