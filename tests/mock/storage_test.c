/* Scripting the file system. */
#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include <thinloop/mock.h>

#include "tests/support/fixture.h"

enum {
    NOT_OPEN = 500,
};

static tl_sub sub;
static tl_result last;

static void on_done(tl_ctx *ctx UNUSED, void *self UNUSED, tl_op *done UNUSED,
                    const tl_result *result)
{
    last = *result;
}

static tl_op op = {.on_done = on_done};

#define STORAGE_TEST(name) STORAGE_TEST_EACH(name, 1)
#define STORAGE_TEST_EACH(name, count)                                                             \
    TEST_WITH(name, count, (open_loop(fixture_opts()), sub = add_paused(NOT_OPEN)))

/* The one request that the mock holds, or NULL. */
static const tl_request *held(void)
{
    for (int i = 0; i < 3; i++)
        turn(0);
    const tl_request *request = tl_mock_next(fx.ctx, NULL);
    EXPECT(!request || !tl_mock_next(fx.ctx, request));
    return request;
}

static void answer(tl_request_kind kind, int64_t result)
{
    const tl_request *request = held();
    EXPECT(request && request->kind == kind);
    MUST(tl_mock_complete(fx.ctx, request, result));
}

static void expect_end(int error, size_t bytes)
{
    EXPECT(!held() && !tl_op_in_flight(&op));
    ck_assert_int_eq(last.error, error);
    ck_assert_uint_eq(last.bytes, bytes);
}

STORAGE_TEST_EACH(a_file_is_opened_examined_and_closed, 2)
{
    op.flags = _i ? TL_OP_BACKGROUND : 0;
    MUST(tl_open(fx.ctx, sub, &op, 7, "wal", O_RDWR, 0640, NULL));
    const tl_paths *args = tl_request_paths(held());
    EXPECT(args->dir == 7 && strcmp(args->path, "wal") == 0);
    EXPECT(args->flags == (O_RDWR | O_CLOEXEC) && args->mode == 0640);
    answer(TL_REQ_OPEN, NOT_OPEN + 1);
    expect_end(0, 0);
    tl_sub file = last.sub;

    struct statx status;
    MUST(tl_fstat(fx.ctx, file, &op, &status));
    EXPECT(tl_request_paths(held())->dir == NOT_OPEN + 1);
    ck_assert_int_eq(tl_mock_complete(fx.ctx, held(), 1), -EINVAL);
    MUST(tl_mock_feed(fx.ctx, held(), &(struct statx){.stx_size = 42}, sizeof status));
    expect_end(0, 0);
    EXPECT(status.stx_size == 42);

    MUST(tl_close(fx.ctx, file, &op));
    EXPECT(held() == tl_mock_find(fx.ctx, NOT_OPEN + 1, TL_REQ_CLOSE));
    answer(TL_REQ_CLOSE, -EIO);
    expect_end(-EIO, 0);
}

STORAGE_TEST_EACH(an_open_that_outlasts_its_cancel_is_given_or_closed, 2)
{
    int fd = make_file();
    MUST(tl_open(fx.ctx, sub, &op, 7, "wal", O_RDWR, 0, NULL));
    MUST(tl_mock_resist_cancel(fx.ctx, held()));
    MUST(_i ? tl_delete(fx.ctx, sub) : tl_op_cancel(fx.ctx, &op));
    answer(TL_REQ_OPEN, fd);
    expect_end(_i ? -ECANCELED : 0, 0);
    EXPECT(is_open(fd) == !_i && tl_find(fx.ctx, fd).bits == last.sub.bits);
}

STORAGE_TEST_EACH(the_loop_closes_an_fd_whose_close_never_ran, 2)
{
    tl_sub_opts opts = tl_sub_make(make_file(), 0, NULL);
    opts.flags = TL_OWN_FD;
    MUST(tl_add(fx.ctx, &opts, &sub, NULL));
    MUST(tl_close(fx.ctx, sub, &op));
    if (_i) {
        answer(TL_REQ_CLOSE, -ECANCELED);
        expect_end(-EAGAIN, 0);
    } else {
        EXPECT(held());
        close_loop();
    }
    EXPECT(!is_open(opts.fd));
}

STORAGE_TEST(a_directory_is_listed)
{
    static const tl_dir_entry entries[] = {
        {".", 1, DT_DIR}, {"wal.1", 2, DT_REG}, {"old", 3, DT_DIR}};
    static tl_listing listing;
    tl_dir_entry entry;
    for (int i = 1; i < COUNT_OF(entries); i++) {
        MUST(tl_readdir(fx.ctx, sub, &op, &listing));
        MUST(tl_mock_list(fx.ctx, held(), entries, COUNT_OF(entries)));
        EXPECT(!held() && last.bytes && tl_listing_next(&listing, &entry));
        ck_assert_str_eq(entry.name, entries[i].name);
        EXPECT(entry.inode == entries[i].inode && entry.type == entries[i].type);
    }
    EXPECT(!tl_listing_next(&listing, &entry));
    MUST(tl_readdir(fx.ctx, sub, &op, &listing));
    MUST(tl_mock_list(fx.ctx, held(), entries, COUNT_OF(entries)));
    expect_end(0, 0);
}

STORAGE_TEST(a_write_with_dsync_is_one_step_and_keeps_its_flag_through_short_writes)
{
    const struct iovec iov[] = {{(char[2]){0}, 2}, {(char[2]){0}, 2}};
    static const tl_request_kind steps[] = {TL_REQ_PWRITEV2, TL_REQ_PWRITE2, TL_REQ_PWRITEV2};
    op.flags = TL_OP_DSYNC;
    MUST(tl_pwritev(fx.ctx, sub, &op, iov, 2, 0));
    for (int i = 0; i < COUNT_OF(steps); i++) {
        const tl_request *request = held();
        EXPECT(request && request->flags == RWF_DSYNC && request->offset == i);
        answer(steps[i], i < 2 ? 1 : 2);
    }
    expect_end(0, 4);
}

STORAGE_TEST_EACH(a_write_that_cannot_go_on_says_why_and_how_far_it_got, 4)
{
    static const int errors[] = {-ENOSPC, -EDQUOT, -EAGAIN, -EOPNOTSUPP};
    op.flags = _i < 2 ? TL_OP_DSYNC : TL_OP_NOWAIT;
    MUST(tl_pwrite(fx.ctx, sub, &op, "hello", 5, 0));
    EXPECT(held()->flags == (_i < 2 ? RWF_DSYNC : RWF_NOWAIT));
    answer(TL_REQ_PWRITE2, 2);
    answer(TL_REQ_PWRITE2, -EINTR);
    answer(TL_REQ_PWRITE2, errors[_i]);
    expect_end(_i < 2 ? errors[_i] : -EAGAIN, 2);
}

STORAGE_TEST(a_lock_is_tried_at_growing_intervals_until_its_deadline)
{
    static const int pauses[] = {1, 2, 4, 8, 16, 32, 32};
    op.deadline = tl_clock(fx.ctx) + 100 * TL_MSEC;
    MUST(tl_flock(fx.ctx, sub, &op, LOCK_EX));
    for (int i = 0; i < COUNT_OF(pauses); i++) {
        EXPECT(held()->flags == (LOCK_EX | LOCK_NB));
        answer(TL_REQ_FLOCK, -EAGAIN);
        EXPECT(!held());
        MUST(tl_mock_advance(fx.ctx, pauses[i] * TL_MSEC - 1));
        EXPECT(!held());
        MUST(tl_mock_advance(fx.ctx, 1));
    }
    answer(TL_REQ_FLOCK, -EAGAIN);
    EXPECT(!held());
    MUST(tl_mock_advance(fx.ctx, 5 * TL_MSEC));
    expect_end(-ETIMEDOUT, 0);
}

static const tl_request_kind replacing[] = {TL_REQ_OPEN,  TL_REQ_OPEN,  TL_REQ_PWRITE,
                                            TL_REQ_FSYNC, TL_REQ_CLOSE, TL_REQ_RENAME,
                                            TL_REQ_FSYNC};

static void run_really(const tl_request *request)
{
    MUST(tl_mock_complete(fx.ctx, request, tl_request_run(request)));
}

STORAGE_TEST_EACH(a_replace_takes_its_steps_in_order_and_any_may_fail, COUNT_OF(replacing) + 1)
{
    int dir = make_folder().fd;
    put_file(dir, "f", "old");
    MUST(tl_replace_file(fx.ctx, sub, &op, dir, "f", "new", 3, 0600));
    for (int i = 0; i < _i; i++) {
        const tl_request *request = held();
        struct stat file;
        EXPECT(request && request->kind == replacing[i]);
        EXPECT(request->kind != TL_REQ_FSYNC ||
               (fstat(request->watch->fd, &file) == 0 && S_ISDIR(file.st_mode) == (i == 6)));
        run_really(request);
        EXPECT(file_has(dir, "f", i < 5 ? "old" : "new"));
    }
    bool fails = _i<COUNT_OF(replacing), renamed = _i> 5;
    if (fails && replacing[_i] == TL_REQ_CLOSE)
        MUST(tl_request_run(held()));
    if (fails)
        answer(replacing[_i], -EIO);
    for (const tl_request *request; (request = held()); run_really(request))
        EXPECT(request->kind == TL_REQ_CLOSE || request->kind == TL_REQ_UNLINK);
    expect_end(fails ? -EIO : 0, renamed ? 3 : 0);
    EXPECT(file_has(dir, "f", renamed ? "new" : "old") && entry_count(dir) == 1);
}

STORAGE_TEST(a_replace_leaves_alone_a_file_that_has_its_temporary_name)
{
    char taken[64];
    int dir = make_folder().fd;
    MUST(tl_replace_file(fx.ctx, sub, &op, dir, "f", "new", 3, 0600));
    run_really(held());
    EXPECT(strlen(tl_request_paths(held())->path) < sizeof taken);
    stpcpy(taken, tl_request_paths(held())->path);
    EXPECT(strncmp(taken, TL_REPLACE_PREFIX, strlen(TL_REPLACE_PREFIX)) == 0);
    put_file(dir, taken, "another's");
    for (const tl_request *request; (request = held());)
        run_really(request);
    expect_end(0, 3);
    EXPECT(file_has(dir, "f", "new") && file_has(dir, taken, "another's"));
}
