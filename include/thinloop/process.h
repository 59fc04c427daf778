/* Signals and child processes, as ordinary subscribers that tl_delete ends. Their payloads are the
 * library's. */
#ifndef THINLOOP_PROCESS_H
#define THINLOOP_PROCESS_H

#include <sys/types.h>

#include <thinloop/base.h>

TL_BEGIN_DECLS_

/* A signal that has arrived. */
typedef struct {
    tl_sub sub;
    int signo;
    pid_t pid; /* the sender's */
    uid_t uid;
    int value; /* as given to sigqueue */
} tl_signal_event;

/* A signal's callback: an ordinary one, with none of a signal handler's limits. */
typedef void tl_signal_fn(tl_ctx *ctx, void *arg, const tl_signal_event *event);

/* How to subscribe to a signal. */
typedef struct {
    size_t struct_size;
    tl_signal_fn *on_signal;
    void *arg;
    tl_drop_fn *on_drop; /* optional: gets `arg` */
    int signo;
    uint32_t flags; /* none yet */
} tl_signal_opts;

/* Options for a subscriber to `signo`. */
static inline tl_signal_opts tl_signal_make(int signo, tl_signal_fn *on_signal, void *arg)
{
    tl_signal_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    opts.signo = signo;
    opts.on_signal = on_signal;
    opts.arg = arg;
    return opts;
}

/* Subscribes to a signal; `sub` may be NULL. thinloop changes no mask or disposition of yours:
 * block the signal in every thread, best in main before any starts, or a thread that has not will
 * take it the usual way. Children inherit the mask. Each signal goes to just one of its
 * subscribers. Under SQPOLL only signals sent to the whole
 * process are seen. -EINVAL: not a signal that this thread has blocked. */
int tl_signal_add(tl_ctx *ctx, const tl_signal_opts *opts, tl_sub *sub);

/* A child that has ended. */
typedef struct {
    tl_sub sub;
    pid_t pid;
    int exit_code; /* -1 unless it exited */
    int signo;     /* the signal that killed it, or 0 */
    int error;     /* -ECHILD if something else reaped it first, or SIGCHLD is ignored */
} tl_child_event;

/* A child's callback. The child has been reaped, and the subscriber is deleted on return. */
typedef void tl_child_fn(tl_ctx *ctx, void *arg, const tl_child_event *event);

/* How to subscribe to the end of a child. */
typedef struct {
    size_t struct_size;
    tl_child_fn *on_exit;
    void *arg;
    tl_drop_fn *on_drop; /* optional: gets `arg` */
    pid_t pid;
    uint32_t flags; /* none yet */
} tl_child_opts;

/* Options for a subscriber to the end of `pid`. */
static inline tl_child_opts tl_child_make(pid_t pid, tl_child_fn *on_exit, void *arg)
{
    tl_child_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    opts.pid = pid;
    opts.on_exit = on_exit;
    opts.arg = arg;
    return opts;
}

/* Subscribes to the end of a child, which may have ended already; `sub` may be NULL. A child that
 * another process traces is reported once the tracer has let go of it. Deleting the subscriber
 * neither kills nor reaps it. -ESRCH: no such process. -ECHILD: not our child. */
int tl_child_add(tl_ctx *ctx, const tl_child_opts *opts, tl_sub *sub);

/* Command flag: the child leads a new process group, so kill(-pid) reaches its children too. */
#define TL_COMMAND_NEW_GROUP 0x1u

/* Command flag: the child's standard error goes wherever its standard output does. */
#define TL_COMMAND_MERGE_ERRORS 0x2u

/* Command flag: the child also gets our fds above 2 that are not close-on-exec, and may hold the
 * others for a moment after it has started. With musl, and glibc before 2.34, that is always so. */
#define TL_COMMAND_INHERIT_FDS 0x4u

/* A program to run. */
typedef struct {
    size_t struct_size;
    const char *const *argv; /* up to a NULL */
    const char *program;     /* looked for in our PATH unless it has a slash (argv[0]) */
    const char *const *envp; /* up to a NULL (our environment) */
    const char *directory;   /* to run in (ours); with glibc before 2.29, -EOPNOTSUPP */
    /* What become its fds 0, 1 and 2, or -1 for /dev/null. They stay the caller's, and share
     * O_NONBLOCK with the child's, which few programs expect. A stream that is given its own number
     * is inherited; if that is closed, or has gone to an fd that is close-on-exec, it is /dev/null.
     */
    int stdio[3];
    uint32_t flags; /* command flags */
} tl_command;

/* A command that has our standard streams. */
static inline tl_command tl_command_make(const char *const *argv)
{
    tl_command command = TL_ZERO_;
    command.struct_size = sizeof command;
    command.argv = argv;
    command.stdio[1] = 1;
    command.stdio[2] = 2;
    return command;
}

/* Starts a child with posix_spawn and returns its pid, once the program has been loaded. The child
 * has no signal blocked or ignored, whatever the calling thread has. Any thread may call this with
 * a NULL `ctx`, as tl_work's must. tl_spawn also reports the child's end.
 * Errors: those of execve, as -ENOENT or -EACCES; -EBADF for one of `stdio`. */
pid_t tl_process_start(tl_ctx *ctx, const tl_command *command);

/* Kills a child that has not been reaped, and waits to reap it: for when tl_child_add has failed.
 */
int tl_process_abort(tl_ctx *ctx, pid_t pid);

TL_END_DECLS_

#endif
