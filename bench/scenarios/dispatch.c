/* Fire eventfds, dispatch them, drain them. */
#include "bench/scenarios/dispatch.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <thinloop/thinloop.h>

#include "bench/scenarios/scenarios.h"

typedef enum {
    ONE_READY,
    ONE_READY_OF_FOURS,
    ALL_READY,
} shape;

enum {
    EVENTS_PER_CLOCK_READ = 64
};

/* Each eventfd is written its own number, so that a read tells whose event it was. */
static void fire(int fd)
{
    uint64_t value = (uint64_t)fd;
    SYS(write(fd, &value, sizeof value));
}

static void fire_next(dispatch_load *load)
{
    load->undrained = load->at_once;
    if (load->at_once == 1)
        fire(load->fds[random_below(&load->random, load->count)]);
    else
        for (size_t i = 0; i < load->count; i++)
            fire(load->fds[i]);
}

void source_drained(const source *s, uint64_t value)
{
    dispatch_load *load = s->load;
    if (value != (uint64_t)s->fd)
        fail("eventfd %d was read as %lu", s->fd, value);
    if (s->owner)
        s->owner->events++;
    if (--load->undrained > 0)
        return;
    load->uncounted += load->at_once;
    if (load->uncounted >= EVENTS_PER_CLOCK_READ) {
        if (pace_step(&load->pace, load->uncounted))
            pace_round_done(&load->pace);
        load->uncounted = 0;
    }
    fire_next(load);
}

void source_ready(const source *s)
{
    uint64_t value = 0;
    if (read(s->fd, &value, sizeof value) > 0)
        source_drained(s, value);
    else if (errno != EAGAIN)
        fail("read: %s", strerror(errno));
}

static dispatch_load *make_load(const experiment *e)
{
    size_t per_component = e->variant == ONE_READY_OF_FOURS ? 4 : 1;
    size_t count = e->size * per_component;
    need_fds(count);
    component *owners = per_component > 1 ? NEW(component, e->size) : NULL;
    dispatch_load *load = NEW(dispatch_load, 1);
    *load = (dispatch_load){
        .sources = NEW(source, count),
        .count = count,
        .fds = NEW(int, count),
        .at_once = e->variant == ALL_READY ? count : 1,
        .pace = pace_make(TL_MSEC, TL_MSEC),
    };
    for (size_t i = 0; i < count; i++) {
        load->fds[i] = SYS(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
        load->sources[i] = (source){load, owners ? &owners[i / per_component] : NULL, load->fds[i]};
    }
    fire_next(load);
    return load;
}

static void run_peer(const subject *self)
{
    self->peer->dispatch(make_load(self->experiment));
}

/* bench/count-instructions knows this by name. */
static void on_source_event(tl_ctx *ctx, void *self, const tl_event *event)
{
    (void)ctx, (void)event;
    source_ready(self);
}

/* The variant is the mode. */
static void run_readiness(const subject *self)
{
    dispatch_load *load = make_load(self->experiment);
    tl_loop *loop = open_loop(self, 0);
    tl_ctx *ctx = tl_loop_ctx(loop);
    if (self->variant & ~tl_modes(ctx))
        leave_out("the backend has no edge mode");
    for (const source *s = load->sources; s < load->sources + load->count; s++) {
        tl_sub_opts opts = tl_sub_make(s->fd, TL_READ | self->variant, on_source_event);
        opts.size = sizeof *s;
        void *payload = NULL;
        MUST(tl_add(ctx, &opts, NULL, &payload));
        *(source *)payload = *s;
    }
    MUST(tl_loop_run(loop));
}

typedef struct {
    source source;
    uint64_t value;
    tl_sub sub;
    tl_op op;
} reader;

static void read_next(tl_ctx *ctx, reader *r)
{
    MUST(tl_read(ctx, r->sub, &r->op, &r->value, sizeof r->value));
}

static void on_read(tl_ctx *ctx, void *self, tl_op *op, const tl_result *result)
{
    (void)op;
    reader *r = self;
    checked_code(result->error, "tl_read");
    uint64_t value = r->value;
    r->value = 0;
    read_next(ctx, r);
    source_drained(&r->source, value);
}

static void on_streamed(tl_ctx *ctx, void *self, tl_op *op, const tl_result *result)
{
    (void)ctx, (void)op;
    reader *r = self;
    if (!result->more)
        fail("a stream ended: %s", strerror(-result->error));
    memcpy(&r->value, result->buf->data, sizeof r->value);
    source_drained(&r->source, r->value);
}

/* The variant is whether to read as a stream. */
static void run_operations(const subject *self)
{
    dispatch_load *load = make_load(self->experiment);
    tl_loop *loop = open_loop(self, 0);
    tl_ctx *ctx = tl_loop_ctx(loop);
    tl_bufpool *pool = NULL;
    MUST(tl_bufpool_new(ctx, 2 * load->at_once + 1, sizeof(uint64_t), &pool));
    for (const source *s = load->sources; s < load->sources + load->count; s++) {
        tl_sub_opts opts = tl_sub_make(s->fd, 0, NULL);
        opts.size = sizeof(reader);
        tl_sub sub;
        void *payload = NULL;
        MUST(tl_add(ctx, &opts, &sub, &payload));
        reader *r = payload;
        *r = (reader){
            .source = *s, .sub = sub, .op = tl_op_make(self->variant ? on_streamed : on_read)};
        if (self->variant)
            MUST(tl_read_stream(ctx, sub, &r->op, pool));
        else
            read_next(ctx, r);
    }
    MUST(tl_loop_run(loop));
}

static const figure figures[] = {
    [ONE_READY] = {"dispatch-one", "Time per event, with one fd ready of N"},
    [ONE_READY_OF_FOURS] = {NULL,
                            "Time per event, with one fd ready of N components that have four"},
    [ALL_READY] = {"dispatch-all", "Time per event, with all of N fds ready"},
};

static experiment *plan_case(shape kind, size_t size, unsigned seconds)
{
    label name = labelled("%s-%zu%s", kind == ALL_READY ? "all" : "one-of", size,
                          kind == ONE_READY_OF_FOURS ? "x4" : "");
    experiment *e = add_experiment(&(experiment){
        .metrics = {{name, "ns", &figures[kind]}},
        .seconds = seconds,
        .rounds = size < 10000 ? 8 : 2, /* a round of poll(2) over so many fds is long */
        .size = size,
        .variant = kind,
    });
    add_peer(e, &bare_peer, run_peer);
    add_backends(e, "", run_readiness, 0);
    add_backends(e, "-edge", run_readiness, TL_EDGE);
    add_subject(e, (subject){labelled("io_uring-op"), run_operations,
                             .backend = tl_backend_find("io_uring")});
    add_subject(e, (subject){labelled("io_uring-stream"), run_operations,
                             .backend = tl_backend_find("io_uring"), .variant = true});
    const peer *const peers[] = {&hash1_peer, &hash3_peer, &libev_peer, &libevent_peer,
                                 &libuv_peer};
    for (size_t i = 0; i < COUNT(peers); i++)
        add_peer(e, peers[i], run_peer);
    return e;
}

/* The cases that have targets get most of the time, and hand-written rings to show the limit. */
static experiment *plan_main_case(shape kind, size_t size)
{
    experiment *e = plan_case(kind, size, 30);
    add_peer(e, &liburing_peer, run_peer);
    add_peer(e, &liburing_edge_peer, run_peer);
    add_peer(e, &liburing_op_peer, run_peer);
    return e;
}

static void plan(void)
{
    static const figure drift = {NULL, "Greatest ratio to the bare loop over the least, for N from "
                                       "10 to 10,000"};
    experiment scaling = {.metrics = {{labelled("scaling-10-to-10000"), "x", &drift}}};
    plan_case(ONE_READY, 1, 5);
    scaling.drift_over[0] = plan_case(ONE_READY, 10, 15);
    scaling.drift_over[1] = plan_case(ONE_READY, 100, 15);
    scaling.drift_over[2] = plan_main_case(ONE_READY, 1000);
    scaling.drift_over[3] = plan_case(ONE_READY, 10000, 15);
    plan_case(ONE_READY, 100000, 5);
    for (size_t size = 1; size <= 100000; size *= 10)
        plan_case(ONE_READY_OF_FOURS, size, 5);
    plan_case(ALL_READY, 16, 5);
    plan_case(ALL_READY, 64, 5);
    plan_main_case(ALL_READY, 256);
    plan_case(ALL_READY, 1024, 5);

    experiment *e = add_experiment(&scaling);
    add_backends(e, "", NULL, 0);
    add_backends(e, "-edge", NULL, TL_EDGE);
    plan_upkeep();
}

static const target targets[] = {
    {"dispatch/one-of-1000/epoll", "bare", 1.03},
    {"dispatch/one-of-1000/io_uring", "liburing", 1.05},
    {"dispatch/one-of-1000/io_uring-edge", "liburing-edge", 1.04},
    {"dispatch/one-of-1000/io_uring-op", "liburing-op", 1.12},
    {"dispatch/all-256/epoll", "bare", 1.03},
    {"dispatch/all-256/io_uring", "bare", 1.13},
    {"dispatch/all-256/io_uring-edge", "liburing-edge", 1.02},
    {"dispatch/scaling-10-to-10000/epoll", NULL, 1.10},
    {"dispatch/scaling-10-to-10000/io_uring", NULL, 1.10},
    {"dispatch/subscriber-bytes/epoll", NULL, 112},
    {"dispatch/subscriber-bytes/io_uring", NULL, 112},
    {"dispatch/delete-10000/io_uring", "epoll", 3},
    {"dispatch/free-10000/io_uring", "epoll", 3},
    {0},
};

const scenario dispatch_scenario = {
    .name = "dispatch",
    .summary = "fire eventfds, dispatch and drain them",
    .plan = plan,
    .targets = targets,
};
