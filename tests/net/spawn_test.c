/* Spawning children. */
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "tests/net/probe.h"

static probe streams[3];
static tl_child_event ended;
static atomic_int exits;
static int drops;

static void on_exit_of_child(tl_ctx *ctx UNUSED, void *arg, const tl_child_event *event)
{
    EXPECT(arg == &ended);
    ended = *event;
    exits++;
}

static void count_drop(tl_ctx *ctx UNUSED, void *arg UNUSED)
{
    drops++;
}

static tl_command script(const char *text)
{
    static const char *argv[] = {"sh", "-c", NULL, NULL};
    argv[2] = text;
    return tl_command_make(argv);
}

/* Bit i of `connected` makes the child's fd i a connection. */
static int try_spawn(tl_command command, unsigned connected, uint32_t flags, tl_spawned *child)
{
    tl_conn_opts conn = probe_opts();
    tl_spawn_opts opts = tl_spawn_make(&command, on_exit_of_child, &ended);
    opts.on_drop = count_drop;
    command.flags |= flags;
    for (int i = 0; i < 3; i++)
        opts.stdio[i] = connected >> i & 1 ? &conn : NULL;
    int error = tl_spawn(fx.ctx, &opts, child);
    for (int i = 0; i < 3 && !error; i++) {
        streams[i].conn = child->stdio[i];
        if (opts.stdio[i])
            *(probe **)child->payloads[i] = &streams[i];
    }
    return error;
}

static const char *output_of(tl_command command, uint32_t flags)
{
    MUST(try_spawn(command, 2, flags, &(tl_spawned){0}));
    RUN_UNTIL(exits && saw(&streams[1], END));
    return streams[1].text;
}

LOOP_TEST(a_child_talks_over_three_connections_and_its_exit_is_told)
{
    tl_spawned child;
    MUST(try_spawn(script("cat; echo trouble >&2; exit 3"), 7, 0, &child));
    streams[1].patterned = true;
    send_pattern(&streams[0], MIB);
    MUST(tl_conn_shutdown(fx.ctx, child.stdio[0]));
    RUN_UNTIL(exits && saw(&streams[1], END) && saw(&streams[2], END));
    ck_assert_uint_eq(streams[1].got, MIB);
    ck_assert_str_eq(streams[2].text, "trouble\n");
    ck_assert(ended.pid == child.pid && ended.exit_code == 3 && drops == 1);
    EXPECT_CLOSE(&streams[0], 0);
}

LOOP_TEST(a_command_has_its_own_program_environment_directory_and_fds)
{
    tl_command command = tl_command_make(
        (const char *[]){"sh", "-c", "read x; echo $V $PWD \"$1\" $? >&2", "-", "a b;$c", NULL});
    command.program = "/bin/sh";
    command.envp = (const char *[]){"V=set", NULL};
    command.directory = "/proc";
    command.stdio[0] = -1;
    ck_assert_str_eq(output_of(command, TL_COMMAND_MERGE_ERRORS), "set /proc a b;$c 1\n");
}

LOOP_TEST_EACH(a_child_has_our_other_fds_only_on_request, 2)
{
    if (!__GLIBC_PREREQ(2, 34))
        not_applicable("this posix_spawn cannot close fds");
    close_at_end(SYS(dup2(make_pipe().near, 200)));
    tl_command command = script("test -e /proc/self/fd/200 && echo open || echo closed");
    ck_assert_str_eq(output_of(command, _i ? TL_COMMAND_INHERIT_FDS : 0),
                     _i ? "open\n" : "closed\n");
}

/* The more fds there are, the longer exec takes to reach the last. */
LOOP_TEST(what_we_close_just_after_a_spawn_is_closed)
{
    if (!__GLIBC_PREREQ(2, 34))
        not_applicable("this posix_spawn cannot close fds");
    for (int i = 0; i < 200; i++)
        close_at_end(SYS(open("/dev/null", O_RDONLY | O_CLOEXEC)));
    for (int i = 0; i < 20; i++) {
        fd_pair pair = make_socket_pair();
        MUST(try_spawn(script(":"), 0, 0, &(tl_spawned){0}));
        SYS(close(pair.near));
        EXPECT(poll_now(pair.far, POLLHUP) & POLLHUP);
    }
    RUN_UNTIL(exits == 20);
}

LOOP_TEST(a_child_ignores_no_signal_at_all)
{
    EXPECT(signal(SIGPIPE, SIG_IGN) != SIG_ERR);
    tl_command command =
        tl_command_make((const char *[]){"grep", "SigIgn", "/proc/self/status", NULL});
    ck_assert_str_eq(output_of(command, 0), "SigIgn:\t0000000000000000\n");
}

LOOP_TEST(streams_may_be_swapped)
{
    fd_pair out = make_pipe(), err = make_pipe();
    int saved[] = {make_dup(1), make_dup(2)};
    tl_command command = script("printf out; printf err >&2");
    command.stdio[1] = 2;
    command.stdio[2] = 1;
    dup2(out.far, 1), dup2(err.far, 2);
    int error = try_spawn(command, 0, 0, &(tl_spawned){0});
    dup2(saved[0], 1), dup2(saved[1], 2);
    MUST(error);
    RUN_UNTIL(exits);
    expect_text(out.near, "err");
    expect_text(err.near, "out");
}

/* With the streams closed first, the loop's own fds take their numbers. */
TEST_EACH(a_process_with_closed_streams_passes_on_nothing_of_its_own, 2)
{
    int saved[] = {make_dup(0), make_dup(2)};
    if (_i)
        open_loop(fixture_opts());
    close(0), close(2);
    if (!_i)
        open_loop(fixture_opts());
    tl_command command = script("for n in 0 2; do readlink /proc/$$/fd/$n; done");
    const char *output = output_of(command, 0);
    close_loop();
    dup2(saved[0], 0), dup2(saved[1], 2);
    ck_assert_str_eq(output, "/dev/null\n/dev/null\n");
}

LOOP_TEST(a_failure_leaves_no_child_and_makes_no_callback)
{
    tl_spawned child;
    tl_command command = tl_command_make((const char *[]){"thinloop-no-such-program", NULL});
    ck_assert_int_eq(try_spawn(command, 7, 0, &child), -ENOENT);
    command.program = "/proc";
    ck_assert_int_eq(try_spawn(command, 1, 0, &child), -EACCES);
    command = script("true");
    ck_assert_int_eq(try_spawn(command, 4, TL_COMMAND_MERGE_ERRORS, &child), -EINVAL);
    command.directory = "/proc/thinloop-no-such-directory";
    ck_assert_int_eq(try_spawn(command, 0, 0, &child), -ENOENT);
    command.stdio[1] = 900;
    ck_assert_int_eq(try_spawn(command, 0, 0, &child), -EBADF);
    command.argv = (const char *[]){NULL};
    ck_assert_int_eq(try_spawn(command, 0, 0, &child), -EINVAL);
    expect_idle();
    ck_assert(!exits && !drops && waitpid(-1, NULL, WNOHANG) < 0);
}

static const tl_command *sleeper(void)
{
    static const char *const argv[] = {"sleep", "1000", NULL};
    static tl_command command;
    command = tl_command_make(argv);
    return &command;
}

static int64_t start_from_worker(void *arg UNUSED)
{
    return tl_process_start(NULL, sleeper());
}

static int spawn_on_loop(tl_ctx *ctx, void *child, size_t index UNUSED)
{
    tl_spawn_opts opts = tl_spawn_make(sleeper(), on_exit_of_child, &ended);
    return tl_spawn(ctx, &opts, child);
}

static void watch_and_terminate(tl_ctx *ctx, void *self UNUSED, tl_op *op UNUSED,
                                const tl_result *result)
{
    MUST(result->error);
    tl_child_opts opts = tl_child_make((pid_t)result->bytes, on_exit_of_child, &ended);
    MUST(tl_child_add(ctx, &opts, NULL));
    SYS(kill(opts.pid, SIGTERM));
}

LOOP_TEST_EACH(a_child_of_any_thread_takes_signals, 3)
{
    tl_pool *pool = NULL;
    tl_spawned child;
    tl_op op = tl_op_make(watch_and_terminate);
    if (_i == 0) {
        MUST(tl_work(fx.ctx, add_paused(-1), &op, start_from_worker, NULL));
    } else {
        EXPECT(signal(SIGTERM, _i == 1 ? SIG_DFL : SIG_IGN) != SIG_ERR);
        WAIT_UNTIL(tl_pool_start(fx.ctx, 1, NULL, &pool) != -ENOMEM);
        MUST(tl_pool_call(pool, spawn_on_loop, &child));
        SYS(kill(child.pid, SIGTERM));
    }
    RUN_UNTIL(exits);
    ck_assert_int_eq(ended.signo, SIGTERM);
    MUST(tl_pool_stop(pool));
}

LOOP_TEST(a_child_can_lead_a_group_and_be_aborted)
{
    tl_command command = *sleeper();
    command.flags = TL_COMMAND_NEW_GROUP;
    pid_t pid = MUST(tl_process_start(fx.ctx, &command));
    ck_assert_int_eq(getpgid(pid), pid);
    MUST(tl_process_abort(fx.ctx, pid));
    ck_assert_int_eq(tl_process_abort(fx.ctx, pid), -ECHILD);
    ck_assert_int_eq(tl_process_abort(fx.ctx, 0), -EINVAL);
}

LOOP_TEST(a_child_that_nobody_may_reap_is_still_reported)
{
    EXPECT(signal(SIGCHLD, SIG_IGN) != SIG_ERR);
    for (int i = 1; i <= 5; i++) {
        MUST(try_spawn(script("true"), 0, 0, &(tl_spawned){0}));
        RUN_UNTIL(drops == i);
        ck_assert(exits == i && ended.error == -ECHILD);
    }
}
