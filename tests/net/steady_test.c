/* Steady traffic allocates nothing, and memory for traffic that has stopped is given back. */
#include "tests/net/probe.h"

static size_t frame;
static int peers[2000], count;
static tl_conn conns[COUNT_OF(peers)];
static size_t closes;
static int halves; /* connections that hold half a frame */

static void echo_frames(tl_ctx *ctx, void *self UNUSED, tl_conn conn, tl_buffer *input)
{
    size_t whole = input->size - input->size % frame;
    MUST(tl_conn_send(ctx, conn, input->data, whole));
    tl_buffer_consume(input, whole);
    halves += input->size == frame / 2;
}

static void count_close(tl_ctx *ctx UNUSED, void *self UNUSED, tl_conn conn UNUSED,
                        int reason UNUSED)
{
    closes++;
}

static void connect_all(int wanted, size_t frame_size)
{
    frame = frame_size;
    count = wanted;
    need_room_for_fds(2 * count + 20);
    tl_conn_opts opts = tl_conn_make(echo_frames, NULL);
    opts.on_close = count_close;
    for (int i = 0; i < count; i++) {
        fd_pair pair = make_socket_pair();
        MUST(tl_conn_adopt(fx.ctx, &opts, SYS(dup(pair.near)), &conns[i], NULL));
        close(pair.near);
        peers[i] = pair.far;
    }
}

/* Every connection holds half a frame at once, and then every one holds a reply. */
static void exchange_frames(void)
{
    halves = 0;
    for (size_t from = 0, to = frame / 2; from < frame; from = to, to = frame) {
        for (int i = 0; i < count; i++) {
            size_t written = from;
            REPEAT_UNTIL(write_pattern(peers[i], &written, to), turn(0));
        }
        RUN_UNTIL(halves == count);
        while (turn(0))
            continue;
    }
    for (int i = 0; i < count; i++)
        expect_pattern(peers[i], frame);
    while (turn(0))
        continue;
}

static const struct {
    int conns;
    size_t frame;
} loads[] = {{2000, 64}, {2000, 3000}, {300, 20 * KIB}, {8, 900 * KIB}};

/* The most that is ever needed at once depends on timing, so a round may still set a record. */
LOOP_TEST_EACH(steady_traffic_allocates_nothing_whatever_its_size, COUNT_OF(loads))
{
    if (loads[_i].conns > 1000)
        only_in_plain_text("thousands of handshakes take too long");
    connect_all(loads[_i].conns, loads[_i].frame);
    for (int round = 0, clean = 0; clean < 3; round++) {
        ck_assert_int_lt(round, 30);
        size_t calls = fx.memory.calls;
        exchange_frames();
        clean = fx.memory.calls == calls ? clean + 1 : 0;
    }
}

/* As time passes, and at once as the connections close. */
LOOP_TEST_EACH(the_memory_of_a_busy_spell_is_given_back, 2)
{
    only_in_plain_text("a thousand handshakes take too long");
    connect_all(1000, 40 * KIB);
    for (int round = 0; round < 3; round++)
        exchange_frames();
    ck_assert_uint_gt(fx.memory.bytes, 20 * MIB);
    for (int i = 0; _i && i < count; i++)
        MUST(tl_conn_close(fx.ctx, conns[i]));
    RUN_UNTIL(_i ? closes == (size_t)count : fx.memory.bytes < 14 * MIB);
    ck_assert_uint_lt(fx.memory.bytes, 14 * MIB);
}

LOOP_TEST(a_single_burst_is_given_back_as_it_is_sent)
{
    static probe a;
    int peer = adopt(&a, probe_opts());
    send_pattern(&a, 48 * MIB);
    expect_pattern(peer, 48 * MIB);
    RUN_UNTIL(saw(&a, DRAINED));
    ck_assert_uint_lt(fx.memory.bytes, 7 * MIB);
}
