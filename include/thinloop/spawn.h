/* Runs a child process with connections to its standard streams. */
#ifndef THINLOOP_SPAWN_H
#define THINLOOP_SPAWN_H

#include <thinloop/conn.h>
#include <thinloop/process.h>

TL_BEGIN_DECLS_

/* The options for tl_spawn. The command and the connections' options are copied or read during the
 * call, so they need not outlive it. */
typedef struct {
    size_t struct_size;
    const tl_command *command;
    /* Optional connections for the child's fds 0, 1 and 2. For each entry that is not NULL,
     * tl_spawn makes a Unix socket pair. The child gets one end in place of the fd in the command,
     * and the other end becomes a connection with these options. */
    const tl_conn_opts *stdio[3];
    /* Called when the child has ended, which may be before or after its last output arrives. */
    tl_child_fn *on_exit;
    void *arg;
    tl_drop_fn *on_drop; /* optional: the final callback, which receives `arg` */
} tl_spawn_opts;

/* Returns options for a child that uses the command's fds, not connections. */
static inline tl_spawn_opts tl_spawn_make(const tl_command *command, tl_child_fn *on_exit,
                                          void *arg)
{
    tl_spawn_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    opts.command = command;
    opts.on_exit = on_exit;
    opts.arg = arg;
    return opts;
}

/* A child that tl_spawn has started. */
typedef struct {
    /* The loop does not reap the child until it calls `on_exit`, so until then it is safe to pass
     * this pid to kill(2). */
    pid_t pid;
    /* The subscriber to the child's end, as from tl_child_add. Deleting it neither kills nor reaps
     * the child. */
    tl_sub sub;
    tl_conn stdio[3];  /* the connections; the zero id for a stream that has none */
    void *payloads[3]; /* the payloads of the connections */
} tl_spawned;

/* Starts a child process, and subscribes to its end.
 *
 * The child starts as tl_process_start describes. Its pid, its subscriber and its connections are
 * stored in `out`, which may be NULL. To end the child's input, shut down the connection in
 * stdio[0]. If the call fails, no child is left running.
 *
 * Fails with -EINVAL if `on_exit` is NULL, or if stdio[2] is set and the command has
 * TL_COMMAND_MERGE_ERRORS. It can also fail with the errors of tl_process_start. */
int tl_spawn(tl_ctx *ctx, const tl_spawn_opts *opts, tl_spawned *out);

TL_END_DECLS_

#endif
