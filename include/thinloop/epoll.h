/* Defines the options of the epoll backend. */
#ifndef THINLOOP_EPOLL_H
#define THINLOOP_EPOLL_H

#include <thinloop/loop.h>

TL_BEGIN_DECLS_

/* The options of the epoll backend. Pass `&opts.base` as tl_loop_opts.backend_opts.
 *
 * If `busy_poll_us` is set, the kernel busy-polls the network device's queue while the loop waits
 * or spins. The fields are passed to the EPIOCSPARAMS ioctl. Before Linux 6.9, setting any of them
 * makes tl_loop_new fail with -EOPNOTSUPP. */
typedef struct {
    tl_backend_opts base;
    uint32_t busy_poll_us; /* how long the kernel busy-polls, in microseconds */
    /* How many packets the kernel takes per round of polling. A value above 64 needs CAP_NET_ADMIN,
     * without which tl_loop_new fails with -EPERM. */
    uint16_t busy_poll_budget;
    uint16_t prefer_busy_poll; /* set to 1 to keep the device's interrupts off while polling */
} tl_epoll_opts;

/* Returns the default options of the epoll backend. */
static inline tl_epoll_opts tl_epoll_defaults(void)
{
    tl_epoll_opts opts = TL_ZERO_;
    opts.base.struct_size = sizeof opts;
    opts.base.backend = "epoll";
    return opts;
}

TL_END_DECLS_

#endif
