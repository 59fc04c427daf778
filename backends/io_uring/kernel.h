/* What kernels have gained since liburing 2.3, under names that later headers will not clash with.
 * Each is probed at run time. */
#ifndef THINLOOP_BACKENDS_IO_URING_KERNEL_H
#define THINLOOP_BACKENDS_IO_URING_KERNEL_H

#include <liburing.h>
#include <stdint.h>

/* Linux 6.7: IORING_OP_READ_MULTISHOT. Used from 6.10, which has the feature bit below. */
#define OP_READ_MULTISHOT 49

/* Linux 6.9: IORING_OP_FTRUNCATE. Used from 6.10 too. */
#define OP_FTRUNCATE 55

/* Linux 6.9: IORING_REGISTER_NAPI and struct io_uring_napi. */
#define REGISTER_NAPI 27u
#define LONGEST_NAPI_US 10000u /* newer kernels cut a longer time down to this */

struct napi {
    uint32_t busy_poll_us;
    uint8_t prefer_busy_poll;
    uint8_t reserved[11];
};

/* Linux 6.10: IORING_FEAT_RECVSEND_BUNDLE. The same release taught accept to set
 * IORING_CQE_F_SOCK_NONEMPTY. */
#define FEAT_LINUX_6_10 (1u << 14)

/* Linux 6.10: IORING_ACCEPT_DONTWAIT. */
#define ACCEPT_DONTWAIT (1u << 1)

/* Linux 6.15: IORING_FEAT_NO_IOWAIT and IORING_ENTER_NO_IOWAIT. */
#define FEAT_NO_IOWAIT (1u << 17)
#define ENTER_NO_IOWAIT (1u << 7)

/* TIME_NS_INIT_INO, a constant since time namespaces came in Linux 5.6. */
#define TIME_NS_INIT_INODE 0xeffffffau

/* Linux 6.17: a multishot receive ends once it has as many bytes as the SQE's optlen says. Earlier
 * kernels know the field as file_index, and answer -EINVAL. */
static inline void limit_multishot(struct io_uring_sqe *sqe, uint32_t bytes)
{
    sqe->file_index = bytes;
}

#endif
