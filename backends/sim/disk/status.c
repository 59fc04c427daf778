/* What stat(2) and statx(2) say. */
#include <sys/sysmacros.h>
#include <unistd.h>

#include "backends/sim/disk/inode.h"
#include "backends/sim/net/net.h"

enum {
    DEVICE_MAJOR = 240,     /* kept for local use */
    FIRST_DATE = 946684800, /* a world begins with the year 2000 */
};

/* Everything belongs to whoever runs the simulator, as a program that checks would expect. */
static struct stat status_of(const struct inode *inode)
{
    int64_t time = inode->changed_at - TL_SIM_EPOCH;
    struct timespec changed = {FIRST_DATE + time / TL_SEC, time % TL_SEC};
    return (struct stat){.st_dev = makedev(DEVICE_MAJOR, 0),
                         .st_ino = inode->number,
                         .st_mode = inode->mode,
                         .st_nlink =
                             (nlink_t)(is_directory(inode) ? 2 * inode->links : inode->links),
                         .st_uid = geteuid(),
                         .st_gid = getegid(),
                         .st_size = is_directory(inode) ? PAGE_BYTES : inode->size,
                         .st_blksize = PAGE_BYTES,
                         .st_blocks = (blkcnt_t)inode->pages_used * (PAGE_BYTES / SECTOR_SIZE),
                         .st_atim = changed,
                         .st_mtim = changed,
                         .st_ctim = changed};
}

static int status_at(tl_sim_host *host, int dir, const char *path, int flags, struct stat *out)
{
    struct socket *socket = NULL;
    if (!*path && flags & AT_EMPTY_PATH && dir >= FIRST_FD &&
        !tl__sim_socket_find(host, dir, &socket)) {
        *out = (struct stat){.st_mode = S_IFSOCK | ACCESSPERMS, .st_nlink = 1};
        return 0;
    }
    struct inode *inode = NULL;
    int error = tl__sim_resolve_existing(host, dir, path, flags, &inode);
    if (!error)
        *out = status_of(inode);
    return error;
}

int tl__sim_path_status(tl_sim_host *host, const char *path, struct stat *out)
{
    return status_at(host, AT_FDCWD, path, 0, out);
}

int tl__sim_fd_status(tl_sim_host *host, int fd, struct stat *out)
{
    return fd < 0 ? -EBADF : status_at(host, fd, "", AT_EMPTY_PATH, out);
}

int tl__sim_statx(tl_sim_host *host, const tl_paths *args, struct statx *out)
{
    if (args->flags & ~(AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_EMPTY_PATH | AT_STATX_SYNC_TYPE))
        return -EINVAL;
    struct stat status;
    int error = status_at(host, args->dir, args->path, args->flags, &status);
    if (error)
        return error;
    struct statx_timestamp changed = {.tv_sec = status.st_mtim.tv_sec,
                                      .tv_nsec = (uint32_t)status.st_mtim.tv_nsec};
    *out = (struct statx){.stx_mask = STATX_BASIC_STATS,
                          .stx_blksize = PAGE_BYTES,
                          .stx_nlink = (uint32_t)status.st_nlink,
                          .stx_uid = status.st_uid,
                          .stx_gid = status.st_gid,
                          .stx_mode = (uint16_t)status.st_mode,
                          .stx_ino = status.st_ino,
                          .stx_size = (uint64_t)status.st_size,
                          .stx_blocks = (uint64_t)status.st_blocks,
                          .stx_atime = changed,
                          .stx_ctime = changed,
                          .stx_mtime = changed,
                          .stx_dev_major = major(status.st_dev)};
    return 0;
}
