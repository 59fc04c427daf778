/* The poll(2) backend: the six required functions and no more. Read it before writing your own.
 *
 * Two parallel arrays hold every watch, with no gaps: `fds` goes to the kernel as it is, and
 * `watches` turns an answer back into a watch. A watch's `state` is its index in both.
 *
 * Notice what is absent. Ids, duplicate fds, deletion in the middle of a batch, timers, wake-ups
 * and operations are all the core's. Nor are there pins: the kernel forgets everything when ppoll
 * returns, so it can never give back the address of a watch that has been removed. */
#include "backends/poll/poll.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

_Static_assert(TL_READ == POLLIN && TL_PRIORITY == POLLPRI && TL_WRITE == POLLOUT &&
                   TL_READ_CLOSED == POLLRDHUP && TL_ERROR == POLLERR && TL_HANGUP == POLLHUP,
               "conditions need no translation");

struct tl_driver {
    tl_host *host;
    tl_watch **watches; /* one allocation, with `fds` as its second half */
    struct pollfd *fds;
    uint32_t count;
    uint32_t capacity;
    uint32_t cursor; /* where the next search for ready fds begins */
    int judge;       /* an epoll set that stays empty: see check_fd */
};

/* All memory comes from the host's allocator, so that the program can account for it. */
static void *allocate(const tl_host *host, size_t size)
{
    return host->allocator.alloc(host->allocator.arg, size);
}

static void deallocate(const tl_host *host, void *memory)
{
    if (memory)
        host->allocator.free(host->allocator.arg, memory);
}

static int poll_open(tl_host *host, const tl_backend_opts *opts, tl_driver **out)
{
    (void)opts;
    tl_driver *driver = allocate(host, sizeof *driver);
    if (!driver)
        return -ENOMEM;
    *driver = (tl_driver){.host = host, .judge = epoll_create1(EPOLL_CLOEXEC)};
    if (driver->judge < 0) {
        int error = -errno;
        deallocate(host, driver);
        return error;
    }
    *out = driver;
    return 0;
}

static void poll_close(tl_driver *driver, bool forked)
{
    close(driver->judge);
    if (forked)
        return; /* the allocator's lock may belong to a thread that the child does not have */
    deallocate(driver->host, driver->watches);
    deallocate(driver->host, driver);
}

/* poll(2) takes any fd, and calls a regular file ready for ever. The contract wants epoll's errors,
 * at the call, so ask epoll: it judges the fd before it finds that there is nothing to delete. A
 * paused watch only has to be open. */
static int check_fd(const tl_driver *driver, const tl_watch *watch)
{
    if (tl_watch_flags(driver->host, watch) & TL_CONNECTED_FD)
        return 0;
    driver->host->syscalls++;
    int result = watch->wanted ? epoll_ctl(driver->judge, EPOLL_CTL_DEL, watch->fd, NULL)
                               : fcntl(watch->fd, F_GETFD);
    return result >= 0 || errno == ENOENT ? 0 : -errno;
}

/* By a quarter, not double: the spare room is part of what each subscriber costs. */
static int grow(tl_driver *driver)
{
    uint32_t capacity = driver->capacity + driver->capacity / 4 + 8;
    tl_watch **watches =
        allocate(driver->host, capacity * (sizeof(tl_watch *) + sizeof(struct pollfd)));
    if (!watches)
        return -ENOMEM;
    struct pollfd *fds = (struct pollfd *)(watches + capacity);
    if (driver->count > 0) {
        memcpy(watches, driver->watches, driver->count * sizeof(tl_watch *));
        memcpy(fds, driver->fds, driver->count * sizeof(struct pollfd));
    }
    deallocate(driver->host, driver->watches);
    driver->watches = watches;
    driver->fds = fds;
    driver->capacity = capacity;
    return 0;
}

/* An empty mask would still report errors and hang-ups. Only a negative fd is silent. */
static const struct pollfd silent = {.fd = -1};

static struct pollfd entry_for(const tl_watch *watch)
{
    struct pollfd entry = {.fd = watch->fd, .events = (short)(watch->wanted & TL_CONDITIONS)};
    return watch->wanted ? entry : silent;
}

/* Even a paused watch takes its place now, so that no modify has to allocate. */
static int poll_add(tl_driver *driver, tl_watch *watch)
{
    int error = check_fd(driver, watch);
    if (!error && driver->count == driver->capacity)
        error = grow(driver);
    if (error)
        return error;
    watch->state = driver->count++;
    driver->watches[watch->state] = watch;
    driver->fds[watch->state] = entry_for(watch);
    return 0;
}

static int poll_modify(tl_driver *driver, tl_watch *watch, uint32_t before)
{
    bool resumes = watch->wanted && !before;
    int error = resumes ? check_fd(driver, watch) : 0;
    if (!error)
        driver->fds[watch->state] = entry_for(watch);
    return error;
}

/* The last watch fills the gap. The fd is not touched, so it may well be closed already. */
static void poll_remove(tl_driver *driver, tl_watch *watch, uint32_t before)
{
    (void)before;
    uint32_t gap = watch->state;
    uint32_t last = --driver->count;
    driver->fds[gap] = driver->fds[last];
    driver->watches[gap] = driver->watches[last];
    driver->watches[gap]->state = gap;
}

/* ppoll, unlike poll, counts in nanoseconds. The clock is read only for a real deadline. */
static struct timespec time_until(int64_t deadline)
{
    if (deadline == TL_DEADLINE_NOW || deadline == TL_DEADLINE_NEVER)
        return (struct timespec){0};
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    int64_t left = deadline - (now.tv_sec * TL_SEC + now.tv_nsec);
    if (left < 0)
        left = 0;
    return (struct timespec){.tv_sec = left / TL_SEC, .tv_nsec = left % TL_SEC};
}

/* Turns the kernel's `answers` into records. The search goes on from where the last one stopped,
 * so that when more fds are ready than there is room for, those left out come first next time. */
static int collect(tl_driver *driver, int answers, tl_ready *records, int capacity)
{
    int count = 0;
    while (answers > 0 && count < capacity) {
        if (driver->cursor >= driver->count)
            driver->cursor = 0;
        tl_watch *watch = driver->watches[driver->cursor];
        struct pollfd *entry = &driver->fds[driver->cursor++];
        if (!entry->revents)
            continue;
        answers--;

        /* An fd that was closed before its delete would end every wait at once. */
        bool closed = entry->revents & POLLNVAL;
        if (!closed)
            records[count++] = (tl_ready){.ready = (uint16_t)entry->revents, .watch = watch};
        if (closed || watch->wanted & TL_ONESHOT)
            *entry = silent; /* until the next modify */
    }
    return count;
}

static int poll_wait(tl_driver *driver, tl_ready *records, int capacity, int64_t deadline)
{
    struct timespec timeout = time_until(deadline);
    driver->host->syscalls++;
    int answers =
        ppoll(driver->fds, driver->count, deadline == TL_DEADLINE_NEVER ? NULL : &timeout, NULL);
    if (answers < 0)
        return errno == EINTR ? 0 : -errno;
    return collect(driver, answers, records, capacity);
}

const tl_backend tl__poll_backend = {
    .struct_size = sizeof(tl_backend),
    .name = "poll",
    .modes = TL_ONESHOT, /* poll(2) sees states, never changes, and wakes every waiter */
    .open = poll_open,
    .close = poll_close,
    .add = poll_add,
    .modify = poll_modify,
    .remove = poll_remove,
    .wait = poll_wait,
};
