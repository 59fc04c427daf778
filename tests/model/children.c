/* A spawned child, which writes a word to a connection and exits. */
#include <errno.h>
#include <string.h>
#include <sys/wait.h>

#include "tests/model/net.h"

#define WORD "hello"
#define EXIT_CODE 3
#define SCRIPT "printf " WORD "; exit 3"

static struct child {
    tl_spawned spawned;
    size_t received;
    bool is_watched, has_exited, has_stream;
} child;

static void on_data(tl_ctx *ctx, void *self, tl_conn id, tl_buffer *input)
{
    (void)self;
    enter_net_callback(ctx, NULL);
    REQUIRE(child.has_stream && id.sub.bits == child.spawned.stdio[1].sub.bits);
    REQUIRE(input->size <= strlen(WORD) && memcmp(input->data, WORD, input->size) == 0);
    child.received = input->size;
    leave_net_callback();
}

static void on_close(tl_ctx *ctx, void *self, tl_conn id, int reason)
{
    (void)self, (void)id;
    note("the child's output closes: %d", reason);
    enter_net_callback(ctx, NULL);
    REQUIRE(child.has_stream);
    REQUIRE(reason ? reason == -ECANCELED && world.freeing : child.received == strlen(WORD));
    child.has_stream = false;
    leave_net_callback();
}

static void on_child_exit(tl_ctx *ctx, void *arg, const tl_child_event *event)
{
    note("the child exits");
    enter_net_callback(ctx, NULL);
    REQUIRE(arg == &child && child.is_watched && !child.has_exited);
    REQUIRE(event->pid == child.spawned.pid && event->sub.bits == child.spawned.sub.bits);
    REQUIRE(event->exit_code == EXIT_CODE && !event->signo && !event->error);
    child.has_exited = true;
    leave_net_callback();
}

/* The library reaps a child only if it reports its end. */
static void on_drop(tl_ctx *ctx, void *arg)
{
    note("drop the child");
    enter_net_callback(ctx, NULL);
    REQUIRE(arg == &child && child.is_watched && (child.has_exited || world.freeing));
    EXPECT(waitpid(child.spawned.pid, NULL, WNOHANG), child.has_exited ? -1 : child.spawned.pid);
    child.is_watched = false;
    leave_net_callback();
}

/* A new child has copies of all of the program's sockets for a moment, which would put off their
 * closing. So the program waits for its end, and leaves it unreaped. */
static void await_end(void)
{
    siginfo_t info;
    EXPECT(TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)child.spawned.pid, &info, WEXITED | WNOWAIT)), 0);
}

void spawn_child(void)
{
    static const char *const argv[] = {"/bin/sh", "-c", SCRIPT, NULL};
    if (child.is_watched || child.has_stream || !one_in(4) || world.simulated)
        return;
    tl_command command = tl_command_make(argv);
    tl_conn_opts output = tl_conn_make(on_data, NULL);
    output.on_close = on_close;
    tl_spawn_opts opts = tl_spawn_make(&command, on_child_exit, &child);
    opts.stdio[1] = &output;
    opts.on_drop = on_drop;
    note("spawn a child");
    child = (struct child){0};
    EXPECT(NET_CALL(tl_spawn(world.ctx, &opts, &child.spawned)), expected_error(NULL));
    if (expected_error(NULL))
        return;
    child.is_watched = child.has_stream = true;
    await_end();
}

bool child_owed(void)
{
    return child.is_watched || child.has_stream;
}

void close_children(void)
{
    REQUIRE(!child_owed());
    REQUIRE(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
}
