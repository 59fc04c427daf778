/* Signals, by signalfd, and children, by pidfd. */
#include <thinloop/process.h>

#include <signal.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/sources/backoff.h"
#include "core/sub/handling.h"
#include "core/sub/registry.h"
#include "core/sub/sub.h"

/* P_PIDFD, which glibc has only from 2.36, and as an enumerator that #ifdef cannot see. */
#define ID_IS_PIDFD ((idtype_t)3)

/* Headers from before Linux 5.3 lack it. Only Alpha and MIPS number it differently. */
#if !defined(SYS_pidfd_open) && !defined(__alpha__) && !defined(__mips__)
#define SYS_pidfd_open 434
#endif

/* The payload of either kind. */
struct payload {
    union {
        tl_signal_fn *on_signal;
        tl_child_fn *on_exit;
    };
    tl_drop_fn *on_drop;
    void *arg;
    pid_t pid;
    uint16_t rounds; /* of backing off */
};

static void drop_payload(tl_ctx *ctx, void *self)
{
    const struct payload *payload = self;
    tl__call_drop(ctx, payload->on_drop, payload->arg, box_sub(box_of_payload(self)));
}

/* `made` is the result of the system call that made the fd. */
static int add_payload(tl_ctx *ctx, int made, tl_event_fn *on_event, const struct payload *payload,
                       tl_sub *sub)
{
    int fd = tl__registry_claim(ctx, made);
    if (fd < 0)
        return fd;
    tl_sub_opts opts = tl_sub_make(fd, TL_READ, on_event);
    opts.size = sizeof *payload;
    opts.flags = TL_OWN_FD;
    opts.on_drop = drop_payload;
    int error = tl__add_adapter(ctx, &opts, payload, sub);
    if (error)
        close(fd);
    return error;
}

static void take_signal(tl_ctx *ctx, void *self, const tl_event *ready)
{
    const struct payload *payload = self;
    struct signalfd_siginfo info;
    if (read(ready->fd, &info, sizeof info) != sizeof info)
        return; /* another reader had it first */
    tl_signal_event event = {.sub = ready->sub,
                             .signo = (int)info.ssi_signo,
                             .pid = (pid_t)info.ssi_pid,
                             .uid = info.ssi_uid,
                             .value = info.ssi_int};
    TIMED(ctx, TL_CALLBACK_EVENT, event.sub, payload->on_signal,
          payload->on_signal(ctx, payload->arg, &event));
}

int tl_signal_add(tl_ctx *ctx, const tl_signal_opts *opts, tl_sub *sub)
{
    tl_signal_opts read;
    int error = check_open(ctx);
    if (error || (error = tl_opts_read(&read, sizeof read, opts)))
        return error;
    sigset_t set;
    pthread_sigmask(SIG_BLOCK, NULL, &set);
    if (!read.on_signal || read.flags || sigismember(&set, read.signo) != 1)
        return -EINVAL;
    sigemptyset(&set);
    sigaddset(&set, read.signo);
    struct payload payload = {
        .on_signal = read.on_signal, .on_drop = read.on_drop, .arg = read.arg};
    return add_payload(ctx, signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC), take_signal, &payload,
                       sub);
}

/* 1 if the child can be reaped, 0 if not yet, or a negative errno. */
static int peek_at_child(int pidfd)
{
    siginfo_t info = {0};
    if (waitid(ID_IS_PIDFD, (id_t)pidfd, &info, WEXITED | WNOHANG | WNOWAIT) < 0)
        return -errno;
    return info.si_pid != 0;
}

static void look_at_child(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    (void)tick;
    struct box *box = end_back_off(ctx, arg);
    struct payload *payload = box_payload(box);
    if (!peek_at_child(box->watch.fd) && !back_off(ctx, box, look_at_child, &payload->rounds, NULL))
        return;
    if (tl_modify(ctx, box_sub(box), TL_READ))
        (void)back_off(ctx, box, look_at_child, &payload->rounds, NULL);
}

/* The pidfd of a child that has exited is readable even while a tracer keeps the child from being
 * reaped. It is woken again when the tracer lets go. */
static void outlast_tracer(tl_ctx *ctx, struct payload *payload, const tl_event *ready)
{
    ctx->stats.events--; /* the user hears nothing of this one */
    struct box *box;
    if (ready->interest & TL_EDGE || !tl_modify(ctx, ready->sub, TL_READ | TL_EDGE) ||
        find_box(ctx, ready->sub, &box))
        return;
    if (!back_off(ctx, box, look_at_child, &payload->rounds, NULL))
        (void)tl_modify(ctx, ready->sub, 0);
}

static void reap_child(tl_ctx *ctx, void *self, const tl_event *ready)
{
    struct payload *payload = self;
    tl_child_event event = {.sub = ready->sub, .pid = payload->pid, .exit_code = -1};
    siginfo_t info = {0};
    if (waitid(ID_IS_PIDFD, (id_t)ready->fd, &info, WEXITED | WNOHANG) < 0) {
        event.error = -errno;
    } else if (info.si_pid == 0) {
        outlast_tracer(ctx, payload, ready);
        return;
    } else if (info.si_code == CLD_EXITED) {
        event.exit_code = info.si_status;
    } else {
        event.signo = info.si_status;
    }
    TIMED(ctx, TL_CALLBACK_EVENT, event.sub, payload->on_exit,
          payload->on_exit(ctx, payload->arg, &event));
    tl_delete(ctx, ready->sub);
}

int tl_child_add(tl_ctx *ctx, const tl_child_opts *opts, tl_sub *sub)
{
    tl_child_opts read;
    int error = check_open(ctx);
    if (error || (error = tl_opts_read(&read, sizeof read, opts)))
        return error;
    if (!read.on_exit || read.flags || read.pid <= 0)
        return -EINVAL;
    int fd = (int)syscall(SYS_pidfd_open, read.pid, 0);
    if (fd >= 0 && (error = peek_at_child(fd)) < 0) {
        close(fd);
        return error;
    }
    struct payload payload = {
        .on_exit = read.on_exit, .on_drop = read.on_drop, .arg = read.arg, .pid = read.pid};
    return add_payload(ctx, fd, reap_child, &payload, sub);
}
