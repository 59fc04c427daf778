/* The io_uring backend's options, and its own calls. */
#ifndef THINLOOP_IO_URING_H
#define THINLOOP_IO_URING_H

#include <thinloop/loop.h>

TL_BEGIN_DECLS_

/* Ring flags. */
#define TL_IO_URING_SQPOLL 0x1u      /* a kernel thread takes submissions: it needs its own core */
#define TL_IO_URING_PIN_SQPOLL 0x2u  /* and is pinned to sqpoll_cpu */
#define TL_IO_URING_IOPOLL 0x4u      /* open a second ring for TL_OP_POLLED operations */
#define TL_IO_URING_PREFER_NAPI 0x8u /* keep the device's interrupts off during napi_us */
#define TL_IO_URING_SQE128 0x10u     /* SQEs have 128 bytes, for custom operations that need them */
#define TL_IO_URING_CQE32 0x20u      /* and CQEs 32 */

/* Pass &opts.base as tl_loop_opts.backend_opts. Zero always means the default. What the kernel
 * lacks makes tl_loop_new fail with -EOPNOTSUPP. */
typedef struct {
    tl_backend_opts base;
    uint32_t flags;          /* ring flags */
    uint32_t sq_entries;     /* up to 32768 (1024, or fewer if locked memory is short) */
    uint32_t cq_entries;     /* from sq_entries up to 65536 (8 per submission entry) */
    uint32_t sqpoll_idle_ms; /* before the kernel thread sleeps (1000) */
    uint32_t sqpoll_cpu;
    uint32_t napi_us; /* busy-poll the network device's queue this long while waiting (Linux 6.9) */
} tl_io_uring_opts;

/* The default options. */
static inline tl_io_uring_opts tl_io_uring_defaults(void)
{
    tl_io_uring_opts opts = TL_ZERO_;
    opts.base.struct_size = sizeof opts;
    opts.base.backend = "io_uring";
    return opts;
}

/* The two calls below are for custom operations. //:thinloop_epoll does not have them. */

/* Whether the loop is on io_uring, wrapped or not, and the kernel has this IORING_OP_ opcode. */
bool tl_io_uring_has_opcode(tl_ctx *ctx, unsigned opcode);

struct io_uring;

/* The loop's ring, or NULL if it has none, for registering files, buffer rings and the like. Take
 * no SQE or CQE from it, and do not enter it. The loop's pools count their group ids up from 1 and
 * pass over any that is taken, and tl_register_region needs the table of buffers to itself. */
struct io_uring *tl_io_uring_ring(tl_ctx *ctx);

TL_END_DECLS_

#endif
