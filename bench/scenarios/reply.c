/* How long a reply takes when the server has work to do for many other connections.
 *
 * The requests come in waves. Were each sent as soon as the last was answered, the queue would
 * always be full, and the latency would be its length whenever the server chose to write. */
#include "bench/peers/bare.h"
#include "bench/scenarios/service.h"

enum {
    CONNECTIONS = 64,
    WAVES = 4,
};

static const int64_t WORK_NS = 50 * TL_USEC;

void work_on_requests(size_t size)
{
    int64_t until = now_ns() + WORK_NS * (int64_t)size / REQUEST_SIZE;
    while (now_ns() < until)
        continue;
}

static void on_request(tl_ctx *ctx, void *self, tl_conn conn, tl_buffer *input)
{
    (void)self;
    work_on_requests(input->size);
    MUST(tl_conn_send(ctx, conn, input->data, input->size));
    tl_buffer_consume(input, input->size);
}

/* The variant is the connections' flags. */
static void serve(const subject *self)
{
    int listener = open_listener();
    announce(port_of(listener));
    tl_conn_opts conn = tl_conn_make(on_request, NULL);
    conn.flags = self->variant;
    if (self->peer)
        self->peer->reply(listener);
    else
        serve_on_listener(self, listener, &conn);
}

typedef struct {
    clients clients;
    int epoll;
    size_t wave;
    int64_t sent_at[CONNECTIONS];
    double latencies[WAVES * CONNECTIONS];
    size_t replies;
} reply_load;

/* It watches every connection, and reads the clock before it reads any. So no reply is charged for
 * the client's wait for another, whatever order the server answers in. */
static void collect_replies(reply_load *load)
{
    static struct epoll_event events[BARE_BATCH];
    int count = wait_for_events(load->epoll, events, 0);
    int64_t now = now_ns();
    for (int i = 0; i < count; i++) {
        size_t from = events[i].data.u64;
        if (!load->sent_at[from])
            fail("the server replied to no request");
        expect(load->clients.fds[from], pattern(from + load->wave), REQUEST_SIZE);
        load->latencies[load->replies++] = (double)(now - load->sent_at[from]);
        load->sent_at[from] = 0;
    }
}

static void send_wave(reply_load *load)
{
    size_t all_replies = load->replies + CONNECTIONS;
    load->wave++;
    for (size_t i = 0; i < CONNECTIONS; i++) {
        load->sent_at[i] = now_ns();
        send_all(load->clients.fds[i], pattern(i + load->wave), REQUEST_SIZE);
        collect_replies(load);
    }
    while (load->replies < all_replies)
        collect_replies(load);
}

static double median_latency(reply_load *load, size_t waves)
{
    load->replies = 0;
    for (size_t i = 0; i < waves; i++)
        send_wave(load);
    return quantile(load->latencies, load->replies, 0.5);
}

static void run(const subject *self)
{
    static reply_load load;
    load.clients = connect_clients(start_server(serve, self), CONNECTIONS);
    load.epoll = SYS(epoll_create1(EPOLL_CLOEXEC));
    for (size_t i = 0; i < CONNECTIONS; i++)
        watch_readable(load.epoll, load.clients.fds[i], (epoll_data_t){.u64 = i});
    for (;;) {
        median_latency(&load, 1);
        ROUND_DONE(median_latency(&load, scaled(WAVES)));
    }
}

void plan_reply(void)
{
    experiment *e = add_experiment(&(experiment){
        .metrics = {{labelled("reply-p50"), "ns", &service_figure}}, .seconds = 20, .rounds = 4});
    add_peer(e, &libuv_peer, run);
    add_backends(e, "", run, TL_CONN_FLUSH);
    add_backends(e, "-batch", run, 0);
}
