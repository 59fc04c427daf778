/* Scenarios for paths, closes and the flags of operations on files. */
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/faults/sweep.h"

static int dir;
static tl_sub owner, file;
static tl_result last;

static void on_done(tl_ctx *ctx UNUSED, void *self UNUSED, tl_op *done UNUSED,
                    const tl_result *result)
{
    last = *result;
    finished();
}

static tl_op op = {.on_done = on_done};

/* Submitting has nothing to fail for. */
static bool succeeds(int submitted)
{
    CHECK(started(submitted));
    TURN_UNTIL(!tl_op_in_flight(&op));
    return ok(last.error);
}

static bool begin(uint64_t flags)
{
    op.flags = flags;
    return add_for_this_run(tl_sub_make(-1, 0, NULL), &owner);
}

static bool opens(const char *path, int flags)
{
    bool opened = succeeds(tl_open(fx.ctx, owner, &op, dir, path, flags, 0600, NULL));
    file = last.sub;
    return opened;
}

static void clear_up(void)
{
    (void)tl_delete(fx.ctx, file);
    SPARED(unlinkat(dir, "f", 0); unlinkat(dir, "g", 0); unlinkat(dir, "h", 0);
           unlinkat(dir, "d", AT_REMOVEDIR); CHECK(entry_count(dir) == 0));
}

#define STORAGE_SWEEP(name, run)                                                                   \
    TEST_EACH(name, FAULT_KIND_COUNT)                                                              \
    {                                                                                              \
        dir = make_folder().fd;                                                                    \
        sweep((scenario){run, clear_up}, (fault_kind)_i);                                          \
    }

static bool use_a_file_from_open_to_close(void)
{
    static char text[] = "abcdef", back[8];
    static struct iovec iov[] = {{text + 2, 1}, {text + 3, 1}};
    static struct statx status;
    tl_alignment alignment;
    int fd;
    if (!begin(0) || !opens("f", O_RDWR | O_CREAT) ||
        !succeeds(tl_flock(fx.ctx, file, &op, LOCK_EX)))
        return false;
    op.flags = TL_OP_DSYNC;
    if (!succeeds(tl_pwrite(fx.ctx, file, &op, text, 6, 0)) ||
        !succeeds(tl_pwritev_sync(fx.ctx, file, &op, iov, 2, 0)))
        return false;
    op.flags = 0;
    if (!succeeds(tl_ftruncate(fx.ctx, file, &op, 5)) ||
        !succeeds(tl_sync_file_range(fx.ctx, file, &op, 0, 0, SYNC_FILE_RANGE_WAIT_AFTER)) ||
        !succeeds(tl_fadvise(fx.ctx, file, &op, 0, 0, POSIX_FADV_RANDOM)) ||
        !succeeds(tl_fstat(fx.ctx, file, &op, &status)) ||
        !succeeds(tl_pread(fx.ctx, file, &op, back, sizeof back, 0)))
        return false;
    CHECK(status.stx_size == 5 && last.bytes == 5 && memcmp(back, "cdcde", 5) == 0);
    CHECK(!sync_has_failed() && tl_get_fd(fx.ctx, file, &fd) == 0);
    op.flags = TL_OP_BACKGROUND;
    return ok(tl_direct_alignment(fx.ctx, fd, &alignment)) && succeeds(tl_close(fx.ctx, file, &op));
}

STORAGE_SWEEP(a_file_from_open_to_close, use_a_file_from_open_to_close)

static bool use_names(void)
{
    static tl_listing listing;
    listing = (tl_listing){0};
    SPARED(put_file(dir, "f", ""));
    if (!begin(0) || !succeeds(tl_mkdir(fx.ctx, owner, &op, dir, "d", 0700)) ||
        !succeeds(tl_link(fx.ctx, owner, &op, dir, "f", dir, "g", 0)) ||
        !succeeds(tl_rename(fx.ctx, owner, &op, dir, "g", dir, "h", 0)) ||
        !succeeds(tl_unlink(fx.ctx, owner, &op, dir, "f", 0)) || !opens(".", O_RDONLY) ||
        !succeeds(tl_readdir(fx.ctx, file, &op, &listing)))
        return false;
    int sum = 0;
    for (tl_dir_entry entry; tl_listing_next(&listing, &entry);)
        sum += entry.name[0];
    CHECK(sum == 'd' + 'h');
    return succeeds(tl_close(fx.ctx, file, &op));
}

STORAGE_SWEEP(names, use_names)

static bool replace(uint64_t flags)
{
    SPARED(put_file(dir, "f", "old"));
    if (!begin(flags))
        return false;
    bool replaced = succeeds(tl_replace_file(fx.ctx, owner, &op, dir, "f", "new", 3, 0600));
    CHECK(!replaced || (last.bytes == 3 && !sync_has_failed()));
    SPARED(CHECK(file_has(dir, "f", last.bytes ? "new" : "old")));
    return replaced;
}

static bool replace_in_both_classes(void)
{
    return replace(0) && replace(TL_OP_BACKGROUND);
}

STORAGE_SWEEP(replacing_a_file, replace_in_both_classes)
