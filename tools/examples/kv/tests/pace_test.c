/* Many publishers in one turn, and a subscriber that reads all it is sent after every turn. */
#include <stdio.h>
#include <unistd.h>

#include "tests/support/fds.h"
#include "tools/examples/kv/client.h"
#include "tools/examples/kv/tests/talk.h"

enum {
    LIMIT = 2 * 1024 * 1024,
    PUBLISHERS = 48,
    SIZE = 32 * 1024, /* together they are three times the subscriber's cap */
};

static tl_loop *loop;
static database db;

static int add_client(void)
{
    fd_pair pair = make_socket_pair();
    tl_conn_opts opts = client_opts(&db);
    MUST(tl_conn_adopt(tl_loop_ctx(loop), &opts, SYS(dup(pair.near)), NULL, NULL));
    MUST(tl_loop_run_once(loop, 0));
    return pair.far;
}

static void read_after_every_turn(int fd, size_t size)
{
    size_t got = 0;
    REPEAT_UNTIL((got += drain(fd)) >= size, tl_loop_run_once(loop, TL_MSEC));
    ck_assert_uint_eq(got, size);
}

static void never_fails(void)
{
    ck_abort_msg("the log failed");
}

TEST_EACH(many_publishers_at_once_do_not_outrun_a_prompt_reader, 2 * CHILD_BACKENDS)
{
    tl_loop_opts opts = tl_loop_defaults();
    opts.backend = tl_backend_find(child_backend(_i / 2));
    MUST(tl_loop_new(&opts, &loop));
    db.logging = _i % 2;
    if (db.logging) {
        log_file file;
        EXPECT(recover_log(fresh_path(), &db.keys, &file));
        MUST(log_start(tl_loop_ctx(loop), &db.log, file, never_fails));
    }
    budget_init(&db.budget, &db.log, LIMIT);
    int reader = add_client();
    put(reader, "SUBSCRIBE c\n");
    read_after_every_turn(reader, sizeof JOINED(1, "c", 1) - 1);

    static char text[SIZE + 128];
    int publishers[PUBLISHERS];
    for (int i = 0; i < PUBLISHERS; i++)
        publishers[i] = add_client();
    (void)sprintf(text, "SET k v\n*3\r\n" BULK(7, "PUBLISH") BULK(1, "c") "$%d\r\n%0*d\r\n", SIZE,
                  SIZE, 0);
    for (int i = 0; i < PUBLISHERS; i++)
        put(publishers[i], text);
    int size =
        sprintf(text, "*3\r\n" BULK(7, "message") BULK(1, "c") "$%d\r\n%0*d\r\n", SIZE, SIZE, 0);
    read_after_every_turn(reader, (size_t)size * PUBLISHERS);
    MUST(tl_loop_free(loop));
    broker_free(&db.broker);
}
