/* The epoll backend's options. */
#ifndef THINLOOP_EPOLL_H
#define THINLOOP_EPOLL_H

#include <thinloop/loop.h>

TL_BEGIN_DECLS_

/* Pass &opts.base as tl_loop_opts.backend_opts. With a time, the kernel busy-polls the network
 * device's queue while the loop waits or spins (EPIOCSPARAMS). Before Linux 6.9, setting any field
 * gives -EOPNOTSUPP. */
typedef struct {
    tl_backend_opts base;
    uint32_t busy_poll_us;     /* for how long */
    uint16_t busy_poll_budget; /* packets a round; above 64 needs CAP_NET_ADMIN (else -EPERM) */
    uint16_t prefer_busy_poll; /* 1: keep the device's interrupts off meanwhile */
} tl_epoll_opts;

/* The default options. */
static inline tl_epoll_opts tl_epoll_defaults(void)
{
    tl_epoll_opts opts = TL_ZERO_;
    opts.base.struct_size = sizeof opts;
    opts.base.backend = "epoll";
    return opts;
}

TL_END_DECLS_

#endif
