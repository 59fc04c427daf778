/* A scenario for a child that has connections to its standard streams. */
#include <string.h>
#include <sys/wait.h>

#include "tests/faults/sweep.h"

static const char TEXT[] = "there and back";

static struct {
    int owed; /* final callbacks */
    size_t echoed;
    int exit_code;
    bool is_lost;
} child;

static void compare_echo(tl_ctx *ctx UNUSED, void *self UNUSED, tl_conn conn UNUSED,
                         tl_buffer *input)
{
    CHECK(input->size <= sizeof TEXT && memcmp(input->data, TEXT, input->size) == 0);
    child.echoed = input->size;
}

static void on_drop(tl_ctx *ctx UNUSED, void *arg UNUSED)
{
    CHECK(child.owed-- > 0);
}

static void on_close(tl_ctx *ctx, void *self, tl_conn conn UNUSED, int reason)
{
    ok(reason);
    on_drop(ctx, self);
}

static void on_child_exit(tl_ctx *ctx UNUSED, void *arg UNUSED, const tl_child_event *event)
{
    CHECK(child.owed > 0);
    child.is_lost = !ok(event->error);
    child.exit_code = event->exit_code;
}

static bool spawn_cat(tl_spawned *spawned)
{
    tl_command command = tl_command_make((const char *const[]){"cat", NULL});
    command.directory = "/";
    command.stdio[2] = -1;
    tl_conn_opts conn = tl_conn_make(compare_echo, NULL);
    conn.on_close = on_close;
    tl_spawn_opts opts = tl_spawn_make(&command, on_child_exit, NULL);
    opts.stdio[0] = opts.stdio[1] = &conn;
    opts.on_drop = on_drop;
    return ok(tl_spawn(fx.ctx, &opts, spawned));
}

static bool talk_to(const tl_spawned *cat)
{
    child.owed = 3;
    child.echoed = 0;
    ok(tl_conn_send(fx.ctx, cat->stdio[0], TEXT, sizeof TEXT));
    CHECK(tl_conn_shutdown(fx.ctx, cat->stdio[0]) == 0);
    TURN_UNTIL(child.owed == 0);
    /* The fault only pretends that somebody else has reaped it. */
    if (child.is_lost)
        SYS(TEMP_FAILURE_RETRY(waitpid(cat->pid, NULL, 0)));
    return child.echoed == sizeof TEXT && child.exit_code == 0;
}

static bool echo_through_cat(void)
{
    tl_spawned cat;
    return spawn_cat(&cat) && talk_to(&cat);
}

static void expect_no_child(void)
{
    ok(tl_loop_run_once(fx.loop, 0));
    CHECK(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
}

SWEEP(a_spawned_child, echo_through_cat, expect_no_child)
