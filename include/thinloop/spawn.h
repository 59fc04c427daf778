/* Running a program as a child, with connections to its standard streams. */
#ifndef THINLOOP_SPAWN_H
#define THINLOOP_SPAWN_H

#include <thinloop/conn.h>
#include <thinloop/process.h>

TL_BEGIN_DECLS_

/* How to spawn a child. All of it is copied, or read during the call. */
typedef struct {
    size_t struct_size;
    const tl_command *command;
    /* For the child's fds 0, 1 and 2. Each that is set takes the place of the command's fd, with
     * one end of a Unix socket pair whose other end becomes a connection. */
    const tl_conn_opts *stdio[3];
    tl_child_fn *on_exit; /* it may come before the last of the child's output, or after */
    void *arg;
    tl_drop_fn *on_drop; /* optional: gets `arg` */
    uint64_t flags;      /* none yet */
} tl_spawn_opts;

/* Options for a child that has the command's fds, and no connections. */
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

/* A child that has been spawned. */
typedef struct {
    pid_t pid;         /* it is not reaped before on_exit, so until then kill(2) is safe */
    tl_sub sub;        /* as from tl_child_add: deleting it neither kills nor reaps the child */
    tl_conn stdio[3];  /* zero ids for those that are not connections */
    void *payloads[3]; /* theirs */
} tl_spawned;

/* Starts a child as tl_process_start does, and subscribes to its end; `out` may be NULL. To end its
 * input, shut stdio[0] down. After an error there is no child.
 * -EINVAL: there is no on_exit, or stdio[2] is set with TL_COMMAND_MERGE_ERRORS. */
int tl_spawn(tl_ctx *ctx, const tl_spawn_opts *opts, tl_spawned *out);

TL_END_DECLS_

#endif
