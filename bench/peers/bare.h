/* What the hand-written epoll loops share. */
#ifndef BENCH_PEERS_BARE_H
#define BENCH_PEERS_BARE_H

#include <errno.h>
#include <sys/epoll.h>

#include "bench/harness/base.h"

enum {
    BARE_BATCH = 1024
};

static inline void watch_readable(int epoll, int fd, epoll_data_t data)
{
    SYS(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, data}));
}

static inline int wait_for_events(int epoll, struct epoll_event events[static BARE_BATCH],
                                  int timeout_ms)
{
    int count = epoll_wait(epoll, events, BARE_BATCH, timeout_ms);
    return count < 0 && errno != EINTR ? checked_errno(count, "epoll_wait") : count;
}

#endif
