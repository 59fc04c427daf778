/* The epoll backend.
 *
 * The one hard case is an fd that was closed before its delete while a duplicate keeps the file
 * open. epoll goes on reporting it, and there is no fd left to name it by. Its watch stays pinned
 * as a tombstone, and the set is built anew once one fires or they pile up. */
#include "backends/epoll/epoll.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#include <thinloop/epoll.h>
#include <thinloop/extension.h>

#include "core/base/compiler.h"
#include "core/base/napi.h"

_Static_assert(sizeof(tl_ready) == sizeof(struct epoll_event) &&
                   offsetof(tl_ready, watch) == offsetof(struct epoll_event, data),
               "the kernel fills the records");
_Static_assert(TL_READ == EPOLLIN && TL_WRITE == EPOLLOUT && TL_PRIORITY == EPOLLPRI &&
                   TL_READ_CLOSED == EPOLLRDHUP && TL_ERROR == EPOLLERR && TL_HANGUP == EPOLLHUP,
               "with conditions that need no translation");

/* Linux 6.9's struct epoll_params and EPIOCSPARAMS, which older headers lack. */
struct busy_poll {
    uint32_t usecs;
    uint16_t budget;
    uint8_t prefer;
    uint8_t pad;
};
#define SET_BUSY_POLL _IOW(0x8A, 0x01, struct busy_poll)
#define SYS_EPOLL_PWAIT2 441 /* Linux 5.11, on every architecture */

enum {
    FEW_TOMBSTONES = 64,
    SPIN_BUSY_POLL_US = 1000000, /* longer than any round of a spin */
};

struct tl_driver {
    tl_host *host;
    int set;              /* -1 if a rebuild lost it */
    int timer;            /* in the set, with no watch */
    int64_t alarm;        /* what the timer is set for; TL_DEADLINE_NEVER if nothing */
    bool must_rebuild;    /* before the set is next waited on */
    bool polls_device;    /* busy_poll has a time */
    tl_watch *tombstones; /* a list; the state of each is its fd number then, plus 1 */
    uint32_t tombstone_count;
    uint32_t rebuilt_size; /* tombstones may pile up in proportion, so that each costs a constant */
    int outer; /* for TL_EMBEDDED, a set that holds only `set`, and so survives a rebuild */
    struct busy_poll busy_poll;
    int last_ready;   /* the fd of the last wait's last event, or -1 */
    bool has_device;  /* such an fd has shown one since the last sleep */
    bool is_spinning; /* the set has SPIN_BUSY_POLL_US in place of that time */
};

static int control(tl_driver *driver, int set, int op, int fd, struct epoll_event event)
{
    driver->host->syscalls++;
    return epoll_ctl(set, op, fd, &event) < 0 ? -errno : 0;
}

static int control_watch(tl_driver *driver, int op, tl_watch *watch)
{
    uint32_t wanted = watch->wanted;
    uint32_t events = (wanted & TL_CONDITIONS) | (wanted & TL_EDGE ? EPOLLET : 0) |
                      (wanted & TL_ONESHOT ? EPOLLONESHOT : 0) |
                      (wanted & TL_EXCLUSIVE ? EPOLLEXCLUSIVE : 0);
    return control(driver, driver->set, op, watch->fd,
                   (struct epoll_event){events, {.ptr = watch}});
}

static void clear_tombstones(tl_driver *driver)
{
    while (driver->tombstones) {
        tl_watch *watch = driver->tombstones;
        driver->tombstones = watch->link;
        watch->state = 0;
        tl_watch_unpin(driver->host, watch);
    }
    driver->tombstone_count = 0;
}

/* A timeout on every wait is expensive. This is set only when a deadline comes sooner than the
 * last; one that has moved away since costs a single early return. */
static int set_alarm(tl_driver *driver, int64_t deadline)
{
    struct itimerspec when = {.it_value = {deadline / TL_SEC, deadline % TL_SEC}};
    driver->host->syscalls++;
    if (timerfd_settime(driver->timer, TFD_TIMER_ABSTIME, &when, NULL) < 0)
        return -errno;
    driver->alarm = deadline;
    return 0;
}

static int make_set(tl_driver *driver)
{
    driver->set = epoll_create1(EPOLL_CLOEXEC);
    if (driver->set < 0)
        return -errno;
    const struct busy_poll *busy = &driver->busy_poll;
    driver->is_spinning = false;
    if ((busy->usecs || busy->budget || busy->prefer) &&
        ioctl(driver->set, SET_BUSY_POLL, busy) < 0)
        return errno == ENOTTY ? -EOPNOTSUPP : -errno;
    int error = control(driver, driver->set, EPOLL_CTL_ADD, driver->timer,
                        (struct epoll_event){.events = EPOLLIN | EPOLLET});
    if (error || driver->outer < 0)
        return error;
    return control(driver, driver->outer, EPOLL_CTL_ADD, driver->set,
                   (struct epoll_event){.events = EPOLLIN});
}

/* The old set goes first, so that this works even when the process is out of fds. */
static int rebuild(tl_driver *driver)
{
    driver->must_rebuild = true;
    if (driver->outer >= 0 && driver->set >= 0) /* a forked child may keep the old set open */
        (void)control(driver, driver->outer, EPOLL_CTL_DEL, driver->set, (struct epoll_event){0});
    if (driver->set >= 0)
        close(driver->set);
    driver->set = -1;
    clear_tombstones(driver);
    driver->host->syscalls += 2;
    /* The timer is never read, so it is reset lest the new set report an old expiry. */
    int error = set_alarm(driver, TL_DEADLINE_NEVER);
    if (!error)
        error = make_set(driver);
    driver->rebuilt_size = 0;
    for (tl_watch *watch = NULL; !error && (watch = tl_watch_next(driver->host, watch));) {
        driver->rebuilt_size++;
        error = watch->wanted ? control_watch(driver, EPOLL_CTL_ADD, watch) : 0;
        if (error != -ENOMEM && error != -ENOSPC)
            error = 0; /* another fd that was closed early: it just goes quiet */
    }
    driver->must_rebuild = error != 0;
    return error;
}

/* The set may hold the watch's address for good. */
static void entomb(tl_driver *driver, tl_watch *watch)
{
    if (watch->state) {
        driver->must_rebuild |= watch->state != (uint32_t)watch->fd + 1;
        return;
    }
    tl_watch_pin(watch);
    watch->state = (uint32_t)watch->fd + 1;
    watch->link = driver->tombstones;
    driver->tombstones = watch;
    if (++driver->tombstone_count >= FEW_TOMBSTONES + driver->rebuilt_size / 2)
        driver->must_rebuild = true;
}

/* With a tombstone under the same number, even a call that succeeds may have hit the wrong one. */
static bool is_ambiguous(const tl_driver *driver, int fd)
{
    for (const tl_watch *watch = driver->tombstones; watch; watch = watch->link)
        if (watch->state == (uint32_t)fd + 1)
            return true;
    return false;
}

static void unregister(tl_driver *driver, tl_watch *watch)
{
    if (control_watch(driver, EPOLL_CTL_DEL, watch) || driver->must_rebuild ||
        is_ambiguous(driver, watch->fd))
        entomb(driver, watch);
    /* Here as well as in the wait, since a program may add and delete without ever waiting. */
    if (driver->must_rebuild)
        (void)rebuild(driver);
}

static int enrol(tl_driver *driver, tl_watch *watch)
{
    if (!driver->must_rebuild) {
        int error = control_watch(driver, EPOLL_CTL_ADD, watch);
        if (error != -EEXIST) /* a tombstone's file, back under its old number */
            return error;
    }
    int error = rebuild(driver);
    if (error) {
        /* The core will forget a failed watch, so a half-built set must not remember it. */
        (void)control_watch(driver, EPOLL_CTL_DEL, watch);
        return error;
    }
    /* The rebuild has tried this watch with the rest, but kept its verdict to itself. */
    error = control_watch(driver, EPOLL_CTL_ADD, watch);
    return error == -EEXIST ? 0 : error;
}

static int epoll_add(tl_driver *driver, tl_watch *watch)
{
    if (watch->wanted)
        return enrol(driver, watch);
    if (tl_watch_flags(driver->host, watch) & TL_CONNECTED_FD)
        return 0;
    driver->host->syscalls++;
    return fcntl(watch->fd, F_GETFD) < 0 ? -EBADF : 0;
}

static int epoll_modify(tl_driver *driver, tl_watch *watch, uint32_t before)
{
    if (!watch->wanted) {
        unregister(driver, watch);
        return 0;
    }
    if (!before || driver->must_rebuild)
        return enrol(driver, watch);
    if (is_ambiguous(driver, watch->fd))
        entomb(driver, watch);
    int error = control_watch(driver, EPOLL_CTL_MOD, watch);
    if (error != -ENOENT)
        return error;
    /* Closed early, and its number is another file's now: follow it, as other backends do. */
    entomb(driver, watch);
    return enrol(driver, watch);
}

static void epoll_remove(tl_driver *driver, tl_watch *watch, uint32_t before)
{
    if (before)
        unregister(driver, watch);
}

/* Takes out the timer's record, and if a tombstone may have fired, any watch's second. */
static int sift(tl_driver *driver, tl_ready *records, int count)
{
    int kept = 0;
    for (int i = 0; i < count; i++) {
        tl_watch *watch = records[i].watch;
        if (!watch)
            driver->alarm = TL_DEADLINE_NEVER;
        else if (driver->tombstones && watch->state)
            driver->must_rebuild = true; /* which reports it again if it is live and truly ready */
        else
            records[kept++] = records[i];
    }
    return kept;
}

static inline int harvest(tl_driver *driver, tl_ready *records, int capacity, int64_t deadline)
{
    driver->host->syscalls++;
    int count = epoll_wait(driver->set, (struct epoll_event *)records, capacity,
                           deadline == TL_DEADLINE_NOW ? 0 : -1);
    if (likely(count >= 0))
        return count;
    return errno == EINTR ? 0 : -errno;
}

/* A failure leaves the set polling for the wrong time, and nothing worse. */
static void set_spinning(tl_driver *driver, bool is_spinning)
{
    if (driver->is_spinning == is_spinning)
        return;
    struct busy_poll busy = driver->busy_poll;
    busy.usecs = is_spinning ? SPIN_BUSY_POLL_US : busy.usecs;
    driver->host->syscalls++;
    (void)ioctl(driver->set, SET_BUSY_POLL, &busy);
    driver->is_spinning = is_spinning;
}

/* A round of a spin with NAPI. The kernel polls the device only in a wait that has a timeout, for
 * its own time whatever that timeout is, and forgets the device if no event comes by then. So its
 * time is made long, and the timer is the event that ends the round. The timeout is the shortest,
 * in case the set has no device after all, and sleeps. */
static int poll_device(tl_driver *driver, tl_ready *records, int capacity, int64_t span)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    int64_t end = now.tv_sec * TL_SEC + now.tv_nsec + span;
    int error = end < driver->alarm ? set_alarm(driver, end) : 0;
    if (error)
        return error;
    set_spinning(driver, true);
    driver->host->syscalls++;
    long count = syscall(SYS_EPOLL_PWAIT2, driver->set, records, capacity,
                         &(struct timespec){.tv_nsec = 1}, NULL, 0);
    return count >= 0 ? (int)count : errno == EINTR ? 0 : -errno;
}

/* Any sleep may have made the set forget its device. */
static int harvest_with_napi(tl_driver *driver, tl_ready *records, int capacity, int64_t deadline)
{
    if (deadline != TL_DEADLINE_NOW) {
        set_spinning(driver, false);
        driver->has_device = false;
    } else if (!driver->has_device && driver->last_ready >= 0) {
        driver->host->syscalls++;
        driver->has_device = has_pollable_device(driver->last_ready);
    }
    int64_t span = driver->has_device ? tl_host_spin_in_kernel(driver->host) : 0;
    int count = span ? poll_device(driver, records, capacity, span)
                     : harvest(driver, records, capacity, deadline);
    const tl_watch *last = count > 0 ? records[count - 1].watch : NULL;
    driver->last_ready = last ? last->fd : -1;
    return count;
}

static NOINLINE int await_with_care(tl_driver *driver, tl_ready *records, int capacity,
                                    int64_t deadline)
{
    int error = driver->must_rebuild ? rebuild(driver) : 0;
    if (!error && deadline != TL_DEADLINE_NOW && deadline < driver->alarm)
        error = set_alarm(driver, deadline);
    if (error)
        return error;
    int count = driver->polls_device ? harvest_with_napi(driver, records, capacity, deadline)
                                     : harvest(driver, records, capacity, deadline);
    return count <= 0 ? count : sift(driver, records, count);
}

static int epoll_await(tl_driver *driver, tl_ready *records, int capacity, int64_t deadline)
{
    bool timed = (driver->alarm != TL_DEADLINE_NEVER) |
                 ((deadline != TL_DEADLINE_NOW) & (deadline != TL_DEADLINE_NEVER));
    if (unlikely(timed | driver->must_rebuild | driver->polls_device |
                 (driver->tombstones != NULL)))
        return await_with_care(driver, records, capacity, deadline);
    return harvest(driver, records, capacity, deadline);
}

static int epoll_pollable_fd(tl_driver *driver)
{
    return driver->outer;
}

static int epoll_park(tl_driver *driver)
{
    return driver->must_rebuild ? rebuild(driver) : 0;
}

static void epoll_close(tl_driver *driver, bool forked)
{
    const int fds[] = {driver->set, driver->timer, driver->outer};
    for (size_t i = 0; i < sizeof fds / sizeof *fds; i++)
        if (fds[i] >= 0)
            close(fds[i]);
    if (forked)
        return;
    clear_tombstones(driver);
    driver->host->allocator.free(driver->host->allocator.arg, driver);
}

static int make_fds(tl_driver *driver)
{
    /* Now rather than on first use, so that timers work when the process is out of fds. */
    if ((driver->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)) < 0)
        return -errno;
    if (driver->host->flags & TL_EMBEDDED && (driver->outer = epoll_create1(EPOLL_CLOEXEC)) < 0)
        return -errno;
    return make_set(driver);
}

static int64_t epoll_send_quietly(tl_driver *driver, tl_request *request)
{
    driver->host->syscalls++;
    if (unlikely(request->kind != TL_REQ_SEND))
        return tl_request_run(request);
    ssize_t sent =
        send(request->watch->fd, request->data, request->size, request->flags | MSG_DONTWAIT);
    return sent < 0 ? -errno : sent;
}

static int extend(tl_host *host)
{
    tl_extension extension = tl_extension_make(&tl__epoll_backend);
    extension.send_quietly = epoll_send_quietly;
    return tl_host_extend(host, &extension);
}

static int epoll_open(tl_host *host, const tl_backend_opts *given, tl_driver **out)
{
    tl_epoll_opts opts = tl_epoll_defaults();
    int error = given ? tl_opts_read(&opts, sizeof opts, given) : 0;
    if (error || opts.prefer_busy_poll > 1)
        return error ? error : -EINVAL;
    tl_driver *driver = host->allocator.alloc(host->allocator.arg, sizeof *driver);
    if (!driver)
        return -ENOMEM;
    *driver = (tl_driver){
        .host = host,
        .set = -1,
        .outer = -1,
        .last_ready = -1,
        .alarm = TL_DEADLINE_NEVER,
        .polls_device = opts.busy_poll_us != 0,
        .busy_poll = {opts.busy_poll_us, opts.busy_poll_budget, (uint8_t)opts.prefer_busy_poll, 0},
    };
    if ((error = make_fds(driver)) || (error = extend(host)))
        epoll_close(driver, false);
    else
        *out = driver;
    return error;
}

const tl_backend tl__epoll_backend = {
    .struct_size = sizeof(tl_backend),
    .name = "epoll",
    .modes = TL_MODES,
    .open = epoll_open,
    .close = epoll_close,
    .add = epoll_add,
    .modify = epoll_modify,
    .remove = epoll_remove,
    .wait = epoll_await,
    .pollable_fd = epoll_pollable_fd,
    .park = epoll_park,
};
