/* Who shares a sync, and who hears of a failure. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <thinloop/mock.h>

#include "tests/support/fixture.h"

enum {
    NOT_OPEN = 500,
    PENDING = 1, /* as an outcome */
    MANY = 20000,
};

static int fd;
static tl_sub sub;
static tl_op ops[MANY];
static int outcomes[MANY];
static int finals;

static void on_done(tl_ctx *ctx UNUSED, void *self UNUSED, tl_op *op, const tl_result *result)
{
    outcomes[op - ops] = result->error;
    finals++;
}

static tl_op *op_at(int index)
{
    ops[index].on_done = on_done;
    outcomes[index] = PENDING;
    return &ops[index];
}

/* The mock ignores the file, but the core reads its flags. */
static int open_with(int flags)
{
    const char *directory = getenv("TEST_TMPDIR");
    char path[4096];
    SYS(snprintf(path, sizeof path, "%s/durable-XXXXXX", directory ? directory : P_tmpdir));
    int opened = close_at_end(SYS(mkostemp(path, O_CLOEXEC | flags)));
    SYS(unlink(path));
    return opened;
}

static void use_file(int number)
{
    fd = number;
    sub = add_paused(fd);
}

#define FILE_TEST(name) FILE_TEST_EACH(name, 1)
#define FILE_TEST_EACH(name, count)                                                                \
    TEST_WITH(name, count, (open_loop(fixture_opts()), use_file(NOT_OPEN)))

static void catch_up(void)
{
    for (int i = 0; i < 3; i++)
        turn(0);
}

/* Operation `index` writes one byte at that offset. */
static void write_durably(int index)
{
    MUST(tl_pwrite_sync(fx.ctx, sub, op_at(index), "x", 1, index));
}

static void write_plainly(int index)
{
    MUST(tl_pwrite(fx.ctx, sub, op_at(index), "x", 1, index));
}

static void end_step(tl_request_kind kind, int index, int64_t result)
{
    catch_up();
    const tl_request *request = tl_mock_next(fx.ctx, NULL);
    while (request && (request->kind != kind || request->offset != index))
        request = tl_mock_next(fx.ctx, request);
    MUST(tl_mock_complete(fx.ctx, request, result));
    catch_up();
}

static void end_write(int index, int64_t result)
{
    end_step(TL_REQ_PWRITE, index, result);
}

/* The sync that the mock holds, of which there may be no second; or NULL. */
static const tl_request *held_sync(void)
{
    catch_up();
    const tl_request *found = NULL;
    for (const tl_request *request = NULL; (request = tl_mock_next(fx.ctx, request));) {
        if (request->watch->fd != fd ||
            (request->kind != TL_REQ_FSYNC && request->kind != TL_REQ_FDATASYNC))
            continue;
        EXPECT(!found);
        found = request;
    }
    return found;
}

static void end_sync(int result)
{
    MUST(tl_mock_complete(fx.ctx, held_sync(), result));
    catch_up();
}

#define EXPECT_OUTCOMES(...)                                                                       \
    do {                                                                                           \
        const int expected_[] = {__VA_ARGS__};                                                     \
        for (int i_ = 0; i_ < COUNT_OF(expected_); i_++)                                           \
            ck_assert_msg(outcomes[i_] == expected_[i_], "operation %d has %d", i_, outcomes[i_]); \
    } while (0)

FILE_TEST(a_sync_serves_only_those_that_waited_before_it_began)
{
    for (int i = 0; i < 4; i++)
        write_durably(i);
    for (int i = 0; i < 3; i++)
        end_write(i, 1);
    end_sync(0);
    EXPECT_OUTCOMES(0, PENDING, PENDING, PENDING);
    end_write(3, 1);
    end_sync(0);
    EXPECT_OUTCOMES(0, 0, 0, PENDING);
    end_sync(0);
    EXPECT_OUTCOMES(0, 0, 0, 0);
    EXPECT(!held_sync());
}

FILE_TEST(an_fsync_serves_an_fdatasync_but_not_the_other_way_round)
{
    MUST(tl_fdatasync(fx.ctx, sub, op_at(0)));
    MUST(tl_fsync(fx.ctx, sub, op_at(1)));
    MUST(tl_fdatasync(fx.ctx, sub, op_at(2)));
    end_sync(0);
    EXPECT_OUTCOMES(0, PENDING, PENDING);
    ck_assert_int_eq(held_sync()->kind, TL_REQ_FSYNC);
    end_sync(0);
    EXPECT_OUTCOMES(0, 0, 0);
}

FILE_TEST(a_failure_reaches_all_that_had_begun_and_no_later_one)
{
    for (int i = 0; i < 4; i++)
        write_durably(i);
    write_plainly(4);
    end_write(0, 1);
    end_write(1, 1);
    MUST(tl_fsync(fx.ctx, sub, op_at(5)));
    end_sync(-EIO);
    EXPECT_OUTCOMES(-EIO, -EIO, PENDING, PENDING, PENDING, -EIO);

    write_durably(6);
    end_write(2, 1);
    end_write(6, 1);
    end_sync(0);
    end_write(3, 1);
    end_write(4, 1);
    EXPECT_OUTCOMES(-EIO, -EIO, -EIO, -EIO, 0, -EIO, 0);
    EXPECT(!held_sync());
}

FILE_TEST(a_failure_outlasts_a_short_write)
{
    MUST(tl_pwrite_sync(fx.ctx, sub, op_at(0), "xy", 2, 0));
    MUST(tl_fsync(fx.ctx, sub, op_at(1)));
    end_write(0, 1);
    end_sync(-ENOSPC);
    end_write(1, 1);
    EXPECT_OUTCOMES(-ENOSPC, -ENOSPC);
}

FILE_TEST(a_failure_stays_with_its_subscriber)
{
    MUST(tl_fsync(fx.ctx, sub, op_at(0)));
    use_file(NOT_OPEN + 1);
    MUST(tl_fsync(fx.ctx, sub, op_at(1)));
    end_sync(-EIO);
    fd = NOT_OPEN;
    end_sync(0);
    EXPECT_OUTCOMES(0, -EIO);
}

FILE_TEST(a_write_that_fails_on_an_ordinary_file_fails_alone)
{
    write_durably(0);
    write_durably(1);
    end_write(0, -EIO);
    end_write(1, 1);
    end_sync(0);
    EXPECT_OUTCOMES(-EIO, 0);
}

FILE_TEST_EACH(the_failure_of_a_sync_that_was_asked_to_end_is_not_lost, 3)
{
    ops[0].deadline = _i == 0 ? tl_clock(fx.ctx) + TL_SEC : 0;
    MUST(tl_fdatasync(fx.ctx, sub, op_at(0)));
    write_durably(1);
    MUST(tl_mock_resist_cancel(fx.ctx, held_sync()));
    MUST(tl_mock_resist_cancel(fx.ctx, tl_mock_find(fx.ctx, fd, TL_REQ_PWRITE)));
    MUST(_i == 0   ? tl_mock_advance(fx.ctx, TL_SEC)
         : _i == 1 ? tl_op_cancel(fx.ctx, &ops[0])
                   : tl_delete(fx.ctx, sub));
    end_sync(-EIO);
    end_write(1, 1);
    EXPECT_OUTCOMES(-EIO, -EIO);
}

FILE_TEST(cancelling_a_sync_or_a_waiter_leaves_the_others_a_sync)
{
    for (int i = 0; i < 4; i++)
        MUST(tl_fdatasync(fx.ctx, sub, op_at(i)));
    EXPECT(held_sync());
    MUST(tl_op_cancel(fx.ctx, &ops[2]));
    MUST(tl_op_cancel(fx.ctx, &ops[0]));
    catch_up();
    EXPECT_OUTCOMES(-ECANCELED, PENDING, -ECANCELED, PENDING);
    end_sync(0);
    EXPECT_OUTCOMES(-ECANCELED, 0, -ECANCELED, 0);
}

FILE_TEST(a_sync_that_ends_with_a_cancel_that_nobody_asked_for_is_not_made_again)
{
    MUST(tl_fsync(fx.ctx, sub, op_at(0)));
    MUST(tl_fsync(fx.ctx, sub, op_at(1)));
    end_sync(-ECANCELED);
    EXPECT_OUTCOMES(-EAGAIN, -EAGAIN);
    EXPECT(!held_sync());
}

FILE_TEST(any_request_that_ends_that_way_reports_a_shortage)
{
    static char byte;
    MUST(tl_pread(fx.ctx, sub, op_at(0), &byte, 1, 0));
    write_durably(1);
    MUST(tl_fallocate(fx.ctx, sub, op_at(2), 0, 0, 1));
    MUST(tl_read(fx.ctx, sub, op_at(3), &byte, 1));
    MUST(tl_write(fx.ctx, sub, op_at(4), &byte, 1));
    catch_up();
    for (const tl_request *request; (request = tl_mock_next(fx.ctx, NULL));)
        MUST(tl_mock_complete(fx.ctx, request, -ECANCELED));
    catch_up();
    EXPECT_OUTCOMES(-EAGAIN, -EAGAIN, -EAGAIN, -EAGAIN, -EAGAIN);
}

LOOP_TEST_EACH(a_plain_write_that_syncs_may_be_told_of_anothers_failure, 2)
{
    use_file(open_with(_i ? O_SYNC : O_DSYNC));
    write_durably(0);
    for (int i = 1; i < 4; i++)
        write_plainly(i);
    end_write(0, 1);
    end_sync(0);
    end_write(1, 1);
    EXPECT_OUTCOMES(PENDING, PENDING, PENDING, PENDING);
    end_write(2, -EIO);
    write_plainly(4);
    end_write(3, 1);
    end_write(4, 1);
    EXPECT_OUTCOMES(-EIO, -EIO, -EIO, -EIO, 0);
}

LOOP_TEST(a_sync_may_be_told_of_the_failure_of_a_plain_write_that_syncs)
{
    use_file(open_with(O_DSYNC));
    write_plainly(0);
    MUST(tl_fsync(fx.ctx, sub, op_at(1)));
    end_write(0, 1);
    end_sync(-EIO);
    EXPECT_OUTCOMES(-EIO, -EIO);
}

LOOP_TEST(a_success_waits_only_for_the_writes_that_overlapped_it)
{
    use_file(open_with(O_DSYNC));
    write_plainly(0);
    write_plainly(1);
    end_write(0, 1);
    write_plainly(2);
    end_write(1, -EFAULT);
    EXPECT_OUTCOMES(0, -EFAULT, PENDING);
    end_write(2, 1);
    EXPECT_OUTCOMES(0, -EFAULT, 0);
}

LOOP_TEST(direct_writes_that_sync_do_not_wait_for_one_another)
{
    use_file(open_with(O_DSYNC));
    if (fcntl(fd, F_SETFL, O_DIRECT) != 0)
        skip("the test's directory has no O_DIRECT");
    write_plainly(0);
    write_plainly(1);
    end_write(1, 1);
    EXPECT_OUTCOMES(PENDING, 0);
}

LOOP_TEST(a_new_fd_is_examined_anew)
{
    use_file(open_with(0));
    write_plainly(0);
    end_write(0, 1);
    MUST(tl_set_fd(fx.ctx, sub, renumber(open_with(O_DSYNC), fd)));
    write_plainly(0);
    write_plainly(1);
    end_write(0, 1);
    end_write(1, -EIO);
    EXPECT_OUTCOMES(-EIO, -EIO);
}

LOOP_TEST(a_send_that_finds_no_socket_leaves_the_writes_beside_it_sharing_failures)
{
    use_file(open_with(O_DSYNC));
    write_plainly(0);
    write_plainly(1);
    MUST(tl_write(fx.ctx, sub, op_at(2), "x", 1));
    catch_up();
    MUST(tl_mock_complete(fx.ctx, tl_mock_find(fx.ctx, fd, TL_REQ_SEND), -ENOTSOCK));
    end_write(0, 1);
    end_write(1, -EIO);
    EXPECT_OUTCOMES(-EIO, -EIO);
}

LOOP_TEST(the_mock_is_given_a_write_as_a_send_whatever_its_number_names)
{
    use_file(open_with(0));
    write_plainly(0);
    end_write(0, 1);
    MUST(tl_write(fx.ctx, sub, op_at(1), "x", 1));
    catch_up();
    EXPECT(tl_mock_find(fx.ctx, fd, TL_REQ_SEND));
}

LOOP_TEST(the_mock_holds_a_positioned_write_whatever_its_number_names)
{
    use_file(make_pipe().far);
    write_plainly(0);
    end_write(0, 1);
    EXPECT_OUTCOMES(0);
}

FILE_TEST(many_durable_writes_share_syncs_and_a_failure_spares_those_still_queued)
{
    for (int i = 0; i < MANY; i++)
        write_durably(i);
    int syncs = 0;
    while (finals < MANY) {
        turn(0);
        for (const tl_request *request; (request = tl_mock_next(fx.ctx, NULL));) {
            int result = request->kind == TL_REQ_PWRITE ? 1 : ++syncs == 1 ? -EIO : 0;
            MUST(tl_mock_complete(fx.ctx, request, result));
        }
    }
    ck_assert_int_lt(syncs, MANY / 100);
    EXPECT(outcomes[0] == -EIO && outcomes[1] == -EIO);
    for (int i = 1000; i < MANY; i++)
        EXPECT(outcomes[i] == 0);
}

/* A page cache as Linux keeps one, in which operation i writes page i. */
static struct {
    enum {
        UNWRITTEN,
        DIRTY,
        ON_DISK,
        LOST
    } pages[64];
    bool owes_error;
    bool syncs_writes;
    uint64_t random;
} cache;

static int random_below(int limit)
{
    cache.random = cache.random * 6364136223846793005U + 1442695040888963407U;
    return (int)((cache.random >> 33) % (uint64_t)limit);
}

static void write_back(int page)
{
    if (cache.pages[page] != DIRTY)
        return;
    cache.pages[page] = random_below(20) ? ON_DISK : LOST;
    cache.owes_error |= cache.pages[page] == LOST;
}

static int take_error(int success)
{
    int result = cache.owes_error ? -EIO : success;
    cache.owes_error = false;
    return result;
}

static void run_request(const tl_request *request)
{
    int result = 1;
    if (request->kind != TL_REQ_PWRITE) {
        for (int page = 0; page < COUNT_OF(cache.pages); page++)
            write_back(page);
        result = take_error(0);
    } else if (cache.pages[request->offset] == UNWRITTEN) {
        cache.pages[request->offset] = DIRTY;
        MUST(tl_mock_resist_cancel(fx.ctx, request));
        return;
    } else if (cache.syncs_writes) {
        write_back((int)request->offset);
        result = take_error(1);
    }
    MUST(tl_mock_complete(fx.ctx, request, result));
}

static void take_random_step(int *submitted)
{
    const tl_request *request = tl_mock_next(fx.ctx, NULL);
    while (request && random_below(3) == 0)
        request = tl_mock_next(fx.ctx, request);
    int choice = random_below(16);
    if (choice < 2 && *submitted < COUNT_OF(cache.pages))
        (cache.syncs_writes && choice ? write_plainly : write_durably)((*submitted)++);
    else if (choice == 2)
        (void)tl_op_cancel(fx.ctx, &ops[random_below(COUNT_OF(cache.pages))]);
    else if (choice < 6)
        write_back(random_below(COUNT_OF(cache.pages)));
    else if (choice < 10)
        turn(0);
    else if (request)
        run_request(request);
}

LOOP_TEST_EACH(whatever_the_order_a_write_that_succeeds_is_on_the_disk, 2)
{
    use_file(_i ? open_with(O_DSYNC) : NOT_OPEN);
    cache.syncs_writes = _i;
    int successes = 0, losses = 0;
    for (int round = 0; round < 300; round++) {
        memset(cache.pages, UNWRITTEN, sizeof cache.pages);
        finals = 0;
        for (int submitted = 0; finals < COUNT_OF(cache.pages);)
            take_random_step(&submitted);
        for (int i = 0; i < COUNT_OF(cache.pages); i++) {
            EXPECT(outcomes[i] != 0 || cache.pages[i] == ON_DISK);
            successes += outcomes[i] == 0;
            losses += cache.pages[i] == LOST;
        }
    }
    EXPECT(successes > 1000 && losses > 100);
}

/* What syncs without taking a turn: a write with RWF_DSYNC, or else a wait for a write-back. */
static void sync_range(int index, bool by_writing)
{
    op_at(index)->flags = by_writing ? TL_OP_DSYNC : 0;
    MUST(by_writing
             ? tl_pwrite(fx.ctx, sub, &ops[index], "x", 1, index)
             : tl_sync_file_range(fx.ctx, sub, &ops[index], index, 1, SYNC_FILE_RANGE_WAIT_AFTER));
}

FILE_TEST(a_pwrite_sync_with_dsync_still_covers_earlier_writes)
{
    op_at(0)->flags = TL_OP_DSYNC;
    write_durably(0);
    end_write(0, 1);
    EXPECT_OUTCOMES(PENDING);
    end_sync(0);
    EXPECT_OUTCOMES(0);
}

FILE_TEST_EACH(no_success_is_reported_while_another_may_have_taken_its_failure, 4)
{
    bool by_writing = _i % 2;
    int last = _i < 2 ? -EIO : 0;
    MUST(tl_fdatasync(fx.ctx, sub, op_at(0)));
    sync_range(1, true);
    sync_range(2, by_writing);
    end_sync(0);
    end_step(TL_REQ_PWRITE2, 1, 1);
    EXPECT_OUTCOMES(PENDING, PENDING, PENDING);
    end_step(by_writing ? TL_REQ_PWRITE2 : TL_REQ_SYNC_FILE_RANGE, 2, last ? last : by_writing);
    EXPECT_OUTCOMES(last, last, last);
    sync_range(3, true);
    end_step(TL_REQ_PWRITE2, 3, 1);
    EXPECT_OUTCOMES(last, last, last, 0);
}

FILE_TEST(a_failed_sync_reaches_a_write_with_dsync_that_has_begun)
{
    sync_range(0, true);
    MUST(tl_fsync(fx.ctx, sub, op_at(1)));
    end_sync(-EDQUOT);
    end_step(TL_REQ_PWRITE2, 0, 1);
    EXPECT_OUTCOMES(-EDQUOT, -EDQUOT);
}
