/* A bare liburing loop, with deferred task work and the ring and the file both registered. */
#include <errno.h>
#include <liburing.h>
#include <string.h>

#include "bench/scenarios/files.h"

static void start_read(struct io_uring *ring, read_load *load, size_t slot)
{
    struct io_uring_sqe *sqe = io_uring_get_sqe(ring);
    io_uring_prep_read(sqe, 0, &load->blocks[slot], READ_SIZE, (uint64_t)load->offsets[slot]);
    io_uring_sqe_set_flags(sqe, IOSQE_FIXED_FILE);
    io_uring_sqe_set_data64(sqe, slot);
}

static void read_file(read_load *load)
{
    struct io_uring ring;
    int error = io_uring_queue_init(READ_DEPTH, &ring,
                                    IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN);
    if (error)
        leave_out("the kernel refuses this ring: %s", strerror(-error));
    MUST(io_uring_register_ring_fd(&ring));
    MUST(io_uring_register_files(&ring, &load->fd, 1));
    for (size_t slot = 0; slot < READ_DEPTH; slot++)
        start_read(&ring, load, slot);
    for (;;) {
        int submitted = io_uring_submit_and_wait(&ring, 1);
        if (submitted != -EINTR)
            checked_code(submitted, "io_uring_submit_and_wait");
        struct io_uring_cqe *cqes[READ_DEPTH];
        unsigned count = io_uring_peek_batch_cqe(&ring, cqes, READ_DEPTH);
        for (unsigned i = 0; i < count; i++) {
            read_done(load, cqes[i]->user_data, cqes[i]->res);
            start_read(&ring, load, cqes[i]->user_data);
        }
        io_uring_cq_advance(&ring, count);
    }
}

const peer liburing_peer = {.name = "liburing", .read_file = read_file};
