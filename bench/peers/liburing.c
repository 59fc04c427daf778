/* Bare liburing loops that dispatch events and use files. */
#include <errno.h>
#include <poll.h>

#include "bench/peers/ring.h"
#include "bench/scenarios/dispatch.h"
#include "bench/scenarios/files.h"

static struct io_uring ring;

typedef void completion_fn(const struct io_uring_cqe *cqe);

static inline _Noreturn void run(completion_fn *on_completion)
{
    for (;;) {
        int submitted = io_uring_submit_and_wait(&ring, 1);
        if (submitted < 0 && submitted != -EINTR)
            checked_code(submitted, "io_uring_submit_and_wait");
        static struct io_uring_cqe *cqes[RING_ENTRIES];
        unsigned count = io_uring_peek_batch_cqe(&ring, cqes, RING_ENTRIES);
        for (unsigned i = 0; i < count; i++)
            on_completion(cqes[i]);
        io_uring_cq_advance(&ring, count);
    }
}

static unsigned poll_flags;

static void start_poll(source *s)
{
    struct io_uring_sqe *sqe = next_request(&ring);
    io_uring_prep_poll_add(sqe, s->fd, POLLIN);
    sqe->len = poll_flags;
    io_uring_sqe_set_data(sqe, s);
}

static void on_poll(const struct io_uring_cqe *cqe)
{
    source *s = io_uring_cqe_get_data(cqe);
    if (!(cqe->flags & IORING_CQE_F_MORE))
        start_poll(s);
    source_ready(s);
}

static void dispatch_level(dispatch_load *load)
{
    open_ring(&ring);
    for (source *s = load->sources; s < load->sources + load->count; s++)
        start_poll(s);
    run(on_poll);
}

static void dispatch_edge(dispatch_load *load)
{
    poll_flags = IORING_POLL_ADD_MULTI;
    dispatch_level(load);
}

typedef struct {
    source source;
    uint64_t value;
} drain;

static void start_drain(drain *d)
{
    struct io_uring_sqe *sqe = next_request(&ring);
    io_uring_prep_read(sqe, d->source.fd, &d->value, sizeof d->value, 0);
    io_uring_sqe_set_data(sqe, d);
}

static void on_drained(const struct io_uring_cqe *cqe)
{
    drain *d = io_uring_cqe_get_data(cqe);
    checked_code(cqe->res, "read");
    start_drain(d);
    source_drained(&d->source, d->value);
}

static void dispatch_reads(dispatch_load *load)
{
    open_ring(&ring);
    drain *drains = NEW(drain, load->count);
    for (size_t i = 0; i < load->count; i++) {
        drains[i].source = load->sources[i];
        start_drain(&drains[i]);
    }
    run(on_drained);
}

static read_load *reads;

static void start_read(size_t slot)
{
    struct io_uring_sqe *sqe = next_request(&ring);
    io_uring_prep_read(sqe, 0, &reads->blocks[slot], READ_SIZE, (uint64_t)reads->offsets[slot]);
    io_uring_sqe_set_flags(sqe, IOSQE_FIXED_FILE);
    io_uring_sqe_set_data64(sqe, slot);
}

static void on_read(const struct io_uring_cqe *cqe)
{
    read_done(reads, cqe->user_data, cqe->res);
    start_read(cqe->user_data);
}

static void read_file(read_load *load)
{
    reads = load;
    open_ring(&ring);
    MUST(io_uring_register_files(&ring, &load->fd, 1));
    for (size_t slot = 0; slot < load->depth; slot++)
        start_read(slot);
    run(on_read);
}

static commit_load *commits;

static void start_write(void)
{
    struct io_uring_sqe *sqe = next_request(&ring);
    io_uring_prep_write(sqe, 0, &commits->data, sizeof commits->data, (uint64_t)commits->offset);
    io_uring_sqe_set_flags(sqe, IOSQE_FIXED_FILE);
    sqe->rw_flags = RWF_DSYNC;
}

static void on_written(const struct io_uring_cqe *cqe)
{
    commit_done(commits, cqe->res);
    start_write();
}

static void commit(commit_load *load)
{
    commits = load;
    open_ring(&ring);
    MUST(io_uring_register_files(&ring, &load->fd, 1));
    start_write();
    run(on_written);
}

static open_load *opens;

static void start_open(void)
{
    struct io_uring_sqe *sqe = next_request(&ring);
    io_uring_prep_openat(sqe, AT_FDCWD, opens->path, O_RDONLY | O_CLOEXEC, 0);
    io_uring_sqe_set_data64(sqe, IORING_OP_OPENAT);
}

static void on_opened_or_closed(const struct io_uring_cqe *cqe)
{
    if (cqe->user_data == IORING_OP_CLOSE) {
        close_done(opens, cqe->res);
        start_open();
        return;
    }
    struct io_uring_sqe *sqe = next_request(&ring);
    io_uring_prep_close(sqe, checked_code(cqe->res, "open"));
    io_uring_sqe_set_data64(sqe, IORING_OP_CLOSE);
}

static void open_file(open_load *load)
{
    opens = load;
    open_ring(&ring);
    start_open();
    run(on_opened_or_closed);
}

const peer liburing_peer = {.name = "liburing",
                            .dispatch = dispatch_level,
                            .read_file = read_file,
                            .commit = commit,
                            .open_file = open_file,
                            .echo = echo_on_ring};
const peer liburing_edge_peer = {.name = "liburing-edge", .dispatch = dispatch_edge};
const peer liburing_op_peer = {.name = "liburing-op", .dispatch = dispatch_reads};
