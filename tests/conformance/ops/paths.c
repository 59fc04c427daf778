/* Operations on paths and directories. */
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/conformance/ops/recorder.h"

static recorder a, b;
static int dir;
static tl_sub owner;

#define PATH_TEST(name) PATH_TEST_EACH(name, 1)
#define PATH_TEST_EACH(name, count)                                                                \
    TEST_WITH(name, count,                                                                         \
              (open_loop(fixture_opts()), dir = make_folder().fd, owner = add_paused(-1)))

static int fd_of(tl_sub sub)
{
    int fd;
    MUST(tl_get_fd(fx.ctx, sub, &fd));
    return fd;
}

static tl_sub opened(const char *path, int flags)
{
    MUST(tl_open(fx.ctx, owner, op_of(&a), dir, path, flags, 0640, NULL));
    EXPECT_END(&a, 0, 0);
    return a.last.sub;
}

PATH_TEST_EACH(an_open_gives_a_subscriber_that_owns_the_file, 2)
{
    const int kept = O_ACCMODE | O_APPEND | O_NONBLOCK;
    int flags = _i ? O_WRONLY | O_APPEND | O_NONBLOCK : O_RDWR;
    umask(0);
    tl_sub file = opened("f", flags | O_CREAT | O_EXCL);
    int fd = fd_of(file);
    EXPECT(a.last.fd == -1 && (fcntl(fd, F_GETFL) & kept) == flags);
    EXPECT(fcntl(fd, F_GETFD) == FD_CLOEXEC);
    MUST(tl_pwrite(fx.ctx, file, &a.op, "hello", 5, 0));
    EXPECT_END(&a, 0, 5);
    EXPECT(!a.last.sub.bits && file_has(dir, "f", "hello"));

    struct statx by_path, by_fd;
    MUST(tl_stat(fx.ctx, owner, &a.op, dir, "f", 0, &by_path));
    MUST(tl_fstat(fx.ctx, file, op_of(&b), &by_fd));
    EXPECT_END(&a, 0, 0);
    EXPECT_END(&b, 0, 0);
    EXPECT(by_path.stx_size == 5 && by_path.stx_mode == (S_IFREG | 0640));
    EXPECT(by_fd.stx_ino == by_path.stx_ino);
    MUST(tl_delete(fx.ctx, file));
    EXPECT(!is_open(fd));
}

static int drops;

static void count_drop(tl_ctx *ctx UNUSED, void *self UNUSED)
{
    drops++;
}

PATH_TEST(an_opens_options_are_checked_and_copied_at_the_call)
{
    tl_sub_opts opts = tl_sub_make(-1, TL_EDGE, NULL);
    ck_assert_int_eq(tl_open(fx.ctx, owner, op_of(&a), dir, ".", O_RDONLY, 0, &opts), -EINVAL);
    opts.interest = 0;
    opts.align = 3;
    ck_assert_int_eq(tl_open(fx.ctx, owner, &a.op, dir, ".", O_RDONLY, 0, &opts), -EINVAL);
    opts.size = opts.align = 4096;
    opts.on_drop = count_drop;
    MUST(tl_open(fx.ctx, owner, &a.op, dir, ".", O_RDONLY, 0, &opts));
    MUST(tl_open(fx.ctx, owner, op_of(&b), dir, "missing", O_RDONLY, 0, &opts));
    memset(&opts, 0xff, sizeof opts);
    EXPECT_END(&a, 0, 0);
    EXPECT_END(&b, -ENOENT, 0);
    EXPECT((uintptr_t)memset(tl_get(fx.ctx, a.last.sub), 1, 4096) % 4096 == 0 && drops == 0);
    MUST(tl_delete(fx.ctx, a.last.sub));
    EXPECT(drops == 1);
}

/* Each test is checked for fds that it leaves open. */
PATH_TEST_EACH(an_open_that_is_ended_too_late_leaks_no_fd, 3)
{
    for (int round = 0; round < 6; round++) {
        char name[] = {(char)('a' + round), 0};
        MUST(tl_open(fx.ctx, owner, op_of(&a), dir, name, O_WRONLY | O_CREAT, 0600, NULL));
        start_operations();
        if (round % 2)
            WAIT_UNTIL(faccessat(dir, name, F_OK, 0) == 0);
        if (!tl_op_in_flight(&a.op))
            continue;
        if (_i == 0)
            MUST(tl_op_cancel(fx.ctx, &a.op));
        else if (_i == 1)
            MUST(tl_delete(fx.ctx, owner));
        else
            close_loop(), open_loop(fixture_opts());
        AWAIT(&a);
        EXPECT(a.last.error == -ECANCELED || (_i == 0 && tl_get(fx.ctx, a.last.sub)));
        owner = add_paused(-1);
    }
}

PATH_TEST(an_open_never_waits_for_the_other_end_of_a_fifo)
{
    SYS(mkfifoat(dir, "fifo", 0600));
    MUST(tl_open(fx.ctx, owner, op_of(&a), dir, "fifo", O_WRONLY | O_CREAT, 0600, NULL));
    EXPECT_END(&a, -ENXIO, 0);
    EXPECT(!(fcntl(fd_of(opened("fifo", O_RDONLY | O_CREAT)), F_GETFL) & O_NONBLOCK));
}

PATH_TEST(an_open_waits_for_a_lease)
{
    put_file(dir, "f", "");
    int holder = close_at_end(SYS(openat(dir, "f", O_RDONLY | O_CLOEXEC)));
    EXPECT(signal(SIGIO, SIG_IGN) != SIG_ERR);
    if (fcntl(holder, F_SETLEASE, F_RDLCK) < 0)
        skip("no lease can be taken: %s", strerror(errno));
    MUST(tl_open(fx.ctx, owner, op_of(&a), dir, "f", O_WRONLY, 0, NULL));
    RUN_UNTIL(fcntl(holder, F_GETLEASE) == F_UNLCK);
    EXPECT_WAITING(&a);
    SYS(fcntl(holder, F_SETLEASE, F_UNLCK));
    EXPECT_END(&a, 0, 0);
}

PATH_TEST(an_open_is_not_given_the_number_of_a_subscriber_whose_fd_was_closed_early)
{
    MUST(tl_delete(fx.ctx, opened("f", O_RDWR | O_CREAT))); /* so that the loop has its own fds */
    int early = SYS(dup(dir));
    tl_sub holder = add_paused(early);
    SYS(close(early));
    EXPECT(fd_of(opened("f", O_RDONLY)) != early);
    MUST(tl_delete(fx.ctx, holder));
}

#define EXPECT_RESULT(error, call, ...)                                                            \
    do {                                                                                           \
        MUST(call(fx.ctx, owner, op_of(&a), __VA_ARGS__));                                         \
        EXPECT_END(&a, error, 0);                                                                  \
    } while (0)

PATH_TEST_EACH(names_are_made_moved_and_removed, 2)
{
    a.op.flags = _i ? TL_OP_BACKGROUND : 0;
    int other = make_folder().fd;
    put_file(dir, "one", "1");
    put_file(other, "two", "2");
    EXPECT_RESULT(-EEXIST, tl_rename, dir, "one", other, "two", RENAME_NOREPLACE);
    EXPECT_RESULT(0, tl_rename, dir, "one", other, "two", RENAME_EXCHANGE);
    EXPECT(file_has(dir, "one", "2") && file_has(other, "two", "1"));
    EXPECT_RESULT(0, tl_mkdir, dir, "sub", 0700);
    EXPECT_RESULT(-EEXIST, tl_mkdir, dir, "sub", 0700);
    EXPECT_RESULT(0, tl_link, other, "two", dir, "sub/link", 0);
    EXPECT(file_has(dir, "sub/link", "1"));
    EXPECT_RESULT(0, tl_rename, dir, "one", dir, "sub/link", 0);
    EXPECT(file_has(dir, "sub/link", "2"));
    EXPECT_RESULT(-EISDIR, tl_unlink, dir, "sub", 0);
    EXPECT_RESULT(-ENOTEMPTY, tl_unlink, dir, "sub", AT_REMOVEDIR);
    EXPECT_RESULT(0, tl_unlink, dir, "sub/link", 0);
    EXPECT_RESULT(0, tl_unlink, dir, "sub", AT_REMOVEDIR);
    ck_assert_int_eq(entry_count(dir), 0);
}

PATH_TEST(bad_paths_and_flags_give_the_systems_errors)
{
    static char long_path[PATH_MAX + 1];
    struct statx status;
    memset(long_path, 'x', PATH_MAX);
    SYS(symlinkat("missing", dir, "link"));
    EXPECT_RESULT(-ENOENT, tl_stat, dir, "link", 0, &status);
    EXPECT_RESULT(0, tl_stat, dir, "link", AT_SYMLINK_NOFOLLOW, &status);
    EXPECT(S_ISLNK(status.stx_mode));
    EXPECT_RESULT(-ELOOP, tl_open, dir, "link", O_RDONLY | O_NOFOLLOW, 0, NULL);
    EXPECT_RESULT(-ENOENT, tl_open, dir, "", O_RDONLY, 0, NULL);
    EXPECT_RESULT(-ENAMETOOLONG, tl_mkdir, dir, long_path, 0700);
    EXPECT_RESULT(-EBADF, tl_unlink, -1, "link", 0);
    EXPECT_RESULT(-EINVAL, tl_unlink, dir, "link", 1);
    EXPECT_RESULT(-EINVAL, tl_rename, dir, "link", dir, "x", 1u << 20);
    EXPECT_RESULT(0, tl_stat, AT_FDCWD, ".", 0, &status);
    ck_assert_int_eq(tl_mkdir(fx.ctx, owner, &a.op, dir, NULL, 0), -EINVAL);
    ck_assert_int_eq(tl_link(fx.ctx, owner, &a.op, dir, "link", dir, NULL, 0), -EINVAL);
    ck_assert_int_eq(tl_mkdir(fx.ctx, owner, flagged(&a, TL_OP_NOWAIT), dir, "x", 0), -EINVAL);
}

/* More than io_uring is given at once. */
PATH_TEST(a_large_directory_is_made_at_once_and_listed_in_parts)
{
    enum {
        COUNT = 600
    };
    static recorder makers[COUNT];
    static char names[COUNT][32];
    static tl_listing listing;
    for (int i = 0; i < COUNT; i++) {
        SYS(snprintf(names[i], sizeof *names, "%d is a \xe2\x82\xac\n name", i));
        MUST(tl_mkdir(fx.ctx, owner, op_of(&makers[i]), dir, names[i], 0700));
    }
    for (int i = 0; i < COUNT; i++)
        EXPECT_END(&makers[i], 0, 0);
    tl_sub directory = opened(".", O_RDONLY | O_DIRECTORY);
    for (int pass = 0; pass < 2; pass++) {
        int seen[COUNT] = {0}, reads = 0;
        listing = (tl_listing){0};
        do {
            MUST(tl_readdir(fx.ctx, directory, &a.op, &listing));
            ck_assert_int_eq(tl_readdir(fx.ctx, directory, op_of(&b), &listing), -EBUSY);
            AWAIT(&a);
            MUST(a.last.error);
            reads++;
            /* The second pass leaves entries untaken, which must come again. */
            tl_dir_entry entry;
            for (int left = pass ? 50 : COUNT; left > 0 && tl_listing_next(&listing, &entry);
                 left--) {
                long index = strtol(entry.name, NULL, 10);
                EXPECT(strcmp(entry.name, names[index]) == 0 && entry.inode);
                EXPECT(entry.type == DT_DIR || entry.type == DT_UNKNOWN);
                seen[index]++;
            }
        } while (a.last.bytes);
        EXPECT(reads > 2);
        for (int i = 0; i < COUNT; i++)
            EXPECT(seen[i] == 1);
    }
    MUST(tl_readdir(fx.ctx, add_paused(make_file()), &a.op, &(tl_listing){0}));
    EXPECT_END(&a, -ENOTDIR, 0);
}

PATH_TEST_EACH(a_file_is_replaced_and_nothing_is_left_beside_it, 2)
{
    SYS(mkdirat(dir, "sub", 0700));
    int inner = close_at_end(SYS(openat(dir, "sub", O_RDONLY | O_CLOEXEC)));
    int from = _i ? dir : inner;
    const char *path = _i ? "sub/f" : "f";
    MUST(tl_replace_file(fx.ctx, owner, op_of(&a), from, path, "", 0, 0600));
    EXPECT_END(&a, 0, 0);
    EXPECT(file_has(inner, "f", ""));
    int fds = open_fd_count();
    MUST(tl_replace_file(fx.ctx, owner, &a.op, from, path, "one", 3, 0400));
    MUST(tl_replace_file(fx.ctx, owner, op_of(&b), from, path, "other", 5, 0400));
    EXPECT_END(&a, 0, 3);
    EXPECT_END(&b, 0, 5);
    struct stat status;
    SYS(fstatat(inner, "f", &status, 0));
    EXPECT((file_has(inner, "f", "one") || file_has(inner, "f", "other")) &&
           status.st_mode == (S_IFREG | 0400));
    EXPECT(entry_count(inner) == 1 && open_fd_count() == fds);
}

PATH_TEST(a_replace_that_fails_leaves_the_directory_as_it_was)
{
    SYS(mkdirat(dir, "sub", 0700));
    EXPECT_RESULT(-EISDIR, tl_replace_file, dir, "sub", "x", 1, 0600);
    EXPECT_RESULT(-ENOENT, tl_replace_file, dir, "missing/f", "x", 1, 0600);
    EXPECT_RESULT(-ENOENT, tl_replace_file, dir, "", "x", 1, 0600);
    ck_assert_int_eq(entry_count(dir), 1);
}

static void delete_every_subscriber(void)
{
    for (tl_sub sub; (sub = tl_next(fx.ctx, tl_no_sub())).bits;)
        MUST(tl_delete(fx.ctx, sub));
}

PATH_TEST_EACH(a_replace_that_is_ended_in_any_turn_leaves_one_whole_file, 3)
{
    for (int turns = 0, ended_early = true; ended_early; turns++) {
        put_file(dir, "f", "old");
        MUST(tl_replace_file(fx.ctx, owner, op_of(&a), dir, "f", "new", 3, 0600));
        for (int i = 0; i < turns && tl_op_in_flight(&a.op); i++)
            turn(TL_FOREVER);
        if ((ended_early = tl_op_in_flight(&a.op)) && _i == 0)
            MUST(tl_op_cancel(fx.ctx, &a.op));
        else if (_i == 1)
            delete_every_subscriber();
        else if (_i == 2)
            close_loop(), open_loop(fixture_opts());
        AWAIT(&a);
        EXPECT(a.last.error == -ECANCELED || (a.last.error == 0 && a.last.bytes == 3));
        EXPECT(file_has(dir, "f", a.last.bytes ? "new" : "old") && entry_count(dir) == 1);
        owner = add_paused(-1);
    }
}
