/* What the hand-written rings share. They have deferred task work and a registered ring fd. */
#ifndef BENCH_PEERS_RING_H
#define BENCH_PEERS_RING_H

#include <liburing.h>
#include <string.h>

#include "bench/harness/base.h"

/* liburing.h brings in the one of <linux/fs.h>, which would hide the benchmark's own. */
#undef BLOCK_SIZE

enum {
    RING_ENTRIES = 1024 /* no load here has more requests than this */
};

static inline void open_ring_with(struct io_uring *ring, unsigned flags)
{
    int error = io_uring_queue_init(
        RING_ENTRIES, ring, flags | IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN);
    if (error)
        leave_out("the kernel refuses this ring: %s", strerror(-error));
    MUST(io_uring_register_ring_fd(ring));
}

static inline void open_ring(struct io_uring *ring)
{
    open_ring_with(ring, 0);
}

static inline struct io_uring_sqe *next_request(struct io_uring *ring)
{
    struct io_uring_sqe *sqe = io_uring_get_sqe(ring);
    if (!sqe)
        fail("the ring is full");
    return sqe;
}

/* The echo server of the peer `liburing`. */
_Noreturn void echo_on_ring(int listener);

#endif
