#include "tests/faults/sweep.h"

#include <stdatomic.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

int calls;

static atomic_bool told[256];
static atomic_int unfinished;
static int fds[256], fd_count;
static tl_sub subs[256];
static int sub_count;

bool ok(int64_t result)
{
    CHECK(result > -COUNT_OF(told));
    if (result < 0)
        told[-result] = true;
    return result >= 0;
}

bool started(int result)
{
    unfinished += result == 0;
    return ok(result);
}

void finished(void)
{
    unfinished--;
}

void finished_on_drop(tl_ctx *ctx UNUSED, void *arg UNUSED)
{
    finished();
}

void fail_sweep(const char *file, int line, const char *what)
{
    char why[300];
    fault last = disarm();
    int size = snprintf(why, sizeof why, "false, with %s (call %ld) failing with %d; errors told:",
                        last.call ? last.call : "nothing", last.number, last.error);
    for (int error = 0; error < COUNT_OF(told) && size < 280; error++)
        if (told[error])
            size += snprintf(why + size, sizeof why - (size_t)size, " %d", error);
    fail_at(file, line, what, why);
}

void turn_patiently(tl_loop *loop, int64_t since, const char *condition)
{
    if (monotonic_ns() - since > patience_ns())
        fail_sweep(__FILE__, __LINE__, condition);
    ok(tl_loop_run_once(loop, 5 * TL_MSEC));
}

int for_this_run(int fd)
{
    CHECK(fd >= 0 && fd_count < COUNT_OF(fds));
    return fds[fd_count++] = fd;
}

int eventfd_for_this_run(unsigned count)
{
    int fd;
    SPARED(fd = eventfd(count, EFD_NONBLOCK | EFD_CLOEXEC));
    return for_this_run(fd);
}

fd_pair pair_for_this_run(void)
{
    int ends[2];
    int size = 4096;
    SPARED(SYS(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends)));
    SPARED(SYS(setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &size, sizeof size)));
    return (fd_pair){for_this_run(ends[0]), for_this_run(ends[1])};
}

bool add_for_this_run(tl_sub_opts opts, tl_sub *sub)
{
    CHECK(sub_count < COUNT_OF(subs));
    opts.on_drop = finished_on_drop;
    if (!started(tl_add(fx.ctx, &opts, sub, NULL))) {
        CHECK(tl_find(fx.ctx, opts.fd).bits == 0);
        return false;
    }
    subs[sub_count++] = *sub;
    return true;
}

void count_and_pause(tl_ctx *ctx, void *self UNUSED, const tl_event *event)
{
    calls++;
    CHECK(tl_modify(ctx, event->sub, 0) == 0);
}

int set_an_option(tl_ctx *ctx, void *arg UNUSED, int fd, const tl_address *address UNUSED)
{
    return tl_socket_set_option(ctx, fd, SOL_SOCKET, SO_PRIORITY, &(int){1}, sizeof(int));
}

static bool play(scenario subject)
{
    for (int error = 0; error < COUNT_OF(told); error++)
        told[error] = false;
    bool reached = subject.run();
    if (subject.end)
        subject.end();
    for (; sub_count > 0; sub_count--)
        CHECK(!tl_get(fx.ctx, subs[sub_count - 1]) || tl_delete(fx.ctx, subs[sub_count - 1]) == 0);
    TURN_UNTIL(unfinished <= 0);
    CHECK(unfinished == 0);
    while (fd_count > 0)
        CHECK(close(fds[--fd_count]) == 0);
    return reached;
}

/* Returns whether there was such a call to fail. */
static bool fail_one(scenario subject, fault_kind kind, long number)
{
    int fds_before = open_fd_count();
    long blocks_before = blocks_in_use();
    open_loop(variant_opts());

    arm(kind, number);
    bool reached = play(subject);
    fault injected = disarm();
    CHECK(reached || (injected.call && kind != INTERRUPTION && told[injected.error]));
    CHECK(!told[EINTR]);
    CHECK(play(subject));

    CHECK(tl_loop_free(fx.loop) == 0);
    fx.loop = NULL;
    CHECK(blocks_in_use() == blocks_before);
    CHECK(open_fd_count() == fds_before);
    return injected.call != NULL;
}

void sweep(scenario subject, fault_kind kind)
{
    fx.ring.sq_entries = 8;
    long number = 1;
    while (fail_one(subject, kind, number))
        number++;
    /* Any scenario allocates, so this fails if the calls are not being intercepted. */
    CHECK(number > 1 || kind == INTERRUPTION);
}
