/* Readiness by IORING_OP_POLL_ADD.
 *
 * A watch has at most one poll in the kernel, since a cancel cannot choose between two with one
 * address, and is pinned until that poll's last CQE. To change it is to cancel it, await that CQE
 * and arm another; updating a poll in place fails once it has been woken. SQEs are written only
 * just before they are submitted, since an fd number means what it does at that moment.
 *
 * A poll checks the level when it is armed and reports edges from then on. So a level-triggered
 * watch has one of two methods:
 *  - a one-shot poll, armed again after its handler has run: best for a few events a turn;
 *  - a multishot poll, and a poll(2) on the next turn for what the handler left: best for many,
 *    which share one poll(2), and need none if they have fired again by then. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>

#include "backends/io_uring/driver.h"

/* The state of a watch. */
enum {
    SEEN = 0xffff,         /* conditions from CQEs, not yet reported */
    CHECK = 1 << 16,       /* may be ready for more than that: ask poll(2) */
    QUEUED = 1 << 17,      /* dirty or ready; holds a pin */
    ARMED = 1 << 18,       /* the kernel has a poll; holds a pin */
    MULTISHOT = 1 << 19,   /* of that poll */
    OUTDATED = 1 << 20,    /* it is not the one that is needed */
    CANCELLING = 1 << 21,  /* and its cancel has been queued */
    UNRELEASED = 1 << 22,  /* and it counts toward driver->unreleased */
    QUIET = 1 << 23,       /* needs no poll until modified: a spent one-shot, or a bad fd */
    HALF_CLOSED = 1 << 24, /* a one-shot poll would end at once with RDHUP, wanted or not */
    REMOVED = 1 << 25,
    VIA_RELAY = 1 << 26, /* the last poll was of a relay, which says only that there is news */
    READS_DATAGRAMS = 1 << 27, /* TL_DATAGRAM_READER */
};

enum {
    LARGE_BATCH = 16, /* from which multishot is the cheaper method */
    SMALL_TURNS = 8,  /* in a row before going back */
    CHECKS = 256,     /* in one poll(2) */
};

static void clear(tl_watch *watch, uint32_t bits)
{
    watch->state &= ~bits;
}

static void push(struct queue *queue, tl_watch *watch)
{
    *queue->end = watch;
    queue->end = &watch->link;
    queue->length++;
}

static tl_watch *pop(struct queue *queue)
{
    assert(queue->length > 0 && queue->first->state & QUEUED);
    tl_watch *watch = queue->first;
    queue->first = watch->link;
    queue->end = --queue->length ? queue->end : &queue->first;
    return watch;
}

/* A watch in either queue is looked at soon, and moved to the other if need be. */
static inline void enqueue(tl_driver *driver, struct queue *queue, tl_watch *watch)
{
    if (unlikely(watch->state & QUEUED))
        return;
    watch->state |= QUEUED;
    driver->dead += (watch->state & REMOVED) != 0;
    tl_watch_pin(watch);
    push(queue, watch);
}

static inline void dequeued(tl_driver *driver, tl_watch *watch)
{
    clear(watch, QUEUED);
    driver->dead -= (watch->state & REMOVED) != 0;
    tl_watch_unpin(driver->host, watch);
}

static bool needs_poll(const tl_watch *watch)
{
    return watch->wanted && !(watch->state & QUIET);
}

static bool needs_cancel(const tl_watch *watch)
{
    return (watch->state & (ARMED | OUTDATED | CANCELLING)) == (ARMED | OUTDATED);
}

/* Never POLL_REMOVE: aimed at a poll that has just been woken it says -EALREADY, and a multishot
 * one lives on. */
static bool cancel(tl_driver *driver, tl_watch *watch)
{
    if (!needs_cancel(watch))
        return true;
    struct io_uring_sqe *sqe = next_sqe(driver, &driver->ring);
    if (!sqe)
        return false;
    io_uring_prep_cancel64(sqe, tagged(watch, TAG_WATCH), 0);
    sqe->flags |= IOSQE_CQE_SKIP_SUCCESS;
    sqe->user_data = TAG_IGNORE;
    watch->state |= CANCELLING;
    return true;
}

/* If there is no fd or memory for a relay, the poll stays on the socket itself. */
static void divert(tl_driver *driver, tl_watch *watch, struct io_uring_sqe *sqe)
{
    clear(watch, VIA_RELAY);
    int relay = tl__uring_relay_for_watch(driver, watch);
    if (relay < 0)
        return;
    io_uring_prep_poll_add(sqe, relay, POLLIN);
    watch->state |= VIA_RELAY;
}

static bool arm(tl_driver *driver, tl_watch *watch)
{
    assert((watch->state & (QUEUED | ARMED | REMOVED)) == QUEUED && watch->pins > 0);
    struct io_uring_sqe *sqe = next_sqe(driver, &driver->ring);
    if (!sqe)
        return false;
    uint32_t wanted = watch->wanted;
    /* TCP's wake-up for urgent data lacks PRI; it shares RDBAND with ordinary data. */
    uint32_t mask = (wanted & TL_CONDITIONS) | (wanted & TL_PRIORITY ? POLLRDBAND : 0) |
                    (wanted & TL_EXCLUSIVE ? EPOLLEXCLUSIVE : 0);
    io_uring_prep_poll_add(sqe, watch->fd, mask);
    if (unlikely(watch->state & (PEERLESS | HAS_RELAYS)))
        divert(driver, watch, sqe);
    sqe->user_data = tagged(watch, TAG_WATCH);
    if ((wanted & (TL_EDGE | TL_ONESHOT)) == TL_EDGE || watch->state & HALF_CLOSED ||
        (driver->large_turns && !(wanted & TL_MODES))) {
        sqe->len = IORING_POLL_ADD_MULTI;
        watch->state |= MULTISHOT;
    }
    watch->state |= ARMED;
    return true;
}

void tl__uring_arm(tl_driver *driver)
{
    while (driver->dirty.length) {
        tl_watch *watch = driver->dirty.first;
        bool has_news = watch->state & (SEEN | CHECK);
        bool lacks_poll = !has_news && !(watch->state & ARMED) && needs_poll(watch);
        if (unlikely(!(likely(lacks_poll) ? arm(driver, watch) : cancel(driver, watch))))
            return;
        pop(&driver->dirty);
        if (likely(lacks_poll))
            clear(watch, QUEUED); /* the queue's pin is now the poll's */
        else if (has_news)
            push(&driver->ready, watch);
        else
            dequeued(driver, watch);
    }
}

bool tl__uring_arming_allocates(const tl_driver *driver)
{
    const tl_watch *watch = driver->dirty.first;
    for (size_t left = driver->dirty.length; left; left--, watch = watch->link)
        if (watch->state & PEERLESS && needs_poll(watch))
            return true;
    return false;
}

/* The conditions in a poll's result that its watch is to be told of. */
static inline uint32_t reportable(const tl_watch *watch, int result)
{
    return (uint32_t)result & ((watch->wanted & TL_CONDITIONS) | TL_ERROR | TL_HANGUP);
}

static void note_result(tl_watch *watch, int result)
{
    if (unlikely(result < 0)) {
        if (result != -ECANCELED && result != -ENOMEM && result != -EAGAIN)
            watch->state |= QUIET; /* closed before its delete */
        return;
    }
    uint32_t seen = reportable(watch, result);
    if (unlikely(!seen) && result & POLLRDHUP)
        watch->state |= HALF_CLOSED;
    if (unlikely(watch->state & READS_DATAGRAMS) && watch->wanted == (TL_READ | TL_EDGE)) {
        watch->state |= TL_READ;
        return;
    }
    /* A wake-up's bits are passed on unchecked, and a socket's has PRI and RDBAND for any data.
     * Other files must be believed, since some, such as /proc/self/mounts, tell only the first who
     * asks. */
    watch->state |=
        unlikely(((uint32_t)result & POLLRDBAND) | (watch->state & VIA_RELAY)) ? CHECK : seen;
}

void tl__uring_polled(tl_driver *driver, tl_watch *watch, int result, bool more)
{
    assert(watch->state & ARMED && watch->pins > 0 && (!more || watch->state & MULTISHOT));
    if (likely(!(watch->state & OUTDATED))) /* or else its successor will check the level */
        note_result(watch, result);
    if (likely(watch->state & (SEEN | CHECK)))
        enqueue(driver, &driver->ready, watch);
    else if (!more && needs_poll(watch))
        enqueue(driver, &driver->dirty, watch);
    if (more)
        return;
    driver->unreleased -= (watch->state & UNRELEASED) != 0;
    clear(watch, ARMED | MULTISHOT | OUTDATED | CANCELLING | UNRELEASED);
    tl_watch_unpin(driver->host, watch);
}

/* What tl__uring_polled and tl__uring_collect come to, for a watch that nothing has happened to
 * since it was armed. */
bool tl__uring_report_alone(tl_driver *driver, tl_watch *watch, int result, bool more,
                            tl_ready *record)
{
    assert(!driver->ready.length);
    uint32_t ready = reportable(watch, result);
    uint32_t mode = more ? TL_EDGE : 0;
    if (unlikely(watch->state != (more ? ARMED | MULTISHOT : ARMED) ||
                 (watch->wanted & TL_MODES) != mode || result < 0 || result & POLLRDBAND ||
                 !ready || driver->large_turns))
        return false;
    *record = (tl_ready){.ready = ready, .watch = watch};
    if (!more) {
        watch->state = QUEUED; /* the poll's pin is now the queue's */
        push(&driver->dirty, watch);
    }
    return true;
}

static void outdate(tl_watch *watch)
{
    clear(watch, SEEN | CHECK);
    if (watch->state & ARMED)
        watch->state |= OUTDATED;
}

/* Sees to what the next turn needs of a watch that is being reported. */
static inline void reported(const tl_driver *driver, tl_watch *watch)
{
    bool level = !(watch->wanted & (TL_EDGE | TL_ONESHOT));
    if (unlikely(watch->wanted & TL_ONESHOT)) {
        watch->state |= QUIET;
        outdate(watch);
    } else if (unlikely(level & ((watch->state & ARMED) != 0))) {
        if (driver->large_turns || watch->state & HALF_CLOSED)
            watch->state |= CHECK;
        else
            outdate(watch);
    }
}

/* Ends a watch's stay in the ready queue, with a record if there is anything to put in one. */
static inline int conclude(tl_driver *driver, tl_watch *watch, uint32_t ready, tl_ready *record)
{
    clear(watch, SEEN | CHECK);
    if (likely(ready)) {
        *record = (tl_ready){.ready = ready, .watch = watch};
        reported(driver, watch);
    }
    if (watch->state & CHECK || (watch->state & ARMED ? needs_cancel(watch) : needs_poll(watch)))
        push(&driver->dirty, watch);
    else
        dequeued(driver, watch);
    return ready != 0;
}

struct checks {
    nfds_t count;
    tl_watch *watches[CHECKS];
    struct pollfd fds[CHECKS];
};

static int run_checks(tl_driver *driver, struct checks *checks, tl_ready *records)
{
    driver->host->syscalls++;
    bool failed = poll(checks->fds, checks->count, 0) < 0;
    int count = 0;
    for (nfds_t i = 0; i < checks->count; i++) {
        if (failed)
            outdate(checks->watches[i]); /* a new poll checks as well */
        uint32_t ready = ((uint16_t)checks->fds[i].revents & ~(uint32_t)POLLNVAL) |
                         (checks->watches[i]->state & TL_PRIORITY);
        count += conclude(driver, checks->watches[i], ready, records + count);
    }
    checks->count = 0;
    return count;
}

static int check_relay(tl_driver *driver, tl_watch *watch, tl_ready *record)
{
    int ready = tl__uring_relay_check(driver, watch);
    if (ready < 0)
        outdate(watch);
    return conclude(driver, watch, ready < 0 ? 0 : (uint32_t)ready, record);
}

static bool needs_check(tl_driver *driver, const tl_watch *watch)
{
    if (driver->stale) {
        driver->stale--;
        return watch->state & (SEEN | CHECK);
    }
    return watch->state & CHECK && watch->wanted & TL_CONDITIONS & ~watch->state;
}

static NOINLINE int collect_with_checks(tl_driver *driver, tl_ready *records, int capacity)
{
    struct checks checks;
    checks.count = 0;
    int count = 0;
    while (driver->ready.length && count + (int)checks.count < capacity) {
        tl_watch *watch = pop(&driver->ready);
        if (!needs_check(driver, watch)) {
            count += conclude(driver, watch, watch->state & SEEN, records + count);
        } else if (watch->state & VIA_RELAY) {
            count += check_relay(driver, watch, records + count);
        } else {
            checks.watches[checks.count] = watch;
            checks.fds[checks.count++] =
                (struct pollfd){.fd = watch->fd, .events = (short)(watch->wanted & TL_CONDITIONS)};
        }
        if (checks.count && (checks.count == CHECKS || !driver->ready.length ||
                             count + (int)checks.count == capacity))
            count += run_checks(driver, &checks, records + count);
    }
    return count;
}

int tl__uring_collect(tl_driver *driver, tl_ready *records, int capacity)
{
    struct queue *ready = &driver->ready;
    driver->large_turns = unlikely(ready->length >= LARGE_BATCH)
                              ? SMALL_TURNS
                              : driver->large_turns - (driver->large_turns > 0);
    int count = 0;
    do {
        if (unlikely(driver->stale | (ready->first->state & CHECK))) {
            count += collect_with_checks(driver, records + count, capacity - count);
            break;
        }
        tl_watch *watch = pop(ready);
        count += conclude(driver, watch, watch->state & SEEN, records + count);
    } while (unlikely(ready->length) && count < capacity);
    driver->stale = ready->length;
    return count;
}

/* A poll would call a regular file ready for ever, and report a bad fd only later. One call says
 * that an fd is open, that it is a socket and so can be polled, and whether it has a peer. */
static int check_fd(tl_driver *driver, tl_watch *watch)
{
    struct sockaddr peer;
    driver->host->syscalls++;
    int error = getpeername(watch->fd, &peer, &(socklen_t){sizeof peer}) < 0 ? errno : 0;
    if (error == ENOTCONN && !(watch->state & HAS_RELAYS))
        watch->state |= PEERLESS;
    if (!error || error == ENOTCONN || (error == ENOTSOCK && !watch->wanted))
        return 0;
    driver->host->syscalls++;
    if (!watch->wanted)
        return fcntl(watch->fd, F_GETFD) < 0 ? -EBADF : 0;
    if (epoll_ctl(driver->scratch, EPOLL_CTL_DEL, watch->fd, NULL) < 0 && errno != ENOENT)
        return -errno;
    return 0;
}

int tl__uring_add(tl_driver *driver, tl_watch *watch)
{
    uint64_t flags = tl_watch_flags(driver->host, watch);
    int error = flags & TL_CONNECTED_FD ? 0 : check_fd(driver, watch);
    if (error)
        return error;
    clear(watch, READS_DATAGRAMS);
    if (unlikely(flags & TL_DATAGRAM_READER))
        watch->state |= READS_DATAGRAMS | PEERLESS;
    driver->dead -= (watch->state & (QUEUED | REMOVED)) == (QUEUED | REMOVED);
    clear(watch, REMOVED | QUIET | HALF_CLOSED);
    if (watch->wanted)
        enqueue(driver, &driver->dirty, watch);
    return 0;
}

int tl__uring_modify(tl_driver *driver, tl_watch *watch, uint32_t before)
{
    int error = before ? 0 : check_fd(driver, watch);
    if (error)
        return error;
    clear(watch, QUIET | HALF_CLOSED);
    outdate(watch);
    enqueue(driver, &driver->dirty, watch);
    return 0;
}

void tl__uring_remove(tl_driver *driver, tl_watch *watch, uint32_t before)
{
    (void)before;
    watch->state |= REMOVED;
    clear(watch, PEERLESS | VIA_RELAY | WRITES_PLAINLY);
    driver->dead += (watch->state & QUEUED) != 0;
    outdate(watch);
    if ((watch->state & (ARMED | UNRELEASED)) == ARMED) {
        watch->state |= UNRELEASED;
        driver->unreleased++;
    }
    if (!cancel(driver, watch)) {
        enqueue(driver, &driver->dirty, watch);
        driver->missed_cancel = true;
    }
    if (unlikely(watch->state & HAS_RELAYS))
        tl__uring_relay_remove(driver, watch);
}

static void purge(tl_driver *driver, struct queue *queue)
{
    for (size_t left = queue->length; left; left--) {
        tl_watch *watch = pop(queue);
        bool missed = watch->state & UNRELEASED && !cancel(driver, watch);
        driver->missed_cancel |= missed;
        if (watch->state & REMOVED && !missed)
            dequeued(driver, watch);
        else
            push(queue, watch);
    }
}

void tl__uring_purge(tl_driver *driver)
{
    /* Only when it frees at least half of what it walks, so that a delete takes constant time. */
    if (!driver->missed_cancel && driver->dead * 2 < driver->dirty.length + driver->ready.length)
        return;
    driver->missed_cancel = false;
    purge(driver, &driver->dirty);
    purge(driver, &driver->ready);
}
