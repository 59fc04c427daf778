/* What Linux offers UDP, where not every libc's headers have it. */
#ifndef THINLOOP_CORE_NET_UDP_KERNEL_H
#define THINLOOP_CORE_NET_UDP_KERNEL_H

#include <stdint.h>

enum {
    OPTION_UDP_SEGMENT = 103,       /* GSO, from Linux 4.18 */
    OPTION_UDP_GRO = 104,           /* 5.0 */
    OPTION_IPV6_MULTICAST_ALL = 29, /* 4.20 */

    MOST_SEGMENTS = 64, /* in one send with GSO; newer kernels take more */

    ORIGIN_ICMP = 2,
    ORIGIN_ICMP6 = 3,
};

/* struct sock_extended_err, which an entry of the error queue begins with. */
typedef struct {
    uint32_t error;
    uint8_t origin, type, code, padding;
    uint32_t info, data;
} extended_error;

#endif
