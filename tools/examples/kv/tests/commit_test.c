/* What is said when, with the disk held still. */
#include <fcntl.h>
#include <poll.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <thinloop/mock.h>

#include "tests/support/fds.h"
#include "tools/examples/kv/client.h"
#include "tools/examples/kv/record.h"
#include "tools/examples/kv/tests/talk.h"

static tl_loop *loop;
static tl_ctx *ctx;
static database db = {.logging = true};
static int failures;

static void count_failure(void)
{
    failures++;
}

static void start(const tl_backend *backend)
{
    tl_loop_opts opts = tl_loop_defaults();
    opts.backend = backend;
    opts.max_workers = 1;
    MUST(tl_loop_new(&opts, &loop));
    ctx = tl_loop_ctx(loop);
    log_file file;
    EXPECT(recover_log(fresh_path(), &db.keys, &file));
    MUST(log_start(ctx, &db.log, file, count_failure));
}

static void take_turns(void)
{
    for (int i = 0; i < 8; i++)
        MUST(tl_loop_run_once(loop, 0));
}

/* The log, on the mock. */

typedef struct {
    log_waiter waiter;
    bool called;
    int error;
} writer;

static void on_synced(tl_ctx *unused UNUSED, log_waiter *waiter, int error)
{
    ((writer *)waiter)->called = true;
    ((writer *)waiter)->error = error;
}

static void write_record(writer *self)
{
    *self = (writer){.waiter.on_synced = on_synced};
    record_set(&db.log.gathering, span_of("k"), span_of("v"));
    log_wait(ctx, &db.log, &self->waiter);
    take_turns();
}

/* Ends the durable write that is under way, with `error` unless that is 0, and then the truncation
 * that follows an error. Returns the size of its records. */
static int finish_write(int error)
{
    const tl_request *pending = tl_mock_find(ctx, db.log.file.fd, TL_REQ_PWRITEV2);
    EXPECT(pending && pending->flags == RWF_DSYNC);
    int size = (int)pending->iov[1].iov_len;
    MUST(tl_mock_complete(ctx, pending, error ? error : size + (int)sizeof(log_mark)));
    take_turns();
    if (error) {
        pending = tl_mock_find(ctx, db.log.file.fd, TL_REQ_FTRUNCATE);
        EXPECT(pending && failures == 0);
        ck_assert_int_eq(pending->offset, db.log.file.size + (int64_t)sizeof(log_mark));
        MUST(tl_mock_complete(ctx, pending, 0));
        take_turns();
    }
    return size;
}

TEST(writes_that_come_during_a_sync_share_the_next)
{
    writer writers[4];
    start(tl_mock_backend());
    for (int i = 0; i < COUNT_OF(writers); i++)
        write_record(&writers[i]);
    log_cancel(&db.log, &writers[2].waiter);

    EXPECT(!writers[0].called);
    int one = finish_write(0);
    EXPECT(writers[0].called && !writers[1].called && !log_is_synced(&db.log));

    ck_assert_int_eq(finish_write(0), 3 * one);
    EXPECT(writers[1].called && !writers[2].called && writers[3].called);
    EXPECT(writers[3].error == 0 && log_is_synced(&db.log));
    MUST(tl_loop_free(loop));
}

TEST(an_idle_log_is_sealed_where_the_next_batch_will_begin)
{
    writer writers[2];
    start(tl_mock_backend());
    write_record(&writers[0]);
    finish_write(0);
    EXPECT(tl_mock_next(ctx, NULL) == NULL);
    MUST(tl_mock_advance(ctx, TL_SEC));
    take_turns();
    const tl_request *seal = tl_mock_find(ctx, db.log.file.fd, TL_REQ_PWRITE);
    EXPECT(seal && seal->offset == db.log.file.size && seal->size == sizeof(log_mark));
    EXPECT(log_is_idle(&db.log));

    write_record(&writers[1]);
    EXPECT(!tl_mock_find(ctx, db.log.file.fd, TL_REQ_PWRITEV2));
    MUST(tl_mock_complete(ctx, seal, -ENOSPC));
    take_turns();
    ck_assert_int_eq(tl_mock_next(ctx, NULL)->offset, db.log.file.size);
    finish_write(0);
    EXPECT(writers[1].called && !writers[1].error && failures == 0);
    MUST(tl_loop_free(loop));
}

TEST(a_failed_sync_fails_every_wait_from_then_on)
{
    writer writers[3];
    start(tl_mock_backend());
    write_record(&writers[0]);
    write_record(&writers[1]);
    finish_write(-EIO);
    write_record(&writers[2]);
    for (int i = 0; i < COUNT_OF(writers); i++)
        ck_assert_int_eq(writers[i].error, -EIO);
    ck_assert_int_eq(failures, 1);
    EXPECT(tl_mock_next(ctx, NULL) == NULL);
    MUST(tl_loop_free(loop));
}

TEST(a_cancel_that_nobody_asked_for_is_a_failure)
{
    writer writers[2];
    start(tl_mock_backend());
    write_record(&writers[0]);
    write_record(&writers[1]);
    finish_write(-ECANCELED);
    EXPECT(writers[0].error < 0 && writers[1].error < 0 && failures == 1);
    EXPECT(tl_mock_next(ctx, NULL) == NULL);
    MUST(tl_loop_free(loop));
}

TEST(a_write_that_the_end_of_the_loop_cancels_is_neither_a_failure_nor_acknowledged)
{
    writer only;
    start(tl_mock_backend());
    write_record(&only);
    MUST(tl_loop_free(loop));
    EXPECT(!only.called && failures == 0);
}

/* Clients, on epoll, where the log's write cannot begin while the one worker is busy. */

static sem_t disk;

static int64_t hold_worker(void *arg UNUSED)
{
    return TEMP_FAILURE_RETRY(sem_wait(&disk));
}

static void ignore_result(tl_ctx *unused UNUSED, void *self UNUSED, tl_op *op UNUSED,
                          const tl_result *result UNUSED)
{
}

static fd_pair add_client(const char *requests)
{
    fd_pair pair = make_socket_pair();
    tl_conn_opts opts = client_opts(&db);
    MUST(tl_conn_adopt(ctx, &opts, SYS(dup(pair.near)), NULL, NULL));
    put(pair.far, requests);
    take_turns();
    return pair;
}

/* A new client, whose requests the server has read. */
static int ask(const char *requests)
{
    fd_pair pair = add_client(requests);
    EXPECT(poll_now(pair.near, POLLIN) == 0);
    return pair.far;
}

static void await_bytes(int fd, int count)
{
    int waiting = 0;
    REPEAT_UNTIL(SYS(ioctl(fd, FIONREAD, &waiting)) == 0 && waiting >= count,
                 tl_loop_run_once(loop, 10 * TL_MSEC));
}

static void await(int fd, const char *replies)
{
    await_bytes(fd, (int)strlen(replies));
    hear(fd, replies);
}

TEST(no_reply_shows_a_write_before_it_is_durable)
{
    start(tl_backend_find("epoll"));
    SYS(sem_init(&disk, 0, 0));
    tl_op hold = tl_op_make(ignore_result);
    MUST(tl_work(ctx, db.log.sub, &hold, hold_worker, NULL));
    await(ask("GET k\n"), "$-1\r\n");

    int setter = ask("SET k v\n");
    int getter = ask("GET k\n");
    put(setter, "ECHO 2\n");
    take_turns();
    EXPECT(poll_now(setter, POLLIN) == 0 && poll_now(getter, POLLIN) == 0);

    SYS(sem_post(&disk));
    await(setter, "+OK\r\n$1\r\n2\r\n");
    await(getter, "$1\r\nv\r\n");
    MUST(tl_loop_free(loop));
}

/* Messages, on a disk that has stopped. */

static tl_op hold_op = {.on_done = ignore_result};

static void stop_the_disk(void)
{
    SYS(sem_init(&disk, 0, 0));
    MUST(tl_work(ctx, db.log.sub, &hold_op, hold_worker, NULL));
}

static void finish(void)
{
    MUST(tl_loop_free(loop));
    broker_free(&db.broker);
    ck_assert_uint_eq(db.broker.quotas.memory, 0);
}

static int subscribe_and_stop_the_disk(void)
{
    start(tl_backend_find("epoll"));
    int fd = ask("SUBSCRIBE c\n");
    await(fd, JOINED(1, "c", 1));
    stop_the_disk();
    return fd;
}

TEST(a_message_waits_for_the_log_in_its_place_among_the_replies)
{
    int old = subscribe_and_stop_the_disk();
    int publisher = ask("SET k v\nPUBLISH c 1\n");
    int late = ask("SUBSCRIBE c\n");
    ask("PUBLISH c 2\n");
    put(old, "UNSUBSCRIBE\n");
    take_turns();
    ask("SET k w\nPUBLISH c 3\n");
    EXPECT(poll_now(old, POLLIN) == 0 && poll_now(late, POLLIN) == 0);

    SYS(sem_post(&disk));
    await(publisher, "+OK\r\n:1\r\n");
    await(late, JOINED(1, "c", 1) MESSAGE("c", "2") MESSAGE("c", "3"));
    put(old, "PING\n");
    await(old, MESSAGE("c", "1") MESSAGE("c", "2") LEFT(1, "c", 0) "+PONG\r\n");
    finish();
}

/* The log is synced by the time that the second request of each runs, but its line is not empty. */
TEST(what_runs_just_after_a_sync_overtakes_nothing_that_waited_for_it)
{
    int old = subscribe_and_stop_the_disk();
    int publisher = ask("SET k v\n");
    put(old, "PING\n");
    take_turns();
    int late = ask("SUBSCRIBE c\n");
    ask("PUBLISH c 1\n");
    put(publisher, "PUBLISH c 2\n");
    put(old, "UNSUBSCRIBE\n");
    take_turns();

    SYS(sem_post(&disk));
    await(late, JOINED(1, "c", 1) MESSAGE("c", "1") MESSAGE("c", "2"));
    await(old,
          "*2\r\n" BULK(4, "pong") BULK(0, "") MESSAGE("c", "1") MESSAGE("c", "2") LEFT(1, "c", 0));
    finish();
}

TEST_EACH(a_subscriber_that_leaves_gets_what_was_counted_and_no_more, 2)
{
    int fd = subscribe_and_stop_the_disk();
    int before = ask("SET k v\nPUBLISH c 1\n");
    if (_i)
        put(fd, "QUIT\n");
    else
        SYS(shutdown(fd, SHUT_WR));
    take_turns();
    int after = ask("PUBLISH c 2\n");

    SYS(sem_post(&disk));
    await(before, "+OK\r\n:1\r\n");
    await(after, ":0\r\n");
    await(fd, _i ? MESSAGE("c", "1") "+OK\r\n" : MESSAGE("c", "1"));
    EXPECT(recv(fd, &(char){0}, 1, MSG_DONTWAIT) <= 0);
    finish();
}

TEST(a_message_outlasts_a_subscriber_that_is_reset_while_it_waits)
{
    int fd = subscribe_and_stop_the_disk();
    ask("SUBSCRIBE c\n");
    tl_conn gone = LIST_FIRST(&db.budget.members)->conn;
    ask("SET k v\nPUBLISH c 1\n");
    MUST(tl_conn_abort(ctx, gone, -ECONNRESET));
    take_turns();
    SYS(sem_post(&disk));
    await(fd, MESSAGE("c", "1"));
    finish();
}

TEST(a_message_is_not_sent_if_the_write_before_it_fails)
{
    int fd = subscribe_and_stop_the_disk();
    int publisher = ask("SET k v\nPUBLISH c 1\n");
    MUST(tl_op_cancel(ctx, &db.log.write));
    SYS(sem_post(&disk));
    await(publisher, "-ERR cannot write the log");
    take_turns();
    EXPECT(poll_now(fd, POLLIN) == 0);
    finish();
}

TEST(a_message_that_still_waits_at_the_end_is_freed)
{
    subscribe_and_stop_the_disk();
    ask("SET k v\nPUBLISH c 1\n");
    EXPECT(db.broker.quotas.memory > 0);
    SYS(sem_post(&disk));
    finish();
}

/* Writers on a disk that has stopped. Each sends one large SET and then an INCR. */

enum {
    VALUE_SIZE = 100000,
    WRITERS = 3 * BUDGET_BATCH_LIMIT / VALUE_SIZE,
};

static int add_writer(void)
{
    static char requests[VALUE_SIZE + 64];
    (void)sprintf(requests, "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$%d\r\n%0*d\r\nINCR n\n", VALUE_SIZE,
                  VALUE_SIZE, 0);
    int fd = add_client(requests).far;
    SYS(shutdown(fd, SHUT_WR));
    return fd;
}

static int64_t counter(void)
{
    span text;
    int64_t count = 0;
    EXPECT(!table_get(&db.keys, span_of("n"), &text) || span_to_integer(text, &count));
    return count;
}

static void start_with_the_disk_stopped(void)
{
    start(tl_backend_find("epoll"));
    stop_the_disk();
}

TEST(writers_that_come_and_go_are_held_back_and_then_all_served)
{
    start_with_the_disk_stopped();
    int last = -1;
    for (int i = 0; i < WRITERS; i++)
        last = add_writer();
    ck_assert_uint_lt(db.log.gathering.size, BUDGET_BATCH_LIMIT + 2 * VALUE_SIZE);
    ck_assert_uint_lt(db.budget.bytes[REQUESTS], BUDGET_BATCH_LIMIT + 2 * VALUE_SIZE);

    SYS(sem_post(&disk));
    REPEAT_UNTIL(counter() == WRITERS, tl_loop_run_once(loop, 10 * TL_MSEC));
    await(last, "+OK\r\n:");
    MUST(tl_loop_free(loop));
}

/* Together the replies pass the limit, on their way out or while they wait for the log. */
TEST_EACH(clients_that_take_their_replies_wait_their_turn_and_are_not_dropped, 2)
{
    static char reply[VALUE_SIZE + 64];
    int head = sprintf(reply, "$%d\r\n", VALUE_SIZE);
    (void)sprintf(reply + head, "%0*d\r\n", VALUE_SIZE, 0);
    start_with_the_disk_stopped();
    budget_init(&db.budget, &db.log, 1024 * 1024);
    table_set(&db.keys, span_of("k"), (span){reply + head, VALUE_SIZE});
    if (_i)
        ask("SET first batch\n");
    int readers[32];
    for (int i = 0; i < COUNT_OF(readers); i++)
        readers[i] = ask("");
    for (int i = 0; i < COUNT_OF(readers); i++)
        put(readers[i], "GET k\n");
    take_turns();
    ck_assert_uint_lt(db.budget.bytes[REPLIES], db.budget.limit + sizeof reply);

    SYS(sem_post(&disk));
    for (int i = 0; i < COUNT_OF(readers); i++) {
        static char heard[sizeof reply];
        await_bytes(readers[i], (int)strlen(reply));
        recv_all(readers[i], heard, strlen(reply));
        EXPECT(strcmp(heard, reply) == 0);
    }
    MUST(tl_loop_free(loop));
}

/* The ones that are stalled would each be given 100 ms. */
TEST(a_short_request_does_not_wait_behind_long_ones_that_have_stalled)
{
    static char unfinished[8192];
    (void)sprintf(unfinished, "*2\r\n$4\r\nECHO\r\n$99999\r\n%06000d", 0);
    start_with_the_disk_stopped();
    budget_init(&db.budget, &db.log, 1024 * 1024);
    for (int i = 0; i < 150; i++)
        add_client(unfinished);
    int last = ask("");
    ask("SET first batch\n");
    static char large[BUDGET_BATCH_LIMIT];
    record_set(&db.log.gathering, span_of("k"), (span){large, sizeof large});
    put(last, "PING\n");
    take_turns();

    SYS(sem_post(&disk));
    await(last, "+PONG\r\n");
    EXPECT(!TAILQ_EMPTY(&db.budget.readers));
    MUST(tl_loop_free(loop));
}

/* Each has a whole short request waiting by the time that there is room. */
TEST(writers_that_were_held_back_run_in_the_order_that_they_came)
{
    start_with_the_disk_stopped();
    int writers[8];
    for (int i = 0; i < COUNT_OF(writers); i++)
        writers[i] = ask("");
    ask("SET first batch\n");
    static char large[BUDGET_BATCH_LIMIT];
    record_set(&db.log.gathering, span_of("k"), (span){large, sizeof large});
    for (int i = COUNT_OF(writers); i-- > 0; take_turns())
        put(writers[i], "INCR n\n");
    ck_assert_int_eq(counter(), 0);

    SYS(sem_post(&disk));
    for (int i = 0; i < COUNT_OF(writers); i++) {
        char reply[16];
        (void)sprintf(reply, ":%d\r\n", COUNT_OF(writers) - i);
        await(writers[i], reply);
    }
    MUST(tl_loop_free(loop));
}
