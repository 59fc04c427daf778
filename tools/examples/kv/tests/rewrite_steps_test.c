/* A rewrite one system call at a time, on the mock, which has each call really made. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thinloop/mock.h>

#include "tests/support/folder.h"
#include "tools/examples/kv/client.h"
#include "tools/examples/kv/record.h"
#include "tools/examples/kv/tests/talk.h"

enum {
    FIRST_KEYS = 30,
    VALUE_SIZE = 10000, /* so that the walk takes several writes, with changes between them */
    LARGE_SIZE = 600000,
};

static tl_loop *loop;
static tl_ctx *ctx;
static database db;
static test_folder home;
static char path[PATH_MAX];
static int failures;
static bool has_large_values;

/* Changes are numbered from 1. A killed child's parent reads these. */
static struct {
    int made, acknowledged;
} * changes;

/* Each sets a key, new or old, or deletes two at once. The table doubles along the way. */
static void apply_change(int number, table *keys, tl_buffer *records)
{
    static char bytes[LARGE_SIZE];
    span value = {bytes, number > FIRST_KEYS && has_large_values ? LARGE_SIZE : VALUE_SIZE};
    digits texts[2];
    bool is_new = number <= FIRST_KEYS || number % 3 == 0;
    span names[] = {span_of_integer(is_new ? number : number * 7 % FIRST_KEYS, &texts[0]),
                    span_of_integer(number * 11 % FIRST_KEYS, &texts[1])};
    if (is_new || number % 3 == 1) {
        memset(bytes, number, value.size);
        table_set(keys, names[0], value);
        if (records)
            record_set(records, names[0], value);
        return;
    }
    table_delete(keys, names[0]);
    table_delete(keys, names[1]);
    if (records)
        record_delete(records, names, 2);
}

static log_waiter waiters[256];

static void on_synced(tl_ctx *unused UNUSED, log_waiter *waiter, int error)
{
    if (!error)
        changes->acknowledged = (int)(waiter - waiters);
}

static void make_change(void)
{
    int number = ++changes->made;
    EXPECT(number < COUNT_OF(waiters));
    apply_change(number, &db.keys, &db.log.gathering);
    waiters[number] = (log_waiter){.on_synced = on_synced};
    log_wait(ctx, &db.log, &waiters[number]);
}

static bool are_equal(const table *one, const table *other)
{
    for (int number = 0; number <= changes->made; number++) {
        digits text;
        span key = span_of_integer(number, &text), a = {0}, b = {0};
        if (table_get(one, key, &a) != table_get(other, key, &b) || !span_equals(a, b))
            return false;
    }
    return one->count == other->count;
}

/* The next start must find the table as it was after some change, no earlier than the last that was
 * acknowledged, and nothing beside the log. */
static void expect_recovery(void)
{
    table found = {0}, expected = {0};
    log_file file;
    EXPECT(recover_log(path, &found, &file) && entry_count(home.fd) == 1);
    int number = 0;
    while (number < changes->acknowledged || !are_equal(&found, &expected)) {
        EXPECT(++number <= changes->made);
        apply_change(number, &expected, NULL);
    }
    table_free(&found);
    table_free(&expected);
    SYS(close(file.fd));
    SYS(unlink(path));
}

static void count_failure(void)
{
    failures++;
}

static const tl_request *next_request(void)
{
    for (int i = 0; i < 4; i++)
        MUST(tl_loop_run_once(loop, 0));
    return tl_mock_next(ctx, NULL);
}

static bool is_commit(const tl_request *request)
{
    return request->kind == TL_REQ_PWRITEV2;
}

/* What a power cut would ask of the order of the calls. */
static void check_order(const tl_request *request)
{
    static bool data_unsynced, name_unsynced;
    bool is_sync = request->kind == TL_REQ_FSYNC || request->kind == TL_REQ_FDATASYNC;
    EXPECT(!(request->kind == TL_REQ_RENAME && data_unsynced) &&
           !(is_commit(request) && name_unsynced));
    if (is_sync)
        *(request->watch->fd == db.rewriter.job.directory_fd ? &name_unsynced : &data_unsynced) =
            false;
    data_unsynced |= request->kind == TL_REQ_PWRITE;
    name_unsynced |= request->kind == TL_REQ_RENAME;
}

static void run_really(const tl_request *request)
{
    bool is_sync = request->kind == TL_REQ_FSYNC || request->kind == TL_REQ_FDATASYNC;
    MUST(tl_mock_complete(ctx, request, is_sync ? 0 : tl_request_run(request)));
    int other = SYS(open(path, O_RDWR | O_CLOEXEC));
    EXPECT(flock(other, LOCK_EX | LOCK_NB) < 0);
    SYS(close(other));
}

static void run_all(void)
{
    for (const tl_request *request; (request = next_request());)
        run_really(request);
}

static void prepare(void)
{
    home = make_folder();
    SYS(snprintf(path, sizeof path, "%s/log", home.path));
    changes =
        mmap(NULL, sizeof *changes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    EXPECT(changes != MAP_FAILED);
}

static void begin_rewrite(void)
{
    tl_loop_opts opts = tl_loop_defaults();
    opts.backend = tl_mock_backend();
    MUST(tl_loop_new(&opts, &loop));
    ctx = tl_loop_ctx(loop);
    log_file file;
    table_free(&db.keys);
    EXPECT(recover_log(path, &db.keys, &file));
    MUST(log_start(ctx, &db.log, file, count_failure));
    MUST(rewriter_init(ctx, &db.rewriter, &db.log, &db.keys));
    changes->made = changes->acknowledged = failures = 0;
    while (changes->made < FIRST_KEYS)
        make_change();
    run_all();
    db.rewriter.control.start(&db.rewriter.control);
}

/* Makes up to `count` calls, with a change before each. Returns the next, or NULL at the end. */
static const tl_request *take_steps(int count, void (*check)(const tl_request *))
{
    for (int i = 0;; i++) {
        const tl_request *request = next_request();
        if (i == count || !db.rewriter.control.running)
            return db.rewriter.control.running ? request : NULL;
        make_change();
        if (check)
            check(request);
        run_really(request);
    }
}

static int kill_after;

static int rewrite_until_killed(void)
{
    begin_rewrite();
    if (take_steps(kill_after, check_order))
        (void)raise(SIGKILL);
    run_all();
    EXPECT(db.rewriter.control.completed == 1 && changes->acknowledged == changes->made);
    MUST(tl_loop_free(loop));
    return 0;
}

TEST(a_kill_after_any_step_loses_nothing_and_the_log_is_always_locked)
{
    prepare();
    int status;
    do {
        status = status_of_child(rewrite_until_killed);
        expect_recovery();
        kill_after++;
    } while (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    EXPECT(status == 0 && kill_after > 20);
}

TEST(a_stop_after_any_step_leaves_only_the_log)
{
    prepare();
    for (int steps = 0, running = true; running; steps++) {
        begin_rewrite();
        running = take_steps(steps, NULL) != NULL;
        MUST(tl_loop_free(loop));
        EXPECT(entry_count(home.fd) == 1 && failures == 0);
        expect_recovery();
    }
}

static const tl_request *next_commit(void)
{
    next_request();
    return tl_mock_find(ctx, db.log.file.fd, TL_REQ_PWRITEV2);
}

/* Commits, with the rewrite held still, until they have to wait for it. */
static int64_t outrun_rewrite(void)
{
    int64_t before = db.log.synced;
    for (const tl_request *commit; make_change(), (commit = next_commit()); next_request())
        run_really(commit);
    return db.log.synced - before;
}

TEST(commits_cannot_outrun_a_rewrite_and_every_round_of_a_long_tail_is_copied)
{
    prepare();
    has_large_values = true;
    begin_rewrite();
    const rewrite_job *job = &db.rewriter.job;
    int64_t gained = outrun_rewrite();
    EXPECT(gained >= REWRITE_HEAD_START && gained < REWRITE_HEAD_START + 2 * (int64_t)LARGE_SIZE);
    /* Once the walk is over, only the copy can bring these. */
    while (job->goal == 0 || job->copied < job->goal)
        run_really(next_request());
    EXPECT(outrun_rewrite() > 2 * (int64_t)LARGE_SIZE);
    while (!job->is_last_round)
        run_really(next_request());
    EXPECT(log_end(&db.log) - job->copied < 3 * (int64_t)LARGE_SIZE);
    run_all();
    EXPECT(db.rewriter.control.completed == 1 && changes->acknowledged == changes->made);
    MUST(tl_loop_free(loop));
    expect_recovery();
}

TEST_EACH(a_rewrite_never_replaces_a_file_that_has_taken_the_logs_path, 2)
{
    prepare();
    begin_rewrite();
    while (_i && !db.rewriter.job.is_last_round)
        run_really(next_request());
    SYS(renameat(home.fd, "log", home.fd, "moved"));
    put_file(home.fd, "log", "another's");
    for (const tl_request *request; (request = next_request());)
        MUST(tl_mock_complete(ctx, request, tl_request_run(request)));
    EXPECT(db.rewriter.control.last_failed && failures == 0);
    EXPECT(file_has(home.fd, "log", "another's") && entry_count(home.fd) == 2);
    MUST(tl_loop_free(loop));
}

/* A commit is one of the steps: the rewrite may have taken the room that it needs. */
TEST_EACH(a_full_disk_at_any_step_abandons_the_rewrite_and_not_the_log, 2)
{
    prepare();
    const tl_request *request;
    for (int steps = 0; begin_rewrite(), (request = take_steps(steps, NULL)); steps++) {
        bool has_renamed = db.rewriter.job.is_ending, was_commit = is_commit(request);
        bool syncs_name = has_renamed && request->kind == TL_REQ_FSYNC;
        if (request->kind == TL_REQ_CLOSE)
            MUST(tl_request_run(request));
        MUST(tl_mock_complete(ctx, request, _i ? -EDQUOT : -ENOSPC));
        /* It is not tried again before the room has been given back. */
        for (; (request = next_request()) && db.rewriter.control.running; run_really(request))
            EXPECT(!was_commit || !is_commit(request));
        make_change();
        run_all();
        EXPECT(db.rewriter.control.last_failed == (!has_renamed || syncs_name));
        EXPECT(failures == syncs_name && (changes->acknowledged == changes->made) == !syncs_name);
        EXPECT(entry_count(home.fd) == 1);
        MUST(tl_loop_free(loop));
        expect_recovery();
    }
    MUST(tl_loop_free(loop));
}

TEST(a_disk_that_is_full_without_the_rewrite_still_fails_the_log)
{
    prepare();
    begin_rewrite();
    make_change();
    for (const tl_request *request; (request = next_request());) {
        if (is_commit(request))
            MUST(tl_mock_complete(ctx, request, -ENOSPC));
        else
            run_really(request);
    }
    EXPECT(failures == 1 && changes->acknowledged == FIRST_KEYS);
    MUST(tl_loop_free(loop));
    expect_recovery();
}

static void append_key(tl_buffer *out, span key, span value UNUSED)
{
    must_append(out, key);
}

TEST(a_walk_visits_each_key_once_while_the_table_grows)
{
    table keys = {0};
    table_walk walk = {0};
    tl_buffer visited = {0};
    char names[250];
    EXPECT(!table_step(&keys, &walk, append_key, &visited));
    for (int i = 0; i < COUNT_OF(names); i++) {
        names[i] = (char)i;
        table_set(&keys, (span){&names[i], 1}, span_of(""));
        if (i >= 20 && i % 10 == 0)
            EXPECT(table_step(&keys, &walk, append_key, &visited));
    }
    while (table_step(&keys, &walk, append_key, &visited))
        continue;
    int visits[COUNT_OF(names)] = {0};
    for (size_t i = 0; i < visited.size; i++)
        visits[(unsigned char)visited.data[i]]++;
    for (int i = 0; i < COUNT_OF(names); i++)
        EXPECT(visits[i] == 1 || (i > 20 && visits[i] == 0));
    tl_buffer_free(&visited);
    table_free(&keys);
}
