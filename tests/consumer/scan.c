/* A backend from outside, about the least that conforms: it keeps no set of its own, and asks
 * poll(2) afresh about every watch of the loop's at each wait. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

#include <thinloop/backend.h>

const tl_backend *scan_backend(void);

/* watch->state of one whose fd was closed under it, which poll(2) would report for ever. */
enum {
    CLOSED = 1
};

struct tl_driver {
    tl_host *host;
    int judge; /* an epoll fd, to ask whether a file has readiness */
    size_t count, room;
    size_t next; /* where reporting resumes, so that a small batch starves nobody */
    struct pollfd *fds;
    tl_watch **watches; /* beside fds, in the same allocation */
};

static void give_back(tl_host *host, void *memory)
{
    if (memory)
        host->allocator.free(host->allocator.arg, memory);
}

static int scan_open(tl_host *host, const tl_backend_opts *opts, tl_driver **out)
{
    if (opts)
        return -EINVAL;
    tl_driver *driver = host->allocator.alloc(host->allocator.arg, sizeof *driver);
    if (!driver)
        return -ENOMEM;
    *driver = (tl_driver){.host = host, .judge = epoll_create1(EPOLL_CLOEXEC)};
    if (driver->judge < 0) {
        int err = -errno;
        give_back(host, driver);
        return err;
    }
    *out = driver;
    return 0;
}

static void scan_close(tl_driver *driver, bool forked)
{
    close(driver->judge);
    if (forked)
        return;
    give_back(driver->host, driver->fds);
    give_back(driver->host, driver);
}

static int grow(tl_driver *driver)
{
    const tl_allocator *allocator = &driver->host->allocator;
    size_t room = driver->room + driver->room / 4 + 8;
    struct pollfd *fds =
        allocator->alloc(allocator->arg, room * (sizeof *fds + sizeof(tl_watch *)));
    if (!fds)
        return -ENOMEM;
    give_back(driver->host, driver->fds);
    driver->fds = fds;
    driver->watches = (tl_watch **)(fds + room);
    driver->room = room;
    return 0;
}

static int scan_modify(tl_driver *driver, tl_watch *watch, uint32_t before)
{
    watch->state = 0;
    if (before || !watch->wanted)
        return 0;
    driver->host->syscalls += 2;
    if (epoll_ctl(driver->judge, EPOLL_CTL_ADD, watch->fd, &(struct epoll_event){0}) < 0)
        return -errno;
    epoll_ctl(driver->judge, EPOLL_CTL_DEL, watch->fd, NULL);
    return 0;
}

static int scan_add(tl_driver *driver, tl_watch *watch)
{
    if (watch->fd != -1 && fcntl(watch->fd, F_GETFD) < 0)
        return -EBADF;
    int err = scan_modify(driver, watch, 0);
    if (!err && driver->count == driver->room)
        err = grow(driver);
    driver->count += !err;
    return err;
}

static void scan_remove(tl_driver *driver, tl_watch *watch, uint32_t before)
{
    (void)watch, (void)before;
    driver->count--;
}

static size_t gather(tl_driver *driver)
{
    size_t count = 0;
    for (tl_watch *watch = NULL; (watch = tl_watch_next(driver->host, watch));) {
        if (!watch->wanted || watch->state == CLOSED)
            continue;
        driver->fds[count] = (struct pollfd){.fd = watch->fd, .events = (short)watch->wanted};
        driver->watches[count++] = watch;
    }
    return count;
}

static struct timespec time_until(int64_t deadline)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    int64_t left = deadline - (now.tv_sec * TL_SEC + now.tv_nsec);
    return left > 0 ? (struct timespec){left / TL_SEC, left % TL_SEC} : (struct timespec){0};
}

static int scan_wait(tl_driver *driver, tl_ready *records, int capacity, int64_t deadline)
{
    size_t count = gather(driver);
    struct timespec timeout = time_until(deadline);
    driver->host->syscalls++;
    if (ppoll(driver->fds, count, deadline == TL_DEADLINE_NEVER ? NULL : &timeout, NULL) < 0)
        return errno == EINTR ? 0 : -errno;

    int filled = 0;
    for (size_t seen = 0; seen < count && filled < capacity; seen++) {
        size_t at = driver->next++ % count;
        uint32_t ready = (uint16_t)driver->fds[at].revents;
        if (ready & POLLNVAL)
            driver->watches[at]->state = CLOSED;
        else if (ready)
            records[filled++] = (tl_ready){.ready = ready, .watch = driver->watches[at]};
    }
    return filled;
}

const tl_backend *scan_backend(void)
{
    static const tl_backend backend = {
        .struct_size = sizeof backend,
        .name = "scan",
        .open = scan_open,
        .close = scan_close,
        .add = scan_add,
        .modify = scan_modify,
        .remove = scan_remove,
        .wait = scan_wait,
    };
    return &backend;
}
