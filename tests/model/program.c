/* One program: a loop of random make, random actions between turns, and a teardown. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <thinloop/injector.h>
#include <thinloop/runtime.h>

#include "tests/model/model.h"

static int64_t now(void)
{
    return tl_clock(world.ctx);
}

static void *allocate(void *arg, size_t size)
{
    (void)arg;
    REQUIRE(!world.must_not_allocate || world.has_multishots);
    world.blocks++;
    return malloc(size);
}

static void deallocate(void *arg, void *memory)
{
    (void)arg;
    world.blocks--;
    free(memory);
}

static const tl_backend *any_backend(void)
{
    /* io_uring has the most ways of being driven, and of going wrong. */
    static const char *const names[] = {"epoll", "poll", "io_uring", "io_uring"};
    return world.simulated ? tl_runtime_current()->backend : tl_backend_find(*ANY(names));
}

static tl_io_uring_opts any_ring(void)
{
    static const uint32_t sizes[] = {2, 8, 8, 64};
    tl_io_uring_opts ring = tl_io_uring_defaults();
    ring.sq_entries = *ANY(sizes);
    ring.cq_entries = one_in(2) ? ring.sq_entries : 0;
    ring.flags = one_in(4) ? TL_IO_URING_SQPOLL : 0;
    ring.sqpoll_idle_ms = ring.flags ? 1 : 0;
    ring.flags |= (one_in(4) ? TL_IO_URING_SQE128 : 0) | (one_in(4) ? TL_IO_URING_CQE32 : 0);
    return ring;
}

static const tl_backend *injected(const tl_backend *inner)
{
    static tl_injector_opts opts;
    static tl_wrapped room;
    opts = tl_injector_defaults();
    opts.seed = world.random;
    opts.max_delay_ns = 50 * TL_USEC;
    return tl_wrap(inner, tl_injector(), &opts, &room);
}

static int open_loop(void)
{
    static const int64_t spins[] = {0, 0, 0, 30 * TL_USEC, TL_FOREVER};
    tl_loop_opts opts = tl_loop_defaults();
    tl_io_uring_opts ring = any_ring();
    opts.backend = any_backend();
    const char *name = tl_backend_name(opts.backend);
    opts.backend_opts = strcmp(name, "io_uring") == 0 ? &ring.base : NULL;
    opts.allocator = (tl_allocator){allocate, deallocate, NULL};
    opts.spin_ns = *ANY(spins);
    opts.batch = opts.max_batch = (uint32_t)below(4);
    opts.max_workers = 1 + (uint32_t)below(2);
    opts.max_background_workers = below(3);
    world.real_time = one_in(3);
    world.embedded = one_in(5) && strcmp(name, "poll") != 0 && !world.simulated;
    world.may_run = !world.embedded && one_in(2);
    world.sqpoll = opts.backend_opts && ring.flags & TL_IO_URING_SQPOLL;
    world.has_multishots = one_in(4) && !world.simulated;
    if (one_in(5))
        opts.backend = injected(opts.backend);
    world.networked = one_in(2);
    world.moves_input = one_in(4);
    world.uses_pieces = !one_in(4);
    world.uses_udp = one_in(3);
    world.uses_filters = one_in(3);
    opts.flags = world.embedded ? TL_EMBEDDED : 0;
    note("%s: spin %d, batch %u, real time %d, embedded %d, net %d; ring %u/%u, flags %u",
         tl_backend_name(opts.backend), (int)opts.spin_ns, opts.batch, world.real_time,
         world.embedded, world.networked, ring.sq_entries, ring.cq_entries, ring.flags);

    /* The kernel takes a while to stop charging closed rings to RLIMIT_MEMLOCK. */
    int result = tl_loop_new(&opts, &world.loop);
    for (int tries = 0; result == -ENOMEM && tries < 1000; tries++) {
        (void)poll(NULL, 0, 10);
        result = tl_loop_new(&opts, &world.loop);
    }
    REQUIRE(result == 0 || opts.backend_opts);
    return result;
}

bool anything_owed(void)
{
    return task_owed() || timer_owed() || op_owed() || storage_owed() || event_owed() || net_owed();
}

static void check_outside(void)
{
    check_drops_done();
    check_released();
    check_net();
    check_instruments();
}

static bool quit(tl_ctx *ctx, void *arg, tl_phase phase)
{
    (void)arg, (void)phase;
    EXPECT(tl_quit(ctx), 0);
    return false;
}

static void only_wake(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    (void)ctx, (void)arg, (void)tick;
}

/* One turn of tl_loop_run, which alone sleeps through quiet sends. It does not count callbacks. */
static int run_for_one_turn(int64_t timeout_ns)
{
    tl_hook_opts hook_opts = tl_hook_make(TL_PHASE_END_OF_TURN, quit, NULL);
    tl_timer_opts timer_opts = tl_timer_make(only_wake, NULL);
    tl_hook hook;
    tl_timer timer;
    EXPECT(tl_hook_add(world.ctx, &hook_opts, &hook), 0);
    EXPECT(tl_timer_after(world.ctx, &timer_opts, timeout_ns, &timer), 0);
    world.running = true;
    EXPECT(tl_loop_run(world.loop), 0);
    world.running = false;
    EXPECT(tl_hook_delete(world.ctx, hook), 0);
    (void)tl_timer_cancel(world.ctx, timer);
    return world.calls;
}

/* Returns the number of callbacks, or -1 if there were none and it took all of its time. */
static int turn(int64_t timeout_ns)
{
    note("turn %d, for up to %d us", (int)world.turn + 1, (int)(timeout_ns / TL_USEC));
    world.turn++;
    world.moment++;
    world.stage = BEFORE_WAIT;
    world.calls = world.cancellations = 0;
    world.turn_began = now();
    int calls = world.may_run && one_in(2) ? run_for_one_turn(timeout_ns)
                                           : tl_loop_run_once(world.loop, timeout_ns);
    int64_t took = now() - world.turn_began;
    world.stage = OUTSIDE;
    world.moment++;
    note("turn over, after %d callbacks", calls);
    REQUIRE(calls >= world.calls);
    /* The TCP layer has callbacks of its own, which count too, and so has a replace. */
    REQUIRE(calls <= world.calls + world.cancellations || world.networked || world.uses_paths);
    if (took >= PATIENCE)
        note_pending();
    REQUIRE(took < PATIENCE); /* or else it slept on a callback that it owed */
    check_hooks_ran(TL_PHASE_BEFORE_WAIT | TL_PHASE_POLL | TL_PHASE_FLUSH | TL_PHASE_END_OF_TURN);
    check_tasks_ran();
    check_outside();
    return calls == 0 && took >= timeout_ns ? -1 : calls;
}

/* Its hooks are the beginning of the next turn. */
static int64_t prepare(void)
{
    int64_t timeout_ns;
    note("prepare");
    world.turn++;
    world.stage = BEFORE_WAIT;
    EXPECT(tl_loop_prepare(world.loop, &timeout_ns), 0);
    world.turn--;
    world.moment++;
    world.stage = OUTSIDE;
    check_hooks_ran(TL_PHASE_BEFORE_WAIT);
    check_outside();
    return timeout_ns;
}

/* An outer loop, whose own callbacks act too, is not left asleep while anything is owed. */
static void sleep_outside(void)
{
    int64_t timeout_ns = prepare();
    for (; world.fuel > 0 && one_in(2); world.fuel--) {
        act();
        check_outside();
    }
    if (!anything_owed() || (timeout_ns >= 0 && timeout_ns < TL_SEC))
        return;
    note("sleep outside");
    struct pollfd entry = {tl_loop_fd(world.loop), POLLIN, 0};
    REQUIRE(TEMP_FAILURE_RETRY(poll(&entry, 1, (int)(PATIENCE / TL_MSEC))) == 1);
}

/* A turn that may sleep for as long as it likes if it has no right to sleep at all. */
static void take_turn(int64_t idle_timeout_ns)
{
    if (world.embedded) {
        sleep_outside();
        turn(0);
        return;
    }
    world.must_wake = anything_owed();
    turn(world.must_wake ? PATIENCE : idle_timeout_ns);
    world.must_wake = false;
}

/* With callbacks that only watch, everything owed is paid, however busy other subscribers are. */
static void settle(void)
{
    note("settle");
    world.fuel = 0;
    world.owed_since = world.turn;
    for (int64_t start = now(); anything_owed() || output_pending() || net_pending();) {
        bool patient = now() - start < PATIENCE;
        if (!patient)
            note_pending();
        REQUIRE(patient);
        drain_peers();
        foreach (struct file, file, world.files)
            take_output(file);
        size_t notes = notes_made();
        uint64_t net_calls = world.net_calls;
        take_turn(100 * TL_USEC);
        /* A long wait would push its own cause out of the record. */
        if (world.turn > world.owed_since + 10 && world.net_calls == net_calls)
            forget_notes_after(notes);
    }
    world.owed_since = UINT64_MAX;
}

/* With nothing left to report, the loop goes idle. */
static void check_no_spin(void)
{
    settle();
    world.may_run = false;
    quiesce_timers();
    /* A connection may have much input to discard, and a full ring waits for its SQPOLL thread. */
    int64_t end = now() + (world.networked || world.sqpoll ? PATIENCE : 0);
    for (int turns = 0; quiesce_subs(), turn(500 * TL_USEC) >= 0; turns++)
        REQUIRE(turns < 100 || now() < end);
}

static void step(void)
{
    world.fuel = 12;
    if (one_in(100)) {
        settle();
    } else if (one_in(6)) {
        take_turn(one_in(10) ? 100 * TL_USEC : 0);
    } else {
        act();
        check_outside();
    }
}

static void tear_down(void)
{
    note("free the loop");
    world.fuel = 12;
    world.freeing = true;
    EXPECT(tl_loop_free(world.loop), 0);
    tl_remote_release(world.remote);
    foreach (struct sub, sub, world.subs)
        EXPECT(sub->life.state, GONE);
    EXPECT(timers_of(NULL) + hooks_of(NULL) + tasks_of(NULL), 0);
    EXPECT(world.blocks, 0);
    check_user_data_dropped();
    close_instruments();
    close_files();
    close_net();
    remove_folder();
    check_buffers_untouched();
}

/* The number of open fds, of those that a program can reach, with the `flags` that are asked. */
static int count_fds(int flags)
{
    int count = 0;
    for (int fd = 0; fd < 128; fd++)
        count += fcntl(fd, F_GETFD) == flags;
    return count;
}

/* Loopback keeps datagrams in order only while their sender stays on one CPU. Workers may still use
 * all of those that the thread had, which this returns. */
static cpu_set_t pin_loop(void)
{
    cpu_set_t allowed, one = {0};
    int cpus[CPU_SETSIZE];
    size_t count = 0;
    EXPECT(sched_getaffinity(0, sizeof allowed, &allowed), 0);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed))
            cpus[count++] = cpu;
    EXPECT(tl_set_worker_cpus(world.ctx, cpus, count), 0);
    CPU_SET(sched_getcpu(), &one);
    EXPECT(sched_setaffinity(0, sizeof one, &one), 0);
    return allowed;
}

int run_program(uint64_t seed)
{
    int inheritable = count_fds(0);
    int close_on_exec = count_fds(FD_CLOEXEC);
    world = (struct world){
        .random = seed, .owed_since = UINT64_MAX, .simulated = tl_runtime_current() != NULL};
    forget_timers();
    forget_hooks();
    int opened = open_loop();
    if (opened < 0)
        return opened;
    world.ctx = tl_loop_ctx(world.loop);
    cpu_set_t allowed = pin_loop();
    open_folder();
    EXPECT(tl_remote_acquire(world.ctx, &world.remote), 0);
    EXPECT(tl_bufpool_new(world.ctx, POOL_BUFFERS, POOL_BUFFER_SIZE, &world.pool), 0);
    for (size_t steps = below(1500); steps > 0; steps--)
        step();
    if (one_in(3))
        check_no_spin();
    EXPECT(count_fds(0), inheritable);
    tear_down();
    EXPECT(sched_setaffinity(0, sizeof allowed, &allowed), 0);
    EXPECT(count_fds(FD_CLOEXEC), close_on_exec);
    return 0;
}
