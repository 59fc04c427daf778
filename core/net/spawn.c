/* A child with connections to its standard streams. Those are made first, so that as little as
 * possible can fail once the child is running. */
#include <thinloop/spawn.h>
#include <thinloop/system.h>

#include "core/net/conn/conn.h"

enum {
    STREAMS = 3
};

/* A socket pair, or with a NULL `conn` none. */
typedef struct {
    tl__conn *conn;
    int childs_end;
} stream;

static int open_stream(tl_ctx *ctx, const tl_conn_opts *opts, stream *out)
{
    int fds[2];
    int error = tl_socket_pair(ctx, fds);
    if (error)
        return error;
    out->childs_end = fds[1];
    if ((error = tl__conn_prepare(ctx, opts, fds[0], &out->conn))) {
        (void)tl_fd_close(ctx, fds[0]);
        (void)tl_fd_close(ctx, fds[1]);
    }
    return error;
}

static void discard_stream(tl_ctx *ctx, const stream *self)
{
    int fd = self->conn->fd;
    tl__conn_discard(self->conn);
    (void)tl_fd_close(ctx, fd);
}

/* Returns the pid. The child's ends are closed by then, whatever happens. */
static pid_t start_child(tl_ctx *ctx, const tl_spawn_opts *opts, stream *streams)
{
    tl_command command;
    int error = tl_opts_read(&command, sizeof command, opts->command);
    if (!error && command.flags & TL_COMMAND_MERGE_ERRORS && opts->stdio[2])
        error = -EINVAL;
    for (size_t i = 0; i < STREAMS && !error; i++)
        if (opts->stdio[i] && !(error = open_stream(ctx, opts->stdio[i], &streams[i])))
            command.stdio[i] = streams[i].childs_end;
    pid_t pid = error ? error : tl_process_start(ctx, &command);
    for (size_t i = 0; i < STREAMS; i++)
        if (streams[i].conn)
            (void)tl_fd_close(ctx, streams[i].childs_end);
    return pid;
}

/* A child that ended, and was reaped by something else, before we could subscribe to it. */
typedef struct {
    tl_child_opts opts;
    tl_sub sub;
    tl_task task;
} lost_child;

static void report_lost(tl_ctx *ctx, tl_task *task, int status)
{
    const lost_child *self = task->arg;
    if (status)
        return;
    tl_child_event event = {
        .sub = self->sub, .pid = self->opts.pid, .exit_code = -1, .error = -ECHILD};
    CALL(ctx, self->sub, self->opts.on_exit, self->opts.arg, &event);
    (void)tl_delete(ctx, self->sub);
}

static void drop_lost(tl_ctx *ctx, void *payload)
{
    const lost_child *self = payload;
    if (self->opts.on_drop)
        CALL_LAST(ctx, self->sub, self->opts.on_drop, self->opts.arg);
}

static int add_lost(tl_ctx *ctx, const tl_child_opts *child, tl_sub *sub)
{
    tl_sub_opts opts = tl_sub_make(-1, 0, NULL);
    opts.size = sizeof(lost_child);
    opts.on_drop = drop_lost;
    void *payload = NULL;
    int error = tl_add(ctx, &opts, sub, &payload);
    if (error)
        return error;
    lost_child *self = payload;
    *self = (lost_child){*child, *sub, tl_task_make(report_lost, self)};
    return tl_defer(ctx, *sub, &self->task);
}

static int watch_child(tl_ctx *ctx, const tl_spawn_opts *opts, tl_spawned *spawned)
{
    tl_child_opts child = tl_child_make(spawned->pid, opts->on_exit, opts->arg);
    child.on_drop = opts->on_drop;
    int error = tl_child_add(ctx, &child, &spawned->sub);
    if (error == -ESRCH || error == -ECHILD)
        return add_lost(ctx, &child, &spawned->sub);
    if (error)
        (void)tl_process_abort(ctx, spawned->pid);
    return error;
}

int tl_spawn(tl_ctx *ctx, const tl_spawn_opts *opts, tl_spawned *out)
{
    tl_spawn_opts full;
    int error = tl_opts_read(&full, sizeof full, opts);
    if (error)
        return error;
    if (!full.on_exit)
        return -EINVAL;
    stream streams[STREAMS] = {0};
    tl_spawned spawned = {.pid = start_child(ctx, &full, streams)};
    error = spawned.pid < 0 ? spawned.pid : watch_child(ctx, &full, &spawned);
    for (size_t i = 0; i < STREAMS; i++) {
        if (streams[i].conn && error)
            discard_stream(ctx, &streams[i]);
        else if (streams[i].conn)
            tl__conn_launch(streams[i].conn, &spawned.stdio[i], &spawned.payloads[i]);
    }
    if (!error && out)
        *out = spawned;
    return error;
}
