/* Scenarios with an fd that is closed before its delete, which makes epoll build its set anew. */
#include <poll.h>
#include <unistd.h>

#include <thinloop/epoll.h>

#include "tests/faults/sweep.h"

static tl_sub stale;
static int number; /* that `stale` had, and the lowest that is free */

static bool add_reader(int fd, tl_sub *sub)
{
    return add_for_this_run(tl_sub_make(fd, TL_READ, count_and_pause), sub);
}

static bool add_and_close(int file)
{
    number = SYS(dup(file));
    bool added = add_reader(number, &stale);
    SYS(close(number));
    return added;
}

/* Whatever comes of `recover`, a subscriber that has no part in it must still get its event. */
static bool beside_an_unrelated_sub(bool (*recover)(int file))
{
    tl_sub unrelated;
    int quiet = eventfd_for_this_run(0);
    int file = eventfd_for_this_run(0);
    if (!add_reader(quiet, &unrelated) || !add_and_close(file))
        return false;
    calls = 0;
    bool recovered = recover(file);
    for (int turns = 0; turns < 3; turns++)
        ok(tl_loop_run_once(fx.loop, 0));
    int before = calls;
    CHECK(before <= 1);
    fire(quiet);
    TURN_UNTIL(calls > before);
    return recovered;
}

#define SWEEP_RECOVERY(name, recover)                                                              \
    static bool name##_scenario(void)                                                              \
    {                                                                                              \
        return beside_an_unrelated_sub(recover);                                                   \
    }                                                                                              \
    SWEEP(name, name##_scenario)

static bool delete_and_fire(int file)
{
    MUST(tl_delete(fx.ctx, stale));
    fire(file);
    for (int turns = 0; turns < 3; turns++)
        ok(tl_loop_run_once(fx.loop, 0));
    CHECK(calls == 0);
    return true;
}

SWEEP_RECOVERY(a_closed_fd_that_fires_after_its_delete, delete_and_fire)

static bool add_again(int file)
{
    tl_sub sub;
    MUST(tl_delete(fx.ctx, stale));
    CHECK(for_this_run(dup(file)) == number);
    fire(file);
    if (!add_reader(number, &sub))
        return false;
    TURN_UNTIL(calls == 1);
    return true;
}

SWEEP_RECOVERY(a_closed_fd_that_comes_back_under_its_number, add_again)

static bool modify_for_another_file(int file)
{
    CHECK(eventfd_for_this_run(0) == number);
    fire(file);
    if (!ok(tl_modify(fx.ctx, stale, TL_WRITE))) {
        MUST(tl_delete(fx.ctx, stale));
        return false;
    }
    TURN_UNTIL(calls == 1);
    return true;
}

SWEEP_RECOVERY(a_modify_once_another_file_has_the_number, modify_for_another_file)

static bool get_a_remote(int file UNUSED)
{
    tl_remote *remote = NULL;
    bool got = ok(tl_remote_acquire(fx.ctx, &remote));
    tl_remote_release(remote);
    MUST(tl_delete(fx.ctx, stale));
    return got;
}

SWEEP_RECOVERY(an_fd_of_the_loops_that_has_to_move_off_the_number, get_a_remote)

/* Such a set has also to be tuned again, and to take the old one's place in the outer set. */
static bool rebuild_an_embedded_busy_set(void)
{
    tl_epoll_opts epoll = tl_epoll_defaults();
    tl_loop_opts opts = variant_opts();
    epoll.busy_poll_us = 1;
    opts.backend_opts = &epoll.base;
    opts.flags = TL_EMBEDDED | TL_SHARE_THREAD;
    tl_loop *loop;
    int opened = tl_loop_new(&opts, &loop);
    if (!ok(opened))
        return opened == -EOPNOTSUPP;
    tl_ctx *ctx = tl_loop_ctx(loop);
    tl_sub_opts quiet = tl_sub_make(eventfd_for_this_run(0), TL_READ, count_and_pause);
    tl_sub_opts dying = tl_sub_make(SYS(dup(eventfd_for_this_run(1))), TL_READ, count_and_pause);
    bool added = ok(tl_add(ctx, &quiet, NULL, NULL)) && ok(tl_add(ctx, &dying, &stale, NULL));
    SYS(close(dying.fd));
    if (added) {
        MUST(tl_delete(ctx, stale));
        calls = 0;
        ok(tl_loop_run_once(loop, 0));
        for (int64_t timeout_ns; !ok(tl_loop_prepare(loop, &timeout_ns));)
            continue;
        fire(quiet.fd);
        SPARED(await_fd(MUST(tl_loop_fd(loop)), POLLIN));
        TURN_LOOP_UNTIL(loop, calls == 1);
    }
    CHECK(tl_loop_free(loop) == 0);
    return added;
}

TEST_EACH(an_embedded_loop_that_busy_polls, FAULT_KIND_COUNT)
{
    only_on_backend("epoll");
    sweep((scenario){.run = rebuild_an_embedded_busy_set}, (fault_kind)_i);
}
