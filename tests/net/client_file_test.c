/* The file that a client makes by connecting from a Unix path lasts as long as its socket. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/net/probe.h"

static probe a, b;
static char folder[] = "/tmp/thinloop-XXXXXX", to[64], from_path[64];
static tl_address from;

static tl_client_opts opts_from_a_path(void)
{
    EXPECT(mkdtemp(folder) != NULL);
    (void)snprintf(to, sizeof to, "%s/server", folder);
    (void)snprintf(from_path, sizeof from_path, "%s/client", folder);
    from = parsed(from_path);
    tl_client_opts opts = tl_client_make(to, NULL);
    opts.from = &from;
    opts.backoff_ns = TL_MSEC;
    return opts;
}

static void expect_no_file_left(void)
{
    close_loop();
    SYS(rmdir(folder));
}

static atomic_bool work_may_end;

static int64_t wait_to_be_let_go(void *arg UNUSED)
{
    WAIT_UNTIL(work_may_end);
    return 0;
}

static void on_work_done(tl_ctx *ctx UNUSED, void *self UNUSED, tl_op *op UNUSED,
                         const tl_result *result UNUSED)
{
}

/* Work in flight on the connection's subscriber makes the retries connect on others. */
LOOP_TEST_EACH(a_retry_from_a_path_gives_the_error_of_its_connect, 2)
{
    static tl_op work = {.on_done = on_work_done};
    tl_client_opts opts = opts_from_a_path();
    opts.retries = 3;
    probe_connect(&a, opts);
    if (_i)
        MUST(tl_work(fx.ctx, a.conn.sub, &work, wait_to_be_let_go, NULL));
    RUN_UNTIL(!tl_conn_get(fx.ctx, a.conn));
    work_may_end = true;
    EXPECT_CLOSE(&a, -ENOENT);
    expect_no_file_left();
}

static void reconnect(tl_ctx *ctx UNUSED, probe *self UNUSED, int event)
{
    tl_client_opts opts = tl_client_make(to, NULL);
    opts.from = &from;
    if (event == CLOSE)
        probe_connect(&b, opts);
}

/* The first is given up as it connects, or is closed once it has. */
LOOP_TEST_EACH(on_close_may_connect_again_from_the_same_path, 2)
{
    tl_client_opts opts = opts_from_a_path();
    plan_server(to);
    start_server();
    a.then = reconnect;
    probe_connect(&a, opts);
    RUN_UNTIL(!_i || a.opened);
    SYS(access(from_path, F_OK));
    MUST(tl_conn_close(fx.ctx, a.conn));
    RUN_UNTIL(b.opened || b.closed);
    ck_assert_int_eq(b.reason, 0);
    SYS(access(from_path, F_OK));
    expect_no_file_left();
}

/* It was there first, or has taken the place of the client's. */
LOOP_TEST_EACH(a_client_removes_no_file_but_its_own, 2)
{
    tl_client_opts opts = opts_from_a_path();
    if (_i) {
        probe_connect(&a, opts);
        SYS(unlink(from_path));
    }
    SYS(symlink("another's", from_path));
    if (!_i)
        probe_connect(&a, opts);
    EXPECT_CLOSE(&a, _i ? -ENOENT : -EADDRINUSE);
    SYS(unlink(from_path));
    expect_no_file_left();
}
