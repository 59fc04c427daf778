/* A test's own files. */
#include <stdarg.h>
#include <unistd.h>

#include "backends/sim/disk/inode.h"
#include "tests/sim/shim/host.h"

static struct file *file_at(int fd)
{
    struct open_file *file = NULL;
    MUST(tl__sim_fd_find(host, fd, &file));
    EXPECT(tl__sim_file_of(file));
    return tl__sim_file_of(file);
}

/* Paths. */

static int open_path(int dir, const char *path, int flags, va_list arguments)
{
    if (strncmp(path, "/dev/", 5) == 0 || strncmp(path, "/proc/", 6) == 0)
        not_applicable("a simulated host has no /dev and no /proc");
    bool makes = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;
    tl_paths args = {
        .dir = dir, .path = path, .flags = flags, .mode = makes ? va_arg(arguments, mode_t) : 0};
    return (int)with_errno(tl__sim_open_path(host, &args));
}

WRAP(int, openat, int dir, const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    int fd = open_path(dir, path, flags, arguments);
    va_end(arguments);
    return fd;
}

WRAP(int, open, const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    int fd = open_path(AT_FDCWD, path, flags, arguments);
    va_end(arguments);
    return fd;
}

WRAP(int, memfd_create, const char *name UNUSED, unsigned flags UNUSED)
{
    return open("/", O_RDWR | O_TMPFILE, 0600);
}

WRAP(int, mkdirat, int dir, const char *path, mode_t mode)
{
    return (int)with_errno(
        tl__sim_mkdir(host, &(tl_paths){.dir = dir, .path = path, .mode = mode}));
}

/* Fills in a template, and makes the directories that lead to it. */
static void choose_name(char *path)
{
    static unsigned count;
    SYS(snprintf(path + strlen(path) - strlen("XXXXXX"), sizeof "XXXXXX", "%06u", ++count % 1000));
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        EXPECT(mkdirat(AT_FDCWD, path, 0700) == 0 || errno == EEXIST);
    }
}

WRAP(char *, mkdtemp, char *path)
{
    choose_name(path);
    SYS(mkdirat(AT_FDCWD, path, 0700));
    return path;
}

WRAP(int, mkostemp, char *path, int flags)
{
    choose_name(path);
    return open(path, O_RDWR | O_CREAT | O_EXCL | flags, 0600);
}

WRAP(int, unlinkat, int dir, const char *path, int flags)
{
    tl_paths args = {.dir = dir, .path = path, .flags = flags};
    return (int)with_errno(tl__sim_unlink(host, &args));
}

WRAP(int, unlink, const char *path)
{
    return is_in_test() ? unlinkat(AT_FDCWD, path, 0) : __real_unlink(path);
}

WRAP(int, rmdir, const char *path)
{
    return unlinkat(AT_FDCWD, path, AT_REMOVEDIR);
}

WRAP(int, faccessat, int dir, const char *path, int mode UNUSED, int flags UNUSED)
{
    return (int)with_errno(tl__sim_resolve_existing(host, dir, path, 0, &(struct inode *){NULL}));
}

WRAP(int, access, const char *path, int mode)
{
    return faccessat(AT_FDCWD, path, mode, 0);
}

WRAP(int, fstat, int fd, struct stat *out)
{
    return (int)with_errno(tl__sim_fd_status(host, fd, out));
}

WRAP(int, fstatat, int dir, const char *path, struct stat *out, int flags)
{
    struct statx status;
    tl_paths args = {.dir = dir, .path = path, .flags = flags};
    if (with_errno(tl__sim_statx(host, &args, &status)) < 0)
        return -1;
    *out = (struct stat){.st_ino = status.stx_ino,
                         .st_mode = status.stx_mode,
                         .st_nlink = status.stx_nlink,
                         .st_size = (off_t)status.stx_size};
    return 0;
}

WRAP(int, entry_count, int dir)
{
    int count = 0;
    FOR_EACH (struct dir_entry, entry, &file_at(dir)->inode->entries, link)
        count++;
    return count;
}

/* Open files. */

WRAP(ssize_t, pread, int fd, void *data, size_t size, off_t offset)
{
    return with_errno(tl__sim_read(file_at(fd), &(struct iovec){data, size}, 1, offset));
}

WRAP(ssize_t, pwrite, int fd, const void *data, size_t size, off_t offset)
{
    return with_errno(tl__sim_write(file_at(fd), &(struct iovec){writable(data), size}, 1, offset));
}

WRAP(off_t, lseek, int fd, off_t offset, int whence)
{
    struct file *file = file_at(fd);
    int64_t base = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? file->position : file->inode->size;
    return file->position = base + offset;
}

WRAP(int, fsync, int fd)
{
    return (int)with_errno(tl__sim_sync(file_at(fd)));
}

WRAP(int, ftruncate, int fd, off_t size)
{
    return (int)with_errno(tl__sim_truncate(file_at(fd), size));
}

WRAP(int, flock, int fd, int operation)
{
    return (int)with_errno(tl__sim_lock(file_at(fd), operation));
}
