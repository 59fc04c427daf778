#include "bench/harness/round.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "bench/peers/peer.h"

/* A subject that loses an event would wait for ever. */
enum {
    ROUND_LIMIT_S = 60
};

static mailbox *box;

pid_t fork_bound(void)
{
    pid_t parent = getpid();
    pid_t child = SYS(fork());
    if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent))
        _exit(1);
    return child;
}

void become(const subject *self, mailbox *shared)
{
    box = shared;
    send_last_word_to(&shared->word);
    SYS(setpgid(0, 0));
    if (self->peer && self->peer->lacks)
        leave_out("built without %s", self->peer->lacks);
    (void)signal(SIGPIPE, SIG_IGN);
    pin_to(LOOP_CPU);
    alarm(ROUND_LIMIT_S);
    self->run(self);
    fail("its loop ended");
}

void round_done(const double values[static MAX_METRICS])
{
    memcpy(box->values, values, sizeof box->values);
    alarm(0);
    (void)raise(SIGSTOP);
    if (box->over)
        _exit(0);
    alarm(ROUND_LIMIT_S);
}

pace pace_make(int64_t warm_ns, int64_t timed_ns)
{
    return (pace){
        .warm_ns = (int64_t)scaled((size_t)warm_ns),
        .timed_ns = (int64_t)scaled((size_t)timed_ns),
        .began = now_ns(),
    };
}

bool pace_step(pace *p, uint64_t units)
{
    int64_t now = now_ns();
    p->elapsed_ns = now - p->began;
    p->units += units;
    if (p->timing)
        return p->elapsed_ns >= p->timed_ns;
    if (p->elapsed_ns >= p->warm_ns) {
        p->timing = true;
        p->began = now;
        p->units = 0;
    }
    return false;
}

void pace_round_done(pace *p)
{
    ROUND_DONE((double)p->elapsed_ns / (double)p->units);
    p->timing = false;
    p->began = now_ns();
}

tl_loop *open_loop_with(const subject *self, tl_loop_opts opts)
{
    opts.backend = self->backend;
    tl_loop *loop = NULL;
    int error = tl_loop_new(&opts, &loop);
    if (error == -EPERM || error == -EACCES || error == -ENOSYS || error == -EOPNOTSUPP)
        leave_out("the kernel refuses this loop: %s", strerror(-error));
    checked_code(error, "tl_loop_new");
    return loop;
}

tl_loop *open_loop(const subject *self, int64_t spin_ns)
{
    tl_loop_opts opts = tl_loop_defaults();
    opts.spin_ns = spin_ns;
    return open_loop_with(self, opts);
}

void need_loop(const subject *self)
{
    if (!self->peer)
        MUST(tl_loop_free(open_loop(self, 0)));
}
