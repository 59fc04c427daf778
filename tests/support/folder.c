#include "tests/support/folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

#include "tests/support/fds.h"
#include "tests/support/test.h"

static int open_folder(const char *path)
{
    return close_at_end(SYS(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)));
}

test_folder make_folder(void)
{
    test_folder made;
    const char *parent = getenv("TEST_TMPDIR");
    SYS(snprintf(made.path, sizeof made.path, "%s/folder-XXXXXX", parent ? parent : P_tmpdir));
    EXPECT(mkdtemp(made.path));
    made.fd = open_folder(made.path);
    return made;
}

static void map_id(const char *path, unsigned id)
{
    char line[64];
    SYS(snprintf(line, sizeof line, "0 %u 1", id));
    put_file(AT_FDCWD, path, line);
}

bool unshare_as_root(int flags)
{
    unsigned uid = geteuid(), gid = getegid();
    if (unshare(flags) == 0)
        return true;
    if (unshare(CLONE_NEWUSER | flags) < 0)
        return false;
    put_file(AT_FDCWD, "/proc/self/setgroups", "deny");
    map_id("/proc/self/uid_map", uid);
    map_id("/proc/self/gid_map", gid);
    return true;
}

test_folder make_small_disk(size_t size)
{
    test_folder made = make_folder();
    char options[64];
    SYS(snprintf(options, sizeof options, "size=%zu", size));
    if (!unshare_as_root(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("tmpfs", made.path, "tmpfs", 0, options) < 0)
        skip("no tmpfs can be mounted: %s", strerror(errno));
    made.fd = open_folder(made.path);
    return made;
}

void put_file(int dir, const char *name, const char *text)
{
    int fd = SYS(openat(dir, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
    EXPECT(write(fd, text, strlen(text)) == (ssize_t)strlen(text));
    SYS(close(fd));
}

bool file_has(int dir, const char *name, const char *text)
{
    char found[256] = "";
    int fd = openat(dir, name, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    int size = SYS(read(fd, found, sizeof found - 1));
    SYS(close(fd));
    return size == (int)strlen(text) && strcmp(found, text) == 0;
}

int entry_count(int dir)
{
    DIR *listing = fdopendir(SYS(openat(dir, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC)));
    EXPECT(listing);
    int count = 0;
    while (readdir(listing))
        count++;
    SYS(closedir(listing));
    return count - 2;
}
