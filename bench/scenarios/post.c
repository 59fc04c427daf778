/* Tasks between threads: a stream of them one way, and one sent there and back. */
#include "bench/scenarios/post.h"

#include <pthread.h>

#include <thinloop/thinloop.h>

#include "bench/scenarios/scenarios.h"

enum {
    TASKS = 32768,
    TRIPS_PER_CLOCK_READ = 32,
};

static void start_thread(void *(*run)(void *), void *arg)
{
    pthread_t thread;
    MUST(-pthread_create(&thread, NULL, run, arg));
}

void task_ran(post_load *load, size_t index)
{
    if (index != load->expected++)
        fail("task %zu ran in place of %zu", index, load->expected - 1);
    if (load->expected == load->count) {
        load->expected = 0;
        atomic_store_explicit(&load->all_ran, true, memory_order_release);
    }
}

static double time_posts(post_load *load)
{
    atomic_store(&load->all_ran, false);
    int64_t began = now_ns();
    for (size_t i = 0; i < load->count; i++)
        load->post(i);
    while (!atomic_load_explicit(&load->all_ran, memory_order_acquire))
        continue;
    return (double)(now_ns() - began) / (double)load->count;
}

static void *produce(void *load)
{
    pin_to(DRIVER_CPU);
    for (;;) {
        time_posts(load); /* to warm up */
        ROUND_DONE(time_posts(load));
    }
    return NULL;
}

void start_producer(post_load *load, post_fn *post)
{
    load->post = post;
    start_thread(produce, load);
}

static post_load *make_load(void)
{
    static post_load load;
    load.count = scaled(TASKS);
    return &load;
}

static void run_peer(const subject *self)
{
    self->peer->post(make_load());
}

static struct {
    alignas(CACHE_LINE_PAIR) tl_task tasks[TASKS];
    tl_remote *remote;
} stream;

static void on_stream_task(tl_ctx *ctx, tl_task *task, int status)
{
    (void)ctx;
    MUST(status);
    task_ran(task->arg, (size_t)(task - stream.tasks));
}

static void post_stream_task(size_t index)
{
    MUST(tl_remote_post(stream.remote, &stream.tasks[index]));
}

static void run_stream(const subject *self)
{
    post_load *load = make_load();
    tl_loop *loop = open_loop(self, 0);
    MUST(tl_remote_acquire(tl_loop_ctx(loop), &stream.remote));
    for (size_t i = 0; i < load->count; i++)
        stream.tasks[i] = tl_task_make(on_stream_task, load);
    start_producer(load, post_stream_task);
    MUST(tl_loop_run(loop));
}

/* Counts a round trip, on the thread where they begin. */
static void trip_done(void)
{
    static struct {
        alignas(CACHE_LINE_PAIR) pace pace;
        uint64_t trips;
    } home;
    if (home.trips++ == 0)
        home.pace = pace_make(TL_MSEC, 4 * TL_MSEC);
    if (home.trips % TRIPS_PER_CLOCK_READ == 0 && pace_step(&home.pace, TRIPS_PER_CLOCK_READ))
        pace_round_done(&home.pace);
}

static struct {
    alignas(CACHE_LINE_PAIR) atomic_bool is_away;
} line;

static void pass_line_when(bool is_away)
{
    while (atomic_load_explicit(&line.is_away, memory_order_acquire) != is_away)
        continue;
    atomic_store_explicit(&line.is_away, !is_away, memory_order_release);
}

static void *return_line(void *unused)
{
    pin_to(DRIVER_CPU);
    for (;;)
        pass_line_when(true);
    return unused;
}

static void run_cache_line(const subject *self)
{
    (void)self;
    start_thread(return_line, NULL);
    for (;;) {
        pass_line_when(false);
        trip_done();
    }
}

/* One task, which two loops post to each other. */
static struct {
    alignas(CACHE_LINE_PAIR) tl_task ball;
    alignas(CACHE_LINE_PAIR) const subject *subject;
    tl_ctx *home_ctx;
    tl_remote *home, *away;
} rally;

static void on_ball(tl_ctx *ctx, tl_task *task, int status)
{
    MUST(status);
    if (ctx == rally.home_ctx)
        trip_done();
    MUST(tl_remote_post(ctx == rally.home_ctx ? rally.away : rally.home, task));
}

static tl_loop *open_side(tl_remote **remote)
{
    tl_loop *loop = open_loop(rally.subject, rally.subject->variant ? TL_FOREVER : 0);
    MUST(tl_remote_acquire(tl_loop_ctx(loop), remote));
    return loop;
}

static void *play_away(void *unused)
{
    (void)unused;
    pin_to(DRIVER_CPU);
    tl_loop *loop = open_side(&rally.away);
    MUST(tl_remote_post(rally.home, &rally.ball));
    MUST(tl_loop_run(loop));
    fail("the second loop ended");
}

/* The variant is whether to spin. */
static void run_rally(const subject *self)
{
    rally.subject = self;
    rally.ball = tl_task_make(on_ball, NULL);
    tl_loop *loop = open_side(&rally.home);
    rally.home_ctx = tl_loop_ctx(loop);
    start_thread(play_away, NULL);
    MUST(tl_loop_run(loop));
}

static void plan(void)
{
    static const figure throughput = {"post", "Time per task posted from one other thread"};
    experiment *e = add_experiment(&(experiment){
        .metrics = {{labelled("throughput"), "ns", &throughput}}, .seconds = 10, .rounds = 6});
    add_peer(e, &locked_queue_peer, run_peer);
    add_peer(e, &libuv_peer, run_peer);
    add_backends(e, "", run_stream, 0);

    static const figure round_trip = {NULL, "A task's round trip between two loops"};
    static const peer cache_line = {.name = "cache-line"};
    e = add_experiment(&(experiment){
        .metrics = {{labelled("round-trip"), "ns", &round_trip}}, .seconds = 10, .rounds = 5});
    add_peer(e, &cache_line, run_cache_line);
    add_subject(e, (subject){labelled("spin"), run_rally, .variant = true});
    add_backends(e, "-spin", run_rally, true);
    add_backends(e, "", run_rally, false);
}

static const target targets[] = {
    {"post/throughput/epoll", "locked-queue", 0.15},    {"post/throughput/epoll", "libuv", 1.0},
    {"post/throughput/io_uring", "locked-queue", 0.15}, {"post/throughput/io_uring", "libuv", 1.0},
    {"post/round-trip/spin", "cache-line", 3},          {0},
};

const scenario post_scenario = {
    .name = "post",
    .summary = "tasks between threads",
    .plan = plan,
    .targets = targets,
};
