/* One message to many connections: its CPU while the readers keep up, and its memory while they
 * lag. */
#include <limits.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "bench/scenarios/service.h"

/* A subject's variant. */
typedef enum {
    LENDING,
    COPYING,
} sending;

/* An experiment's size is that of its socket buffers. */
enum {
    USUAL_BUFFERS = 0,
    SMALL_BUFFERS = 4096,
};

size_t audience_size(void)
{
    return scaled(FULL_AUDIENCE);
}

void compose(char message[static BLOCK_SIZE], char request)
{
    memcpy(message, pattern((unsigned char)request), BLOCK_SIZE);
}

static struct {
    tl_conn conns[FULL_AUDIENCE];
    size_t count;
    sending way;
} audience;

typedef struct {
    tl_loan loan;
    char bytes[BLOCK_SIZE];
} message;

static void free_message(tl_loan *loan)
{
    free(loan->arg);
}

static void publish(tl_ctx *ctx, char request)
{
    message *m = NEW(message, 1);
    m->loan = tl_loan_make(free_message, m);
    compose(m->bytes, request);
    for (const tl_conn *to = audience.conns; to < audience.conns + audience.count; to++) {
        if (audience.way == LENDING)
            MUST(tl_conn_lend(ctx, *to, m->bytes, sizeof m->bytes, &m->loan));
        else
            MUST(tl_conn_send(ctx, *to, m->bytes, sizeof m->bytes));
    }
    tl_loan_release(&m->loan);
}

static void on_request(tl_ctx *ctx, void *self, tl_conn conn, tl_buffer *input)
{
    (void)self, (void)conn;
    for (; input->size; tl_buffer_consume(input, 1))
        publish(ctx, *input->data);
}

static void on_join(tl_ctx *ctx, void *self, tl_conn conn, void *arg)
{
    (void)self, (void)arg;
    audience.conns[audience.count++] = conn;
    if (audience.count == audience_size())
        MUST(tl_conn_send(ctx, conn, pattern(0), 1));
}

static void serve(const subject *self)
{
    /* malloc gives nothing back, so the memory that the server has is the most that it has had. */
    mallopt(M_TRIM_THRESHOLD, INT_MAX);
    mallopt(M_MMAP_MAX, 0);
    int listener = open_listener();
    if (self->experiment->size != USUAL_BUFFERS)
        set_option(listener, SOL_SOCKET, SO_SNDBUF, (int)self->experiment->size);
    announce(port_of(listener));
    tl_conn_opts conn = tl_conn_make(on_request, NULL);
    conn.on_open = on_join;
    audience.way = self->variant;
    if (self->peer)
        self->peer->fan_out(listener);
    else
        serve_on_listener(self, listener, &conn);
}

typedef struct {
    server server;
    clients readers;
    unsigned char latest; /* the number of the message that was last asked for */
} fanout_load;

static fanout_load gather_audience(const subject *self)
{
    need_fds(audience_size());
    server s = start_server(serve, self);
    clients readers = connect_narrow_clients(s, audience_size(), (int)self->experiment->size);
    reset_on_close(readers);
    expect(readers.fds[readers.count - 1], pattern(0), 1);
    return (fanout_load){.server = s, .readers = readers};
}

static void ask_for_message(fanout_load *load)
{
    send_all(load->readers.fds[0], &(char){(char)++load->latest}, 1);
}

/* Each reader takes `step` bytes in its turn. */
static void read_message(const fanout_load *load, size_t step)
{
    for (size_t offset = 0; offset < BLOCK_SIZE; offset += step)
        for (size_t i = 0; i < load->readers.count; i++)
            expect(load->readers.fds[i], pattern(load->latest) + offset, step);
}

static void run_keeping_up(const subject *self)
{
    fanout_load load = gather_audience(self);
    for (;;) {
        meter m = meter_start(load.server);
        ask_for_message(&load);
        read_message(&load, BLOCK_SIZE);
        ROUND_DONE(meter_stop(m, 1).cpu_ns);
    }
}

/* Nobody reads until the server has begun to write to all. */
static void run_lagging(const subject *self)
{
    SYS(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0)); /* so that memory grows by small pages */
    fanout_load load = gather_audience(self);
    int64_t before = server_bytes(load.server);
    ask_for_message(&load);
    for (size_t i = 0; i < load.readers.count; i++)
        await_input(load.readers.fds[i]);
    int64_t lagging = server_bytes(load.server);
    read_message(&load, SMALL_BUFFERS);
    int64_t after = server_bytes(load.server);
    for (;;)
        ROUND_DONE((double)((after > lagging ? after : lagging) - before));
}

static experiment *plan_case(const experiment *like, subject_fn *run)
{
    experiment *e = add_experiment(like);
    add_peer(e, &libuv_peer, run);
    add_backends(e, "", run, LENDING);
    return e;
}

void plan_fanout(void)
{
    const experiment cpu = {
        .metrics = {{labelled("fanout"), "ns", &service_figure}},
        .seconds = 35,
        .rounds = 6,
        .size = USUAL_BUFFERS,
    };
    const experiment memory = {
        .metrics = {{labelled("fanout-bytes"), "bytes", &service_figure}},
        .seconds = 15,
        .rounds = 1,
        .size = SMALL_BUFFERS,
    };
    plan_case(&cpu, run_keeping_up);
    add_subject(plan_case(&memory, run_lagging),
                (subject){labelled("epoll-copy"), run_lagging, .backend = tl_backend_find("epoll"),
                          .variant = COPYING});
}
