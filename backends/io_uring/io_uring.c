/* The io_uring backend: setting its rings up and taking them down. */
#include "backends/io_uring/io_uring.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <thinloop/io_uring.h>

#include "backends/io_uring/driver.h"
#include "backends/io_uring/kernel.h"

enum {
    /* With 8 CQEs each, this gives the kernel's table of polls its full 256 chains. A cancel walks
     * one of them. */
    DEFAULT_SQ = 1024,
    CQ_PER_SQ = 8,
    SMALLEST_DEFAULT_SQ = 16,
    SMALLEST_SQ = 2, /* a linked pair has to be submitted together */
    MAX_SQ = 32768,
    MAX_CQ = 65536,
    OPCODE_LIMIT = 256,
    ALL_FLAGS = TL_IO_URING_SQPOLL | TL_IO_URING_PIN_SQPOLL | TL_IO_URING_IOPOLL |
                TL_IO_URING_PREFER_NAPI | TL_IO_URING_SQE128 | TL_IO_URING_CQE32,
};

/* liburing maps and unmaps its rings with raw system calls, which TSan does not see. When a new
 * ring gets the addresses of one that another thread has closed, TSan would take the two for the
 * same memory and report a race. This counter shows it the order that the kernel keeps between
 * them. */
static atomic_uint rings_closed;

static bool valid(const tl_io_uring_opts *opts)
{
    return !(opts->flags & ~(uint32_t)ALL_FLAGS) && opts->sq_entries <= MAX_SQ &&
           opts->cq_entries <= MAX_CQ &&
           (!opts->cq_entries || opts->cq_entries >= opts->sq_entries) &&
           (opts->flags & TL_IO_URING_SQPOLL || !(opts->flags & TL_IO_URING_PIN_SQPOLL));
}

static unsigned setup_flags(const tl_host *host, const tl_io_uring_opts *opts)
{
    if (opts->flags & TL_IO_URING_SQPOLL)
        return IORING_SETUP_SQPOLL |
               (opts->flags & TL_IO_URING_PIN_SQPOLL ? IORING_SETUP_SQ_AFF : 0);
    /* Deferred work does not wake an outer loop that sleeps on the ring's fd. */
    return host->flags & TL_EMBEDDED ? 0 : IORING_SETUP_DEFER_TASKRUN | IORING_SETUP_TASKRUN_FLAG;
}

static int try_ring(struct io_uring *ring, unsigned sq, const tl_io_uring_opts *opts,
                    unsigned flags)
{
    unsigned cq = sq < MAX_CQ / CQ_PER_SQ ? sq * CQ_PER_SQ : MAX_CQ;
    if (opts->cq_entries)
        cq = opts->cq_entries;
    flags |= opts->flags & TL_IO_URING_SQE128 ? IORING_SETUP_SQE128 : 0;
    flags |= opts->flags & TL_IO_URING_CQE32 ? IORING_SETUP_CQE32 : 0;
    struct io_uring_params params = {
        .cq_entries = cq < SMALLEST_SQ ? SMALLEST_SQ : cq,
        .flags = flags | IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_SUBMIT_ALL | IORING_SETUP_CQSIZE,
        .sq_thread_cpu = opts->sqpoll_cpu,
        .sq_thread_idle = opts->sqpoll_idle_ms,
    };
    int error = io_uring_queue_init_params(sq < SMALLEST_SQ ? SMALLEST_SQ : sq, ring, &params);
    (void)atomic_load_explicit(&rings_closed, memory_order_acquire);
    if (error)
        ring->ring_fd = -1;
    /* The sizes have been checked, so only a CPU or a flag that is too new can be invalid. */
    return error == -EINVAL && !(flags & IORING_SETUP_SQ_AFF) ? -EOPNOTSUPP : error;
}

static int open_ring(struct io_uring *ring, const tl_io_uring_opts *opts, unsigned flags)
{
    unsigned sq = opts->sq_entries ? opts->sq_entries : DEFAULT_SQ;
    if (opts->cq_entries && opts->cq_entries < sq)
        sq = opts->cq_entries;
    int error = try_ring(ring, sq, opts, flags);
    /* Rings count toward RLIMIT_MEMLOCK. */
    while (error == -ENOMEM && !opts->sq_entries && sq > SMALLEST_DEFAULT_SQ)
        error = try_ring(ring, sq /= 2, opts, flags);
    return error;
}

/* Tries the other two system calls, which a seccomp filter may treat differently, and asks which
 * opcodes there are. One of them came with Linux 6.1. */
static int probe(tl_driver *driver)
{
    struct io_uring *ring = &driver->ring;
    union {
        struct io_uring_probe probe;
        char room[sizeof(struct io_uring_probe) + OPCODE_LIMIT * sizeof(struct io_uring_probe_op)];
    } answer = {.room = {0}};
    int error = io_uring_register_probe(ring, &answer.probe, OPCODE_LIMIT);
    if (error < 0 || ((error = io_uring_get_events(ring)) < 0 && error != -EINTR))
        return error;
    for (unsigned opcode = 0; opcode < answer.probe.ops_len; opcode++)
        if (answer.probe.ops[opcode].flags & IO_URING_OP_SUPPORTED)
            driver->opcodes[opcode / 64] |= UINT64_C(1) << opcode % 64;
    return answer.probe.last_op < IORING_OP_SENDMSG_ZC ? -EOPNOTSUPP : 0;
}

static int enable_napi(tl_driver *driver, const tl_io_uring_opts *opts)
{
    struct napi napi = {.busy_poll_us = opts->napi_us,
                        .prefer_busy_poll = (opts->flags & TL_IO_URING_PREFER_NAPI) != 0};
    int error = io_uring_register((unsigned)driver->ring.ring_fd, REGISTER_NAPI, &napi, 1);
    driver->tracks_napi = true;
    if (!(opts->flags & TL_IO_URING_SQPOLL))
        driver->napi_ns =
            (opts->napi_us < LONGEST_NAPI_US ? opts->napi_us : LONGEST_NAPI_US) * TL_USEC;
    return error == -EINVAL ? -EOPNOTSUPP : error;
}

/* The first time namespace, which has no offsets, always has the same inode number. */
static bool has_host_clock(void)
{
    struct stat namespace;
    return stat("/proc/self/ns/time", &namespace) == 0 && namespace.st_ino == TIME_NS_INIT_INODE;
}

static int set_up(tl_driver *driver, const tl_io_uring_opts *opts)
{
    int error = open_ring(&driver->ring, opts, setup_flags(driver->host, opts));
    if (error || (error = probe(driver)))
        return error;
    if (opts->napi_us && (error = enable_napi(driver, opts)))
        return error;
    /* An IOPOLL ring refuses polls, cancels and timeouts, hence a second one. */
    if (opts->flags & TL_IO_URING_IOPOLL &&
        (error = open_ring(&driver->polled, opts, IORING_SETUP_IOPOLL)))
        return error;
    /* Only a saving, and a thread has just 16. */
    bool registered = io_uring_register_ring_fd(&driver->ring) == 1;
    /* Under SQPOLL the requests are another thread's, and so no wait counts as iowait. */
    if (driver->ring.features & FEAT_NO_IOWAIT && !(opts->flags & TL_IO_URING_SQPOLL))
        driver->idle_flags = IORING_ENTER_GETEVENTS | ENTER_NO_IOWAIT |
                             (registered ? IORING_ENTER_REGISTERED_RING : 0);
    driver->host_clock = has_host_clock();
    driver->scratch = epoll_create1(EPOLL_CLOEXEC);
    return driver->scratch < 0 ? -errno : 0;
}

static void close_ring(const tl_driver *driver, struct io_uring *ring, bool forked)
{
    if (ring->ring_fd < 0)
        return;
    if (!forked) {
        atomic_fetch_add_explicit(&rings_closed, 1, memory_order_release);
        io_uring_queue_exit(ring);
        return;
    }
    /* The ring is the parent's too, so nothing is to be unregistered. One mapping has both queues.
     */
    munmap(ring->sq.sqes, (size_t)ring->sq.ring_entries * driver->sqe_size);
    munmap(ring->sq.ring_ptr, ring->sq.ring_sz);
    close(ring->ring_fd);
}

static void uring_close(tl_driver *driver, bool forked)
{
    /* Closing a ring would let go of its files too, but only some milliseconds later. */
    if (!forked && driver->ring.ring_fd >= 0)
        tl__uring_release(driver);
    close_ring(driver, &driver->ring, forked);
    close_ring(driver, &driver->polled, forked);
    tl__uring_relays_close(driver, forked);
    if (driver->scratch >= 0)
        close(driver->scratch);
    if (!forked)
        driver->host->allocator.free(driver->host->allocator.arg, driver);
}

static int extend(tl_driver *driver)
{
    tl_extension extension = tl_extension_make(&tl__io_uring_backend);
    extension.kinds = tl__uring_declared_kinds(driver);
    if (!(driver->ring.flags & IORING_SETUP_SQPOLL))
        extension.send_quietly = tl__uring_send_quietly;
    return tl_host_extend(driver->host, &extension);
}

static int uring_open(tl_host *host, const tl_backend_opts *given, tl_driver **out)
{
    tl_io_uring_opts opts = tl_io_uring_defaults();
    int error = given ? tl_opts_read(&opts, sizeof opts, given) : 0;
    if (error || !valid(&opts))
        return error ? error : -EINVAL;
    tl_driver *driver = host->allocator.alloc(host->allocator.arg, sizeof *driver);
    if (!driver)
        return -ENOMEM;
    *driver = (tl_driver){.host = host,
                          .sqe_size = opts.flags & TL_IO_URING_SQE128 ? 128 : 64,
                          .cqe_size = opts.flags & TL_IO_URING_CQE32 ? 32 : 16,
                          .ring.ring_fd = -1,
                          .polled.ring_fd = -1,
                          .dirty.end = &driver->dirty.first,
                          .ready.end = &driver->ready.first,
                          .scratch = -1,
                          .alarm = TL_DEADLINE_NEVER};
    if ((error = set_up(driver, &opts)) || (error = extend(driver)))
        uring_close(driver, false);
    else
        *out = driver;
    return error;
}

static int uring_pollable_fd(tl_driver *driver)
{
    return driver->ring.ring_fd;
}

const tl_backend tl__io_uring_backend = {
    .struct_size = sizeof(tl_backend),
    .name = "io_uring",
    .modes = TL_MODES,
    .open = uring_open,
    .close = uring_close,
    .add = tl__uring_add,
    .modify = tl__uring_modify,
    .remove = tl__uring_remove,
    .wait = tl__uring_wait,
    .release = tl__uring_release,
    .pollable_fd = uring_pollable_fd,
    .park = tl__uring_park,
    .submit = tl__uring_submit,
    .cancel = tl__uring_cancel,
    .group_open = tl__uring_group_open,
    .group_give = tl__uring_group_give,
    .group_close = tl__uring_group_close,
    .can_poll = tl__uring_can_poll,
    .register_region = tl__uring_register_region,
};

bool tl_io_uring_has_opcode(tl_ctx *ctx, unsigned opcode)
{
    const tl_driver *driver = tl_driver_of(ctx, &tl__io_uring_backend);
    return driver && has_opcode(driver, opcode);
}

struct io_uring *tl_io_uring_ring(tl_ctx *ctx)
{
    tl_driver *driver = tl_driver_of(ctx, &tl__io_uring_backend);
    return driver ? &driver->ring : NULL;
}
