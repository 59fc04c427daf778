/* What Linux offers for files, where not every libc's headers have it. */
#ifndef THINLOOP_CORE_BASE_KERNEL_FILES_H
#define THINLOOP_CORE_BASE_KERNEL_FILES_H

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    RW_DSYNC = 0x2,  /* RWF_DSYNC */
    RW_NOWAIT = 0x8, /* RWF_NOWAIT */

    STATUS_USUAL = 0xfff,      /* STATX_BASIC_STATS and STATX_BTIME */
    STATUS_ALIGNMENT = 0x2000, /* STATX_DIOALIGN, from Linux 6.1 */
    STATUS_AS_CACHED = 0x4000, /* AT_STATX_DONT_SYNC */
};

/* struct statx. */
struct file_status {
    uint32_t mask, block_size;
    uint64_t attributes;
    uint32_t links, uid, gid;
    uint16_t mode;
    uint64_t inode, size;
    uint64_t unused[13];
    uint32_t memory_alignment, offset_alignment;
    uint64_t spare[12];
};

_Static_assert(sizeof(struct file_status) == 256, "the kernel fills in this much");

/* Unlike fstat(2), this never waits for a network file system's server. */
static inline int cached_status(int fd, struct file_status *out)
{
    long flags = AT_EMPTY_PATH | STATUS_AS_CACHED, mask = STATUS_USUAL | STATUS_ALIGNMENT;
    return syscall(SYS_statx, (long)fd, "", flags, mask, out) < 0 ? -errno : 0;
}

/* struct linux_dirent64, up to the name that follows it. The next begins at a multiple of 8. */
struct __attribute__((packed)) dir_record {
    uint64_t inode;
    int64_t next_position;
    uint16_t size;
    uint8_t type;
};

#endif
