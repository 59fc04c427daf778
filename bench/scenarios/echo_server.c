/* The echo server of `latency`, `load` and `tcp`. */
#include <malloc.h>

#include <thinloop/io_uring.h>
#include <thinloop/metrics.h>
#include <thinloop/server.h>
#include <thinloop/spin.h>
#include <thinloop/trace.h>

#include "bench/scenarios/client.h"

/* With two CPUs the kernel's thread has to share the loop's, and then the loop must not spin. */
static tl_loop *open_sqpoll_loop(const subject *self)
{
    bool has_own_cpu = cpu_for(SPARE_CPU) >= 0;
    tl_io_uring_opts ring = tl_io_uring_defaults();
    ring.flags = TL_IO_URING_SQPOLL | TL_IO_URING_PIN_SQPOLL;
    ring.sqpoll_cpu = (uint32_t)cpu_for(has_own_cpu ? SPARE_CPU : LOOP_CPU);
    tl_loop_opts opts = tl_loop_defaults();
    opts.backend_opts = &ring.base;
    opts.spin_ns = has_own_cpu ? TL_FOREVER : 0;
    return open_loop_with(self, opts);
}

static void observe(tl_ctx *ctx)
{
    static tl_trace *trace;
    static tl_metrics *metrics;
    MUST(tl_trace_new(0, &trace));
    MUST(tl_trace_join(ctx, trace, NULL));
    MUST(tl_metrics_start(ctx, &metrics));
}

static tl_loop *open_variant(const subject *self)
{
    if (self->variant == SQPOLL)
        return open_sqpoll_loop(self);
    tl_loop *loop = open_loop(self, self->variant == SPINNING ? TL_FOREVER : 0);
    if (self->variant == FIXED_SPIN)
        MUST(tl_spin_fixed(tl_loop_ctx(loop), TL_SPIN_DEFAULT_LIMIT));
    else if (self->variant == ADAPTIVE)
        MUST(tl_spin_adaptive(tl_loop_ctx(loop), 0));
    else if (self->variant == TRACED)
        observe(tl_loop_ctx(loop));
    return loop;
}

void add_main_backends(experiment *to, const char *suffix, subject_fn *run, server_variant variant)
{
    for (size_t i = 0; i < COUNT(main_backends); i++)
        add_subject(to,
                    (subject){labelled("%s%s", main_backends[i], suffix), run,
                              .backend = tl_backend_find(main_backends[i]), .variant = variant});
}

static void on_data(tl_ctx *ctx, void *self, tl_conn conn, tl_buffer *input)
{
    (void)self;
    MUST(tl_conn_send(ctx, conn, input->data, input->size));
    tl_buffer_consume(input, input->size);
}

/* bench/count-instructions knows this by name. */
static void on_echo_closed(tl_ctx *ctx, void *self, tl_conn conn, int reason)
{
    (void)ctx, (void)self, (void)conn, (void)reason;
}

void serve_echo_on_thinloop(const subject *self, tl_filter *filter)
{
    tl_loop *loop = open_variant(self);
    tl_address address = {.as.ipv4 = loopback(0), .size = sizeof address.as.ipv4};
    tl_conn_opts conn = tl_conn_make(on_data, NULL);
    conn.on_close = on_echo_closed;
    conn.flags = TL_CONN_NODELAY;
    conn.filter = filter;
    tl_server_opts opts = tl_server_make(&address, &conn);
    tl_server started;
    MUST(tl_server_start(tl_loop_ctx(loop), &opts, &started));
    MUST(tl_server_address(tl_loop_ctx(loop), started, &address));
    announce(tl_address_port(&address));
    MUST(tl_loop_run(loop));
}

static void serve_on_peer(const subject *self)
{
    /* A peer that allocates its replies would otherwise spend half its time in page faults. */
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
    int listener = open_listener();
    announce(port_of(listener));
    self->peer->echo(listener);
}

void serve_echo(const subject *self)
{
    if (self->peer)
        serve_on_peer(self);
    else
        serve_echo_on_thinloop(self, NULL);
}

server start_echo_server(const subject *self)
{
    return start_server(serve_echo, self);
}
