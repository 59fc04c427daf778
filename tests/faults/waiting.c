/* Scenarios in which waiting takes fds or memory: on a socket with no peer, and by backing off. */
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/faults/sweep.h"

static tl_op op;
static int outcome;

static void on_done(tl_ctx *ctx UNUSED, void *self UNUSED, tl_op *done UNUSED,
                    const tl_result *result)
{
    outcome = result->error;
    if (result->fd >= 0)
        for_this_run(result->fd);
    ok(result->error);
    finished();
}

static int open_socket(int type)
{
    int fd;
    SPARED(fd = socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    return for_this_run(fd);
}

/* With only a family, it is given an abstract name. */
static int open_served(int type)
{
    int fd = open_socket(type);
    SPARED(SYS(bind(fd, &(struct sockaddr){.sa_family = AF_UNIX}, sizeof(sa_family_t))));
    if (type == SOCK_STREAM)
        SPARED(SYS(listen(fd, 1)));
    return fd;
}

static void let_it_wait(void)
{
    for (int i = 0; i < 3; i++)
        ok(tl_loop_run_once(fx.loop, 0));
}

static void connect_and_send(int served, int type)
{
    struct sockaddr_storage name;
    socklen_t size = sizeof name;
    int fd = open_socket(type);
    let_it_wait();
    SPARED(SYS(getsockname(served, (struct sockaddr *)&name, &size)));
    SPARED(SYS(connect(fd, (struct sockaddr *)&name, size)));
    SPARED(put(fd, "x"));
}

static bool await_outcome(void)
{
    TURN_UNTIL(!tl_op_in_flight(&op));
    return outcome == 0;
}

static bool watch_a_listener(void)
{
    int fd = open_served(SOCK_STREAM);
    tl_sub sub;
    calls = 0;
    if (!add_for_this_run(tl_sub_make(fd, TL_READ, count_and_pause), &sub))
        return false;
    connect_and_send(fd, SOCK_STREAM);
    TURN_UNTIL(calls == 1);
    return true;
}

SWEEP(a_watched_listener, watch_a_listener)

static bool serve_one(int type)
{
    static char byte;
    int fd = open_served(type);
    tl_sub sub;
    op = tl_op_make(on_done);
    if (!add_for_this_run(tl_sub_make(fd, 0, NULL), &sub) ||
        !started(type == SOCK_STREAM ? tl_accept(fx.ctx, sub, &op)
                                     : tl_recv(fx.ctx, sub, &op, &byte, 1, 0)))
        return false;
    connect_and_send(fd, type);
    return await_outcome();
}

static bool accept_late(void)
{
    return serve_one(SOCK_STREAM);
}

SWEEP(an_accept_that_waits, accept_late)

static bool receive_late(void)
{
    return serve_one(SOCK_DGRAM);
}

SWEEP(a_receive_that_waits_for_a_datagram, receive_late)

static bool write_too_much(void)
{
    static const eventfd_t large = UINT64_MAX - 1;
    int fd = eventfd_for_this_run(1);
    tl_sub sub;
    op = tl_op_make(on_done);
    if (!add_for_this_run(tl_sub_make(fd, 0, NULL), &sub) ||
        !started(tl_write(fx.ctx, sub, &op, &large, sizeof large)))
        return false;
    let_it_wait();
    SPARED(drain(fd));
    return await_outcome();
}

SWEEP(a_write_that_backs_off, write_too_much)
