/* Bare epoll loops: the least that can do the work, with no thought for lifetimes. */
#include "bench/peers/bare.h"

#include <unistd.h>

#include "bench/scenarios/client.h"
#include "bench/scenarios/dispatch.h"

static struct epoll_event events[BARE_BATCH];

static void dispatch(dispatch_load *load)
{
    int epoll = SYS(epoll_create1(EPOLL_CLOEXEC));
    for (source *s = load->sources; s < load->sources + load->count; s++)
        watch_readable(epoll, s->fd, (epoll_data_t){.ptr = s});
    for (;;)
        for (int i = 0, count = wait_for_events(epoll, events, -1); i < count; i++)
            source_ready(events[i].data.ptr);
}

static void accept_one(int epoll, int listener)
{
    int fd = SYS(accept4(listener, NULL, NULL, SOCK_CLOEXEC));
    watch_readable(epoll, fd, (epoll_data_t){.fd = fd});
}

/* The send may block, which only a client that always reads makes safe. */
static void echo_once(int fd)
{
    static char buffer[BLOCK_SIZE];
    ssize_t size = recv(fd, buffer, sizeof buffer, 0);
    if (size <= 0 || send(fd, buffer, (size_t)size, 0) != size)
        close(fd);
}

static void serve(int listener, int timeout_ms)
{
    int epoll = SYS(epoll_create1(EPOLL_CLOEXEC));
    watch_readable(epoll, listener, (epoll_data_t){.fd = listener});
    for (;;) {
        for (int i = 0, count = wait_for_events(epoll, events, timeout_ms); i < count; i++) {
            if (events[i].data.fd == listener)
                accept_one(epoll, listener);
            else
                echo_once(events[i].data.fd);
        }
    }
}

static void echo(int listener)
{
    serve(listener, -1);
}

static void echo_spinning(int listener)
{
    serve(listener, 0);
}

const peer bare_spin_peer = {.name = "bare-spin", .echo = echo_spinning};
const peer bare_peer = {.name = "bare", .dispatch = dispatch, .echo = echo};
