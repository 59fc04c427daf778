/* The simulator's fault sweep. A program that uses all that can be simulated meets each kind of
 * fault at each of its steps in turn. It must then do its work again, and nothing may leak. */
#include <fcntl.h>

#include <thinloop/tls.h>

#include "tests/sim/scene.h"
#include "tests/tls/certificates.h"

enum achievement {
    ECHOED = 0x1,
    HEARD = 0x2,
    WORKED = 0x4,
    REPLACED = 0x8,
    POSTED = 0x10,
    EVERYTHING = 0x1f,
};

static unsigned achieved;
static certificate identity;
static bool uses_tls;
static char message[20000];

static tl_filter *filter_for(bool is_server)
{
    tl_tls *tls = NULL;
    tl_tls_opts opts = is_server ? tl_tls_server_make(NULL, NULL) : tl_tls_client_make(NULL);
    *(is_server ? &opts.certificate : &opts.roots) =
        tl_pem_memory(identity.pem, strlen(identity.pem));
    if (is_server)
        opts.key = tl_pem_memory(identity.key_pem, strlen(identity.key_pem));
    if (uses_tls)
        MUST(tl_tls_new(&opts, &tls, NULL));
    return tls ? tl_tls_filter(tls) : NULL;
}

/* The server echoes on a pool, by way of a sender. */

static void echo(tl_ctx *ctx, void *self UNUSED, tl_conn conn, tl_buffer *input)
{
    tl_sender sender;
    MUST(tl_sender_acquire(ctx, conn, &sender));
    MUST(tl_sender_send(&sender, input->data, input->size));
    tl_sender_release(&sender);
    tl_buffer_consume(input, input->size);
}

static void reply(tl_ctx *ctx, void *arg UNUSED, tl_udp udp, const tl_datagram *datagram)
{
    MUST(tl_udp_reply(ctx, udp, datagram->data, datagram->size, datagram));
}

static int visit(tl_ctx *ctx UNUSED, void *arg UNUSED, size_t index UNUSED)
{
    achieved |= POSTED;
    return 0;
}

static int64_t work(void *arg UNUSED)
{
    tl_free(tl_malloc(100));
    return tl_sim_run(sim, TL_MSEC);
}

static void on_done(tl_ctx *ctx UNUSED, void *self UNUSED, tl_op *op, const tl_result *result)
{
    achieved |= result->error ? 0 : *(unsigned *)op->arg;
}

typedef struct {
    tl_pool *pool;
    tl_sub sub;
    tl_op work, replace;
} chores;

static void do_chores(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    chores *self = arg;
    MUST(tl_pool_post(self->pool, visit, NULL, NULL));
    if (!tl_op_in_flight(&self->work))
        MUST(tl_work(ctx, self->sub, &self->work, work, NULL));
    if (!tl_op_in_flight(&self->replace))
        MUST(
            tl_replace_file(ctx, self->sub, &self->replace, AT_FDCWD, "file", message, 5000, 0600));
    MUST(tl_timer_rearm_after(ctx, tick->timer, TL_SEC));
}

static int serve(tl_loop *loop, void *arg UNUSED)
{
    static unsigned worked = WORKED, replaced = REPLACED;
    tl_ctx *ctx = tl_loop_ctx(loop);
    chores *own = tl_calloc(1, sizeof *own);
    own->work = (tl_op){.on_done = on_done, .arg = &worked};
    own->replace = (tl_op){.on_done = on_done, .arg = &replaced};
    tl_sub_opts owner = tl_sub_make(-1, 0, NULL);
    MUST(tl_add(ctx, &owner, &own->sub, NULL));
    MUST(tl_pool_start(ctx, 2, NULL, &own->pool));
    after(ctx, 0, do_chores, own);

    tl_address address = address_at("0.0.0.0:7");
    tl_udp_opts udp = tl_udp_make(&address, reply, NULL);
    MUST(tl_udp_open_on_pool(own->pool, &udp, NULL, NULL));
    tl_conn_opts conn = tl_conn_make(echo, NULL);
    conn.filter = filter_for(true);
    tl_server_opts server = tl_server_make(&address, &conn);
    server.pool = own->pool;
    return tl_server_start(ctx, &server, NULL);
}

/* The client. */

static void on_open(tl_ctx *ctx, void *self UNUSED, tl_conn conn, void *arg UNUSED)
{
    EXPECT(!tl_tls_ssl(ctx, conn) == !uses_tls);
    MUST(tl_conn_send(ctx, conn, message, sizeof message));
}

static void on_echo(tl_ctx *ctx, void *self UNUSED, tl_conn conn, tl_buffer *input)
{
    EXPECT(input->size <= sizeof message && memcmp(input->data, message, input->size) == 0);
    if (input->size < sizeof message)
        return;
    achieved |= ECHOED;
    MUST(tl_conn_close(ctx, conn));
}

static void on_reply(tl_ctx *ctx UNUSED, void *arg UNUSED, tl_udp udp UNUSED,
                     const tl_datagram *datagram UNUSED)
{
    achieved |= HEARD;
}

static void ping(tl_ctx *ctx, void *udp, const tl_tick *tick)
{
    tl_udp_send(ctx, *(tl_udp *)udp, "ping", 4);
    MUST(tl_timer_rearm_after(ctx, tick->timer, TL_SEC));
}

static int call(tl_loop *loop, void *arg UNUSED)
{
    static tl_udp endpoint;
    tl_ctx *ctx = tl_loop_ctx(loop);
    tl_address peer = address_at("10.0.0.1:7");
    tl_udp_opts udp = tl_udp_make(NULL, on_reply, NULL);
    udp.peer = &peer;
    MUST(tl_udp_open(ctx, &udp, &endpoint));
    after(ctx, TL_MSEC, ping, &endpoint);

    tl_conn_opts conn = tl_conn_make(on_echo, NULL);
    conn.on_open = on_open;
    conn.receive_ns = conn.handshake_ns = TL_SEC;
    conn.filter = filter_for(false);
    tl_client_opts client = tl_client_make("server:7", &conn);
    client.backoff_ns = client.max_backoff_ns = TL_SEC;
    return tl_client_start(ctx, &client, NULL);
}

/* The sweep. */

static bool has_done_everything(void *arg UNUSED)
{
    return achieved == EVERYTHING;
}

/* A condition is tested after every step. */
static bool is_time_to_strike(void *steps_left)
{
    return (*(int *)steps_left)-- == 0 || has_done_everything(NULL);
}

/* Returns whether the program was still at work after so many steps. */
static bool strike_after(int steps, tl_sim_fault fault, int victim)
{
    achieved = 0;
    open_world(1);
    tl_sim_host *hosts[] = {add_host("server", serve, NULL), add_host("client", call, NULL)};
    MUST(tl_sim_run_until(sim, is_time_to_strike, &steps, 60 * TL_SEC));
    bool was_at_work = achieved != EVERYTHING;
    MUST(tl_sim_inject(hosts[victim], fault, NULL, 300 * TL_MSEC));
    achieved = 0;
    MUST(tl_sim_run_until(sim, has_done_everything, NULL, 60 * TL_SEC));
    close_world();
    return was_at_work;
}

static void sweep(tl_sim_fault fault)
{
    for (size_t i = 0; i < sizeof message; i++)
        message[i] = (char)(i % 251);
    identity = make_certificate((certificate_plan){.subject = "server", .names = "DNS:server"});
    strike_after(INT32_MAX, fault, 0); /* OpenSSL and libc keep some memory for good */
    size_t before = bytes_in_use();
    int steps = 0;
    while (strike_after(steps, fault, 0) && strike_after(steps, fault, 1))
        steps++;
    EXPECT(steps > 50);
    ck_assert_uint_le(bytes_in_use(), before);
    free_certificate(&identity);
}

TEST_EACH(any_fault_at_any_step_is_survived_and_leaks_nothing, 16)
{
    sweep((tl_sim_fault)(1 << _i));
}

TEST(tls_works_over_it_and_a_crash_at_any_step_leaks_nothing_of_openssls)
{
    uses_tls = true;
    sweep(TL_SIM_CRASH);
}
