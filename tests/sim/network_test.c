/* What passes between two hosts. The suites cover what one host does alone. */
#include <sys/param.h>

#include "tests/sim/scene.h"

static tl_sim_host *client, *server;

/* TCP. The client streams a pattern to the server, at a pace or as fast as it can. */

static struct side {
    size_t sent, received, reads;
    int opens, closes, reason;
    bool has_ended;
} near, far;

static struct {
    size_t size, piece; /* to send in all, and each 10 ms */
    bool server_reads, server_closes, client_ends;
    int64_t keepalive_ns;
} plan;

static char pattern(size_t position)
{
    return (char)(position * 7 + position / 251);
}

static void on_close(tl_ctx *ctx UNUSED, void *self UNUSED, tl_conn conn UNUSED, int reason)
{
    struct side *side = tl_sim_current_host() == client ? &near : &far;
    side->closes++;
    side->reason = reason;
}

static void on_server_open(tl_ctx *ctx, void *self, tl_conn conn, void *arg UNUSED)
{
    far.opens++;
    *(size_t *)self = 0;
    if (!plan.server_reads)
        MUST(tl_conn_pause(ctx, conn));
}

static void on_server_data(tl_ctx *ctx, void *self, tl_conn conn, tl_buffer *input)
{
    size_t *position = self;
    for (size_t i = 0; i < input->size; i++)
        EXPECT(input->data[i] == pattern((*position)++));
    far.received = *position;
    far.reads++;
    tl_buffer_consume(input, input->size);
    if (plan.server_closes)
        MUST(tl_conn_abort(ctx, conn, -EPROTO));
}

static void on_server_end(tl_ctx *ctx, void *self UNUSED, tl_conn conn)
{
    far.has_ended = true;
    MUST(tl_conn_send(ctx, conn, "bye", 3));
    MUST(tl_conn_close(ctx, conn));
}

static int serve(tl_loop *loop, void *arg UNUSED)
{
    tl_address address = address_at("[::]:80");
    tl_conn_opts conn = tl_conn_make(on_server_data, NULL);
    conn.size = sizeof(size_t);
    conn.on_open = on_server_open;
    conn.on_end = on_server_end;
    conn.on_close = on_close;
    tl_server_opts opts = tl_server_make(&address, &conn);
    return tl_server_start(tl_loop_ctx(loop), &opts, NULL);
}

static tl_conn uplink;

static void send_piece(tl_ctx *ctx, void *arg UNUSED, const tl_tick *tick UNUSED)
{
    size_t end = MIN(near.sent + plan.piece, plan.size);
    while (near.sent < end && tl_conn_send(ctx, uplink, &(char){pattern(near.sent)}, 1) == 0)
        near.sent++;
    if (near.sent == plan.size && plan.client_ends)
        tl_conn_shutdown(ctx, uplink);
}

static void on_client_open(tl_ctx *ctx UNUSED, void *self UNUSED, tl_conn conn UNUSED,
                           void *arg UNUSED)
{
    near.opens++;
}

static void on_client_data(tl_ctx *ctx UNUSED, void *self UNUSED, tl_conn conn UNUSED,
                           tl_buffer *input)
{
    near.received += input->size;
    tl_buffer_consume(input, input->size);
}

static int stream_to(tl_loop *loop, void *address)
{
    MUST(tl_sim_run(sim, TL_MSEC));
    tl_conn_opts conn = tl_conn_make(on_client_data, NULL);
    conn.on_open = on_client_open;
    conn.on_close = on_close;
    conn.keepalive_ns = plan.keepalive_ns;
    tl_client_opts opts = tl_client_make(address, &conn);
    MUST(tl_client_connect(tl_loop_ctx(loop), &opts, &uplink, NULL));
    tl_timer_opts timer = tl_timer_make(send_piece, NULL);
    return tl_timer_every(tl_loop_ctx(loop), &timer, 10 * TL_MSEC, NULL);
}

static void add_both(const char *address)
{
    near = far = (struct side){0};
    server = add_host("server", serve, NULL);
    client = add_host("client", stream_to, (char *)address);
}

/* Gives the two a tenth of a second, with 10 bytes every 10 ms. */
static void begin_trickle(size_t size)
{
    open_world(1);
    plan.size = size;
    plan.piece = 10;
    plan.server_reads = true;
    add_both("server:80");
    pass(105 * TL_MSEC);
    EXPECT(far.received > 0 && near.opens == 1);
}

TEST(a_stream_is_whole_and_in_order_and_half_closes_whatever_is_dropped_or_cut)
{
    plan.size = 100000;
    plan.piece = 700;
    plan.server_reads = plan.client_ends = true;
    for (uint64_t seed = 0; seed < 50; seed++) {
        close_world();
        tl_sim_opts opts = tl_sim_make(seed);
        opts.without = TL_SIM_HOST_FAULTS | TL_SIM_RESET | TL_SIM_FAILED_LOOKUP;
        MUST(tl_sim_new(&opts, &sim));
        add_both("SERVER.:80");
        MUST(tl_sim_run(sim, 3 * TL_SEC));
        tl_sim_calm(sim);
        MUST(tl_sim_run(sim, 20 * TL_SEC));
        EXPECT(far.received == plan.size && far.has_ended && near.received == 3);
        EXPECT(near.closes == 1 && far.closes == 1 && near.reason == 0 && far.reason == 0);
    }
}

TEST(no_fault_is_drawn_for_the_links_of_a_host_that_is_to_be_spared)
{
    plan.size = 3000;
    plan.piece = 10;
    plan.server_reads = true;
    for (uint64_t seed = 0; seed < 50; seed++) {
        open_stormy_world(seed);
        near = far = (struct side){0};
        tl_sim_host_opts hosts[] = {tl_sim_host_make("server", serve, NULL),
                                    tl_sim_host_make("client", stream_to, (char *)"server:80")};
        hosts[0].without = TL_SIM_HOST_FAULTS | TL_SIM_DELAY;
        hosts[1].without = TL_SIM_ALL_FAULTS;
        MUST(tl_sim_host_add(sim, &hosts[0], &server));
        MUST(tl_sim_host_add(sim, &hosts[1], &client));
        pass(3100 * TL_MSEC);
        EXPECT(far.received == plan.size && near.closes == 0);
    }
}

TEST(a_split_cuts_one_send_in_two)
{
    begin_trickle(110);
    size_t reads = far.reads;
    MUST(tl_sim_inject(client, TL_SIM_SPLIT, server, 0));
    pass(TL_SEC);
    EXPECT(far.received == 110 && far.reads == reads + 2);
    EXPECT_STORY("10 bytes from client to server arrive as ");
}

TEST_EACH(what_a_fault_holds_back_arrives_afterwards, 4)
{
    const tl_sim_fault faults[] = {TL_SIM_PARTITION, TL_SIM_ONE_WAY, TL_SIM_CLOG, TL_SIM_DELAY};
    begin_trickle(1000);
    size_t received = far.received;
    MUST(tl_sim_inject(client, faults[_i], server, 2 * TL_SEC));
    pass(2 * TL_SEC - 1);
    ck_assert_uint_eq(far.received, received);
    pass(3 * TL_SEC);
    EXPECT(far.received == 1000 && near.closes == 0);
}

TEST(a_partition_that_lasts_times_the_connection_out)
{
    begin_trickle(1000);
    MUST(tl_sim_inject(server, TL_SIM_PARTITION, NULL, TL_FOREVER));
    pass(900 * TL_SEC);
    ck_assert_int_eq(near.closes, 0);
    pass(200 * TL_SEC);
    EXPECT(near.reason == -ETIMEDOUT && far.closes == 0);
}

TEST(a_reset_ends_both_sides)
{
    begin_trickle(1000);
    MUST(tl_sim_inject(client, TL_SIM_RESET, server, 0));
    pass(TL_MSEC);
    EXPECT(near.reason == -ECONNRESET && far.reason == -ECONNRESET);
}

TEST(a_killed_peer_closes_and_one_that_has_lost_power_is_silent)
{
    begin_trickle(50);
    MUST(tl_sim_inject(server, TL_SIM_KILL, NULL, TL_SEC));
    pass(100 * TL_MSEC);
    EXPECT(near.closes == 1 && near.reason == 0);

    begin_trickle(50);
    MUST(tl_sim_inject(server, TL_SIM_CRASH, NULL, TL_SEC));
    pass(60 * TL_SEC);
    ck_assert_int_eq(near.closes, 0);
    plan.size++;
    pass(100 * TL_MSEC);
    ck_assert_int_eq(near.reason, -ECONNRESET);
}

TEST(keepalive_finds_a_peer_that_has_lost_power)
{
    plan.keepalive_ns = TL_SEC;
    begin_trickle(50);
    MUST(tl_sim_inject(server, TL_SIM_CRASH, NULL, TL_FOREVER));
    pass(700 * TL_SEC);
    ck_assert_int_eq(near.reason, -ETIMEDOUT);
}

TEST(closing_with_unread_input_resets)
{
    open_world(1);
    plan.size = plan.piece = 4 << 20;
    add_both("server:80");
    pass(TL_SEC);
    EXPECT(far.opens == 1 && far.received == 0 && near.closes == 0);
    MUST(tl_sim_inject(server, TL_SIM_KILL, NULL, TL_SEC));
    pass(100 * TL_MSEC);
    ck_assert_int_eq(near.reason, -ECONNRESET);
}

TEST_EACH(a_connect_fails_as_it_would_on_linux, 5)
{
    const struct {
        const char *address;
        int error;
    } cases[] = {{"server:81", -ECONNREFUSED},
                 {"localhost:80", -ECONNREFUSED},
                 {"10.9.9.9:80", -ETIMEDOUT},
                 {"nobody:80", -ENXIO},
                 {"server:80", -EAGAIN}};
    open_world(1);
    add_both(cases[_i].address);
    if (cases[_i].error == -EAGAIN)
        MUST(tl_sim_inject(client, TL_SIM_FAILED_LOOKUP, NULL, 0));
    pass(130 * TL_SEC);
    EXPECT(near.opens == 0 && near.closes == 1);
    ck_assert_int_eq(near.reason, cases[_i].error);
}

/* UDP. The client sends the letters a to e, one each 50 ms. */

static char heard[16];
static int refusals;

static void on_datagram(tl_ctx *ctx UNUSED, void *arg UNUSED, tl_udp udp UNUSED,
                        const tl_datagram *datagram)
{
    EXPECT(strstr(tl_address_name(datagram->source, &(tl_address_text){0}), "10.0.0.2:"));
    heard[strlen(heard)] = datagram->data[0];
}

static void on_udp_error(tl_ctx *ctx UNUSED, void *arg UNUSED, tl_udp udp UNUSED, int error,
                         const tl_address *to UNUSED)
{
    refusals += error == -ECONNREFUSED;
}

static int listen_to_letters(tl_loop *loop, void *arg UNUSED)
{
    tl_address address = address_at("0.0.0.0:53");
    tl_udp_opts opts = tl_udp_make(&address, on_datagram, NULL);
    return tl_udp_open(tl_loop_ctx(loop), &opts, NULL);
}

static void send_letter(tl_ctx *ctx, void *udp, const tl_tick *tick)
{
    static char letter = 'a';
    MUST(tl_udp_send(ctx, *(tl_udp *)udp, &letter, 1));
    if (letter++ < 'e')
        MUST(tl_timer_rearm_after(ctx, tick->timer, 50 * TL_MSEC));
}

static int send_letters(tl_loop *loop, void *arg UNUSED)
{
    static tl_udp udp;
    tl_address peer = address_at("10.0.0.1:53");
    tl_udp_opts opts = tl_udp_make(NULL, NULL, NULL);
    opts.peer = &peer;
    opts.on_error = on_udp_error;
    after(tl_loop_ctx(loop), 50 * TL_MSEC, send_letter, &udp);
    return tl_udp_open(tl_loop_ctx(loop), &opts, &udp);
}

TEST_EACH(datagrams_are_lost_doubled_and_reordered, 6)
{
    const struct {
        tl_sim_fault fault;
        const char *heard;
    } cases[] = {{TL_SIM_LOSS, "bcde"},     {TL_SIM_DUPLICATE, "aabcde"}, {TL_SIM_DELAY, "bcade"},
                 {TL_SIM_PARTITION, "cde"}, {TL_SIM_ONE_WAY, "cde"},      {TL_SIM_CLOG, NULL}};
    open_world(1);
    server = add_host("server", listen_to_letters, NULL);
    client = add_host("client", send_letters, NULL);
    MUST(tl_sim_inject(client, cases[_i].fault, server, 125 * TL_MSEC));
    pass(120 * TL_MSEC);
    EXPECT(cases[_i].heard || !heard[0]);
    pass(TL_SEC);
    if (cases[_i].heard)
        ck_assert_str_eq(heard, cases[_i].heard);
    else
        ck_assert_uint_eq(strlen(heard), 5);
}

TEST(a_datagram_for_a_closed_port_is_refused)
{
    open_world(1);
    add_host("server", NULL, NULL);
    add_host("client", send_letters, NULL);
    pass(TL_SEC);
    ck_assert_int_eq(refusals, 5);
}
