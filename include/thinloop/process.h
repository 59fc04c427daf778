/* Handles signals, and starts and watches child processes.
 *
 * A subscription to a signal or to the end of a child is an ordinary subscriber, which you delete
 * with tl_delete. Its payload belongs to the library. */
#ifndef THINLOOP_PROCESS_H
#define THINLOOP_PROCESS_H

#include <sys/types.h>

#include <thinloop/base.h>

TL_BEGIN_DECLS_

/* A signal that has arrived. */
typedef struct {
    tl_sub sub;
    int signo;
    pid_t pid; /* the sender's pid */
    uid_t uid; /* the sender's uid */
    int value; /* the value that the sender gave to sigqueue */
} tl_signal_event;

/* The callback for a signal. It is an ordinary callback, with none of the restrictions of a signal
 * handler. */
typedef void tl_signal_fn(tl_ctx *ctx, void *arg, const tl_signal_event *event);

/* The options for tl_signal_add. */
typedef struct {
    size_t struct_size;
    tl_signal_fn *on_signal;
    void *arg;
    tl_drop_fn *on_drop; /* optional: the final callback, which receives `arg` */
    int signo;
    uint32_t flags; /* must be 0 */
} tl_signal_opts;

/* Returns options for a subscriber to the signal `signo`. */
static inline tl_signal_opts tl_signal_make(int signo, tl_signal_fn *on_signal, void *arg)
{
    tl_signal_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    opts.signo = signo;
    opts.on_signal = on_signal;
    opts.arg = arg;
    return opts;
}

/* Subscribes to a signal.
 *
 * The subscriber's id is stored in `sub`, which may be NULL. If a signal has several subscribers,
 * each occurrence goes to only one of them. A loop that uses TL_IO_URING_SQPOLL sees only signals
 * that are sent to the whole process.
 *
 * thinloop does not change your signal masks or dispositions, so you must block the signal in every
 * thread. It is best to block it in main, before any thread starts. A thread that has not blocked
 * the signal receives it in the usual way. Child processes inherit the mask, unless tl_spawn or
 * tl_process_start starts them.
 *
 * Fails with -EINVAL if `signo` is not a signal that the calling thread has blocked. */
int tl_signal_add(tl_ctx *ctx, const tl_signal_opts *opts, tl_sub *sub);

/* A child process that has ended. */
typedef struct {
    tl_sub sub;
    pid_t pid;
    int exit_code; /* the child's exit status, or -1 if it did not exit normally */
    int signo;     /* the signal that killed the child, or 0 */
    int error;     /* 0, or -ECHILD if something else reaped the child or SIGCHLD is ignored */
} tl_child_event;

/* The callback for the end of a child. The child has already been reaped. The subscriber is deleted
 * when the callback returns. */
typedef void tl_child_fn(tl_ctx *ctx, void *arg, const tl_child_event *event);

/* The options for tl_child_add. */
typedef struct {
    size_t struct_size;
    tl_child_fn *on_exit;
    void *arg;
    tl_drop_fn *on_drop; /* optional: the final callback, which receives `arg` */
    pid_t pid;
    uint32_t flags; /* must be 0 */
} tl_child_opts;

/* Returns options for a subscriber to the end of the child `pid`. */
static inline tl_child_opts tl_child_make(pid_t pid, tl_child_fn *on_exit, void *arg)
{
    tl_child_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    opts.pid = pid;
    opts.on_exit = on_exit;
    opts.arg = arg;
    return opts;
}

/* Subscribes to the end of a child process.
 *
 * The child may have ended already. If another process is tracing the child, its end is reported
 * once the tracer has released it. The subscriber's id is stored in `sub`, which may be NULL.
 * Deleting the subscriber neither kills nor reaps the child.
 *
 * Fails with -ESRCH if there is no such process, and with -ECHILD if the process is not a child of
 * the calling process. */
int tl_child_add(tl_ctx *ctx, const tl_child_opts *opts, tl_sub *sub);

/* Command flag: the child leads a new process group, so kill(-pid) reaches its children too. */
#define TL_COMMAND_NEW_GROUP 0x1u

/* Command flag: the child's standard error goes wherever its standard output goes. */
#define TL_COMMAND_MERGE_ERRORS 0x2u

/* Command flag: the child also inherits the caller's fds above 2 that are not close-on-exec. It may
 * hold the close-on-exec fds too, for a moment after it has started. With musl, and with glibc
 * before 2.34, this flag is always in effect. */
#define TL_COMMAND_INHERIT_FDS 0x4u

/* A program to run, with its arguments, environment and standard streams. */
typedef struct {
    size_t struct_size;
    const char *const *argv; /* the arguments, ending with NULL */
    /* The file to execute (default: argv[0]). If it has no slash, it is searched for in the
     * caller's PATH. */
    const char *program;
    const char *const *envp; /* the environment, ending with NULL; default: the caller's */
    /* The child's working directory (default: the caller's). With glibc before 2.29, setting it
     * makes the start fail with -EOPNOTSUPP. */
    const char *directory;
    /* The fds that become the child's fds 0, 1 and 2, or -1 for /dev/null. The caller still owns
     * them. They share their O_NONBLOCK flag with the child's copies, and few programs expect a
     * non-blocking standard stream.
     *
     * If stdio[i] is i, the child inherits that stream. However, if the caller's fd i is closed or
     * is close-on-exec, the child gets /dev/null instead. */
    int stdio[3];
    uint32_t flags; /* TL_COMMAND_ flags, such as TL_COMMAND_NEW_GROUP */
} tl_command;

/* Returns a command that inherits the caller's standard streams. */
static inline tl_command tl_command_make(const char *const *argv)
{
    tl_command command = TL_ZERO_;
    command.struct_size = sizeof command;
    command.argv = argv;
    command.stdio[1] = 1;
    command.stdio[2] = 2;
    return command;
}

/* Starts a child process, and returns its pid.
 *
 * It uses posix_spawn, and returns once the program has been loaded. The child has no signal
 * blocked or ignored, whatever the calling thread has. This call does not report the child's end.
 * For that, pass the pid to tl_child_add, or use tl_spawn instead.
 *
 * If `ctx` is NULL, it may be called from any thread. A function that tl_work runs must pass NULL.
 *
 * Fails with -EBADF if an fd in `stdio` is not open. It can also fail with the errors of execve,
 * such as -ENOENT or -EACCES. */
pid_t tl_process_start(tl_ctx *ctx, const tl_command *command);

/* Kills a child process, and blocks until it has been reaped.
 *
 * Use it to clean up when tl_child_add has failed. Fails with -ECHILD, and sends no signal, if
 * `pid` is not a child of the calling process or has already been reaped. */
int tl_process_abort(tl_ctx *ctx, pid_t pid);

TL_END_DECLS_

#endif
