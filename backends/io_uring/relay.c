/* Keeping listeners, and datagram sockets that have no peer, out of the ring.
 *
 * A request that waits in a ring holds its file. The ring of a killed process lives on for some
 * milliseconds, or for as long as a forked child has it, and meanwhile a successor cannot bind the
 * address. An epoll set holds no file. So such a socket is the one member of a set, its relay, and
 * the ring polls that.
 *
 * An accept or a receive is linked behind that poll. It looks its fd up only when the poll has
 * ended, and never waits, so it holds the file for no longer than a system call would, and costs
 * no system call of its own. */
#include <assert.h>
#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "backends/io_uring/kernel.h"
#include "backends/io_uring/request.h"

/* A socket's relays, each -1 until it is needed. There are two, since a set is ready for everyone
 * if it is for anyone. */
struct relays {
    int for_watch;
    uint32_t watched; /* the conditions in that one */
    int for_input;
    bool listens;
    tl_request *request; /* that waits on for_input */
};

/* Edge-triggered, but a poll of the set goes by the level until epoll_wait takes the event. */
#define INPUT_EVENTS (EPOLLIN | EPOLLRDHUP | EPOLLET)

static const struct relays no_relays = {.for_watch = -1, .for_input = -1};

static struct relays *relays_of(const tl_driver *driver, const tl_watch *watch)
{
    assert(watch->state & HAS_RELAYS && (size_t)watch->fd < driver->relays_capacity);
    return &driver->relays[watch->fd];
}

static int reserve(tl_driver *driver, tl_watch *watch, bool listens)
{
    size_t had = driver->relays_capacity;
    if ((size_t)watch->fd >= had) {
        const tl_allocator *allocator = &driver->host->allocator;
        size_t capacity = 2 * (size_t)watch->fd + 1;
        struct relays *relays = allocator->alloc(allocator->arg, capacity * sizeof *relays);
        if (!relays)
            return -ENOMEM;
        for (size_t fd = 0; fd < capacity; fd++)
            relays[fd] = fd < had ? driver->relays[fd] : no_relays;
        if (had)
            allocator->free(allocator->arg, driver->relays);
        driver->relays = relays;
        driver->relays_capacity = capacity;
    }
    driver->relays[watch->fd].listens = listens;
    watch->state = (watch->state & ~(uint32_t)PEERLESS) | HAS_RELAYS;
    return 0;
}

/* The value of an option, or a negative errno. */
static int socket_option(tl_driver *driver, int fd, int name)
{
    int value = 0;
    socklen_t size = sizeof value;
    driver->host->syscalls++;
    return getsockopt(fd, SOL_SOCKET, name, &value, &size) < 0 ? -errno : value;
}

/* Settles whether a socket with no peer is one to relay, or only has yet to connect. */
static bool has_relays(tl_driver *driver, tl_watch *watch)
{
    if (watch->state & PEERLESS) {
        bool listens = socket_option(driver, watch->fd, SO_ACCEPTCONN) > 0;
        /* Behind a relay, the ring would never learn which device to poll for the datagrams. */
        if (listens ||
            (!driver->tracks_napi && socket_option(driver, watch->fd, SO_TYPE) == SOCK_DGRAM))
            (void)reserve(driver, watch, listens);
        else
            watch->state &= ~(uint32_t)PEERLESS;
    }
    return watch->state & HAS_RELAYS;
}

static int control(tl_driver *driver, int relay, int op, const tl_watch *watch, uint32_t events)
{
    driver->host->syscalls++;
    return epoll_ctl(relay, op, watch->fd, &(struct epoll_event){.events = events}) < 0 ? -errno
                                                                                        : 0;
}

static void close_relay(int *relay)
{
    if (*relay >= 0)
        close(*relay);
    *relay = -1;
}

static int open_relay(tl_driver *driver, int *relay, const tl_watch *watch, uint32_t events)
{
    driver->host->syscalls++;
    if ((*relay = epoll_create1(EPOLL_CLOEXEC)) < 0)
        return -errno;
    int error = control(driver, *relay, EPOLL_CTL_ADD, watch, events);
    if (error)
        close_relay(relay);
    return error;
}

/* The conditions of the set's member, or a negative errno. */
static int take_event(tl_driver *driver, int relay)
{
    struct epoll_event event = {0};
    driver->host->syscalls++;
    return epoll_wait(relay, &event, 1, 0) < 0 ? -errno : (int)event.events;
}

int tl__uring_relay_for_watch(tl_driver *driver, tl_watch *watch)
{
    if (!has_relays(driver, watch))
        return -1;
    struct relays *relays = relays_of(driver, watch);
    uint32_t conditions = watch->wanted & TL_CONDITIONS;
    if (relays->for_watch >= 0 && relays->watched != conditions &&
        control(driver, relays->for_watch, EPOLL_CTL_MOD, watch, conditions))
        close_relay(&relays->for_watch);
    if (relays->for_watch < 0)
        (void)open_relay(driver, &relays->for_watch, watch, conditions);
    relays->watched = conditions;
    return relays->for_watch;
}

int tl__uring_relay_check(tl_driver *driver, const tl_watch *watch)
{
    return take_event(driver, relays_of(driver, watch)->for_watch);
}

static bool has_input_relay(const tl_driver *driver, const tl_watch *watch, bool listens)
{
    const struct relays *relays = watch->state & HAS_RELAYS ? relays_of(driver, watch) : &no_relays;
    return relays->for_input >= 0 && relays->listens == listens;
}

static int open_for_input(tl_driver *driver, const tl_watch *watch)
{
    return open_relay(driver, &relays_of(driver, watch)->for_input, watch, INPUT_EVENTS);
}

/* A receive goes to the socket itself if there is no relay to be had, or to fail on a listener. */
bool tl__uring_relay_takes(tl_driver *driver, const tl_request *request)
{
    if (request->kind == TL_REQ_ACCEPT)
        return true;
    tl_watch *watch = request->watch;
    if (request->kind != TL_REQ_RECV_STREAM && request->flags & MSG_OOB)
        return false; /* readiness says nothing of it */
    if (has_input_relay(driver, watch, false))
        return true;
    return has_relays(driver, watch) && !relays_of(driver, watch)->listens &&
           open_for_input(driver, watch) == 0;
}

static int accept_now(tl_driver *driver, const tl_request *request)
{
    driver->host->syscalls++;
    int fd = accept4(request->watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

/* Before Linux 6.10 a linked request takes its file as it is submitted, and an accept cannot be
 * told not to wait. */
static bool can_link(const tl_driver *driver, const tl_request *request)
{
    return driver->ring.features & FEAT_LINUX_6_10 && !is_plain_stream(request);
}

bool tl__uring_relay_submit(tl_driver *driver, tl_request *request)
{
    tl_watch *watch = request->watch;
    if (request->kind == TL_REQ_ACCEPT && !has_input_relay(driver, watch, true)) {
        /* Only a listener says -EAGAIN. */
        int result = accept_now(driver, request);
        if (result != -EAGAIN) {
            tl_request_backlogged(request);
            tl__uring_complete(driver, request, result);
            return true;
        }
        if (reserve(driver, watch, true) || open_for_input(driver, watch))
            return tl__uring_postpone(driver, request);
    }
    bool linked = can_link(driver, request);
    if (!tl__uring_reserve_sqes(driver, &driver->ring, 1 + linked))
        return false;
    struct relays *relays = relays_of(driver, watch);
    assert(!relays->request);
    relays->request = request;
    request->state |= RELAYED;
    struct io_uring_sqe *sqe = take_sqe(driver, &driver->ring);
    io_uring_prep_poll_add(sqe, relays->for_input, POLLIN);
    sqe->user_data = tagged(request, TAG_REQUEST);
    if (linked) {
        /* The pair has one CQE: the poll's if that fails, and otherwise the second's. */
        sqe->flags |= IOSQE_IO_LINK | IOSQE_CQE_SKIP_SUCCESS;
        prepare_sqe(driver, take_sqe(driver, &driver->ring), request);
    }
    return true;
}

/* The relay was ready and the socket had nothing. Somebody else may have been quicker, but it may
 * also be a condition that lasts. After this a full error queue is quiet until the next event. A
 * socket that has been shut down is readable for ever, yet says EAGAIN. */
static int after_vain_try(tl_driver *driver, const tl_request *request)
{
    struct relays *relays = relays_of(driver, request->watch);
    int events = take_event(driver, relays->for_input);
    if (events <= 0)
        return -EAGAIN;
    if (events == EPOLLERR)
        return tl__uring_take_error(driver, request);
    if (control(driver, relays->for_input, EPOLL_CTL_MOD, request->watch, INPUT_EVENTS))
        close_relay(&relays->for_input); /* a new one looks at the level too */
    if (!(events & EPOLLRDHUP))
        return -EAGAIN;
    return request->kind == TL_REQ_ACCEPT ? -EINVAL : 0;
}

/* Ends a request with the result of its system call. */
static void conclude(tl_driver *driver, tl_request *request, int result, bool backlogged)
{
    if (result == -EAGAIN && !(request->state & UNWANTED))
        result = after_vain_try(driver, request);
    else if (result > 0 && request->kind == TL_REQ_RECV_STREAM)
        result = -EAGAIN;
    if (request->kind == TL_REQ_ACCEPT && result >= 0 && backlogged)
        tl_request_backlogged(request);
    tl__uring_complete(driver, request, result);
}

static bool receive_in_ring(tl_driver *driver, tl_request *request)
{
    struct io_uring_sqe *sqe = next_sqe(driver, &driver->ring);
    if (!sqe)
        return false;
    request->state |= WAS_WOKEN;
    relays_of(driver, request->watch)->request = request;
    prepare_sqe(driver, sqe, request);
    return true;
}

/* Makes the call that the poll did not make. */
static void try_now(tl_driver *driver, tl_request *request)
{
    if (request->state & UNWANTED)
        tl__uring_complete(driver, request, -ECANCELED);
    else if (request->kind == TL_REQ_ACCEPT)
        conclude(driver, request, accept_now(driver, request), true);
    else if (!(is_plain_stream(request) ? tl__uring_receive_plainly(driver, request)
                                        : receive_in_ring(driver, request)))
        conclude(driver, request, -EAGAIN, false);
}

void tl__uring_relay_completed(tl_driver *driver, tl_request *request, int result, uint32_t flags)
{
    if (request->watch->state & HAS_RELAYS)
        relays_of(driver, request->watch)->request = NULL;
    /* A pair whose second SQE is malformed says only -ECANCELED. Alone, it gives its error. */
    bool untried = can_link(driver, request) ? result == -ECANCELED : result >= 0;
    if (untried && !(request->state & WAS_WOKEN))
        try_now(driver, request);
    else
        conclude(driver, request, result, flags & IORING_CQE_F_SOCK_NONEMPTY);
}

void tl__uring_relay_remove(tl_driver *driver, tl_watch *watch)
{
    struct relays *relays = relays_of(driver, watch);
    /* What is linked behind a poll still names the fd, so it is seen out at once. The program may
     * then put another file under that number, to free the address without waiting for on_drop. */
    if (relays->request && tl__uring_cancel(driver, relays->request)) {
        relays->request->state |= AWAITED;
        driver->unreleased++;
    }
    tl__uring_release(driver);
    close_relay(&relays->for_watch);
    close_relay(&relays->for_input);
    *relays = no_relays;
    watch->state &= ~(uint32_t)HAS_RELAYS;
}

void tl__uring_relays_close(tl_driver *driver, bool forked)
{
    for (size_t fd = 0; fd < driver->relays_capacity; fd++) {
        close_relay(&driver->relays[fd].for_watch);
        close_relay(&driver->relays[fd].for_input);
    }
    if (driver->relays && !forked)
        driver->host->allocator.free(driver->host->allocator.arg, driver->relays);
}
