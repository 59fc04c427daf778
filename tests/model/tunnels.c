/* The model of a filter that has a handshake, a farewell and bytes of its own.
 *
 * A tunnel is two connections that have the framing filter, from the start or after some plain
 * bytes. No raw end can show what is on the wire, so its rules are those that the users at its two
 * ends can see: bytes come in order, an on_end and a reason of 0 vouch for all of them, and nothing
 * fails or stalls unless the other end has given cause. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/model/net.h"
#include "tests/support/framing.h"

struct side {
    struct side *peer;
    tl_conn id;
    tl_detached *detached;
    uint64_t sent, consumed, received, drained;
    bool is_live, opened, filtered, started; /* the last two: it has one; its handshake is over */
    bool paused, shutting, closing, detaching, saw_end;
    bool relayed; /* another connection's on_high_water has paused it */
    bool is_cut;  /* it has ended in some way that its peer may take for an error */
};

/* What has been lent: bytes of the sequence, or a file of them. */
struct lending {
    tl_loan loan;
    struct side *side; /* NULL if it is free */
    uint64_t until;
    int fd;
};

static struct {
    struct side sides[2];
    struct lending lendings[4];
    framing framer;
    tl_filter *filter;
    bool is_tcp;
    uint64_t plain; /* bytes that the first side sends before both start their filters, or 0 */
} tunnel;

static int number_of(const struct side *side)
{
    return (int)(side - tunnel.sides);
}

static struct side *enter(const tl_ctx *ctx, void *self, tl_conn id, const char *callback)
{
    struct side *side = *(struct side **)self;
    note("%s of side %d", callback, number_of(side));
    enter_net_callback(ctx, NULL);
    REQUIRE(side->is_live && id.sub.bits == side->id.sub.bits);
    return side;
}

static struct side *enter_open(const tl_ctx *ctx, void *self, tl_conn id, const char *callback)
{
    struct side *side = enter(ctx, self, id, callback);
    REQUIRE(side->opened && !side->closing && !side->detaching);
    return side;
}

static void leave(void)
{
    for (; world.fuel > 0 && one_in(2); world.fuel--)
        act_on_tunnel();
    leave_net_callback();
}

static void on_open(tl_ctx *ctx, void *self, tl_conn id, void *arg)
{
    (void)arg;
    struct side *side = enter(ctx, self, id, "on_open");
    REQUIRE(!side->opened && !side->closing);
    side->opened = true;
    side->started |= !tunnel.plain;
    leave();
}

static void on_started(tl_ctx *ctx, void *self, tl_conn id)
{
    struct side *side = enter_open(ctx, self, id, "on_started");
    REQUIRE(side->filtered && !side->started && side->peer->filtered);
    side->started = true;
    leave();
}

/* The peer's plain bytes come first, and its hello may be right behind them. */
static void take_plain(struct side *side, tl_buffer *input)
{
    uint64_t left = tunnel.plain - side->consumed;
    size_t size = input->size < left ? input->size : left;
    REQUIRE(memcmp(input->data, sequence_at(side->consumed), size) == 0);
    tl_buffer_consume(input, size);
    side->received = side->consumed += size;
    if (side->consumed < tunnel.plain)
        return;
    int error =
        NET_CALL(tl_conn_start_filter(world.ctx, side->id, tunnel.filter, NULL, on_started));
    note("side %d starts its filter: %d", number_of(side), error);
    REQUIRE(error ? error == -EPIPE && (side->peer->closing || side->peer->is_cut) : !input->size);
    side->filtered = !error;
    side->is_cut |= error;
    if (error)
        EXPECT(tl_conn_abort(world.ctx, side->id, -EPROTO), 0);
}

static void take_filtered(struct side *side, tl_buffer *input)
{
    uint64_t received = side->consumed + input->size;
    REQUIRE(side->started && received >= side->received && received <= side->peer->sent);
    REQUIRE(received == side->received || !side->saw_end);
    for (size_t at = 0; at < input->size; at += LARGEST_SEND)
        REQUIRE(memcmp(input->data + at, sequence_at(side->consumed + at),
                       input->size - at < LARGEST_SEND ? input->size - at : LARGEST_SEND) == 0);
    size_t left = one_in(2) ? 0 : below(input->size < 3000 ? input->size + 1 : 3000);
    tl_buffer_consume(input, input->size - left);
    side->received = received;
    side->consumed = received - left;
}

static void on_data(tl_ctx *ctx, void *self, tl_conn id, tl_buffer *input)
{
    struct side *side = enter_open(ctx, self, id, "on_data");
    note("%zu bytes, from %zu", input->size, (size_t)side->consumed);
    REQUIRE(!side->paused && input->size > 0);
    (side->filtered ? take_filtered : take_plain)(side, input);
    leave();
}

static void on_end(tl_ctx *ctx, void *self, tl_conn id)
{
    struct side *side = enter_open(ctx, self, id, "on_end");
    REQUIRE(!side->saw_end && (!side->paused || (side->relayed && side->shutting)));
    REQUIRE(side->filtered ? side->started && (side->peer->shutting || side->peer->closing) &&
                                 side->received == side->peer->sent
                           : side->peer->is_cut);
    side->saw_end = true;
    leave();
}

static void check_returned(const struct side *side, uint64_t until)
{
    foreach (struct lending, lending, tunnel.lendings)
        REQUIRE(lending->side != side || lending->until > until);
}

static void on_drained(tl_ctx *ctx, void *self, tl_conn id)
{
    struct side *side = enter_open(ctx, self, id, "on_drained");
    REQUIRE(side->drained < side->sent && !tl_conn_queued(ctx, id));
    side->drained = side->sent;
    check_returned(side, side->sent);
    leave();
}

/* A socket that has been closed answers the user's bytes with a reset, which is an error. The one
 * that answers a farewell is none, unless TCP has put off acknowledging earlier bytes and had no
 * FIN left to do that with. */
static bool has_cause_to_fail(const struct side *side)
{
    const struct side *peer = side->peer;
    bool has_unread = peer->received < side->sent || (tunnel.framer.holds && side->sent);
    bool may_lack_ack = tunnel.is_tcp && peer->shutting && side->sent;
    return peer->is_cut || (peer->closing && (has_unread || may_lack_ack || !side->started));
}

static void check_reason_of(const struct side *side, int reason)
{
    const struct side *peer = side->peer;
    if (!reason)
        REQUIRE(side->closing || (side->shutting && (side->saw_end || side->paused)) ||
                (side->shutting && side->received == peer->sent));
    else if (reason == -ECANCELED || reason == -EPROTO)
        REQUIRE(reason == -ECANCELED ? world.freeing : side->is_cut);
    else
        REQUIRE((reason == -ECONNRESET || reason == -EPIPE || reason == -ECONNABORTED) &&
                has_cause_to_fail(side));
    if (!reason && !side->closing && side->filtered)
        REQUIRE(side->received == peer->sent && (peer->shutting || peer->closing));
}

static void on_close(tl_ctx *ctx, void *self, tl_conn id, int reason)
{
    struct side *side = enter(ctx, self, id, "on_close");
    note("reason %d", reason);
    check_reason_of(side, reason);
    check_returned(side, UINT64_MAX);
    side->is_live = false;
    side->is_cut |= reason != 0;
    leave();
}

static tl_conn_opts side_opts(bool has_filter)
{
    tl_conn_opts opts = tl_conn_make(on_data, NULL);
    opts.on_open = on_open;
    opts.on_end = on_end;
    opts.on_drained = one_in(2) ? on_drained : NULL;
    opts.on_close = on_close;
    opts.size = sizeof(struct side *);
    opts.flags = TL_CONN_NODELAY | (one_in(4) ? TL_CONN_FLUSH : 0);
    opts.filter = has_filter ? tunnel.filter : NULL;
    opts.handshake_ns = TL_FOREVER;
    return opts;
}

static bool is_finished(const struct side *side)
{
    return !side->is_live && !side->detached;
}

static void send_plain(struct side *side)
{
    EXPECT(NET_CALL(tl_conn_send(world.ctx, side->id, sequence_at(0), side->sent = tunnel.plain)),
           0);
    EXPECT(NET_CALL(tl_conn_start_filter(world.ctx, side->id, tunnel.filter, NULL, on_started)), 0);
    side->filtered = true;
}

static void open_tunnel(void)
{
    struct side *sides = tunnel.sides;
    if (!is_finished(&sides[0]) || !is_finished(&sides[1]) || world.freeing || world.depth)
        return;
    struct link like = {.is_tcp = one_in(3)};
    like.has_small_buffers = !like.is_tcp && one_in(2);
    world.tcp_links += tunnel.is_tcp = like.is_tcp;
    tl_filter_opts filter = framing_opts(&tunnel.framer);
    if (!tunnel.filter)
        EXPECT(tl_filter_new(&filter, &tunnel.filter), 0);
    tunnel.framer.holds = one_in(3);
    tunnel.plain = one_in(3) ? any_size(&like) : 0;
    note("tunnel: TCP %d, holds %d, plain %d", like.is_tcp, tunnel.framer.holds, (int)tunnel.plain);
    int fds[2];
    connect_pair(&like, fds);
    for (int i = 0; i < 2; i++) {
        sides[i] = (struct side){.peer = &sides[1 - i], .is_live = true, .filtered = !tunnel.plain};
        tl_conn_opts opts = side_opts(!tunnel.plain);
        void *payload = NULL;
        shrink_send_buffer(&like, fds[i]);
        EXPECT(NET_CALL(tl_conn_adopt(world.ctx, &opts, fds[i], &sides[i].id, &payload)), 0);
        *(struct side **)payload = &sides[i];
    }
    if (tunnel.plain)
        send_plain(&sides[0]);
}

/* One that calls may be made on, or NULL. Until it has its filter, it only reads. */
static struct side *any_side(const char *action)
{
    struct side *side = ANY(tunnel.sides);
    if (!side->is_live || !side->filtered || !tl_conn_get(world.ctx, side->id))
        return NULL;
    note("%s side %d", action, number_of(side));
    return side;
}

static void on_release(tl_loan *loan)
{
    struct lending *lending = loan->arg;
    REQUIRE(lending->side && (lending->fd < 0 || close(lending->fd) == 0));
    lending->side = NULL;
}

static tl_piece lend(struct lending *lending, struct side *side, size_t size)
{
    const char *bytes = sequence_at(side->sent);
    *lending = (struct lending){tl_loan_make(on_release, lending), side, side->sent + size, -1};
    if (one_in(2))
        return tl_piece_lent(bytes, size, &lending->loan);
    lending->fd = memfd_create("tunnel", MFD_CLOEXEC);
    EXPECT(write(lending->fd, bytes, size), (int64_t)size);
    return tl_piece_of_file(lending->fd, 0, size, &lending->loan);
}

static void send_through(void)
{
    struct side *side = any_side("send on");
    if (!side)
        return;
    size_t size = any_size(&(struct link){.has_small_buffers = !one_in(10)});
    struct lending *lending = ANY(tunnel.lendings);
    bool lends = !lending->side && one_in(2);
    tl_piece piece =
        lends ? lend(lending, side, size) : tl_piece_copied(sequence_at(side->sent), size);
    bool is_refused = side->shutting || side->closing;
    note("%zu bytes, as a piece of kind %d", size, (int)piece.kind);
    EXPECT(NET_CALL(tl_conn_sendv(world.ctx, side->id, &piece, 1)), is_refused ? -EPIPE : 0);
    side->sent += is_refused ? 0 : size;
    if (lends)
        tl_loan_release(&lending->loan);
}

static void flush_side(void)
{
    struct side *side = any_side("flush");
    if (!side)
        return;
    int before = (int)tl_conn_queued(world.ctx, side->id);
    REQUIRE((uint64_t)before <= side->sent - side->drained);
    int left = NET_CALL((int)tl_conn_flush(world.ctx, side->id));
    REQUIRE(left >= 0 && left <= before);
}

static void set_paused(struct side *side, bool paused)
{
    if (!side)
        return;
    EXPECT(NET_CALL((paused ? tl_conn_pause : tl_conn_resume)(world.ctx, side->id)), 0);
    side->paused = paused;
    side->relayed = paused && (side->relayed || net.in_high_water);
}

static void pause_side(void)
{
    set_paused(any_side("pause"), true);
}

static void resume_side(void)
{
    set_paused(any_side("resume"), false);
}

static void end_side(void)
{
    struct side *side = any_side("end");
    if (!side)
        return;
    size_t how = below(6);
    note("by way %zu", how);
    if (how < 3) {
        EXPECT(NET_CALL(tl_conn_shutdown(world.ctx, side->id)), 0);
        side->shutting = true;
    } else if (how < 5) {
        EXPECT(NET_CALL(tl_conn_close(world.ctx, side->id)), 0);
        side->closing = true;
        side->detaching = false;
        /* With nothing to send through its filter, it gives the handshake up. */
        side->is_cut |= !side->started && side->sent == (number_of(side) ? 0 : tunnel.plain);
    } else {
        EXPECT(NET_CALL(tl_conn_abort(world.ctx, side->id, -EPROTO)), 0);
        side->is_cut = true;
    }
}

static void on_detached(tl_ctx *ctx, void *self, tl_conn id, tl_detached *detached, void *arg)
{
    struct side *side = enter(ctx, self, id, "on_detached");
    REQUIRE(side == arg && side->detaching);
    side->is_live = false;
    side->detached = detached;
    leave();
}

static void detach_side(void)
{
    struct side *side = any_side("detach");
    if (!side)
        return;
    int error = NET_CALL(tl_conn_detach(world.ctx, side->id, on_detached, side));
    REQUIRE(error == (side->closing     ? -EPIPE
                      : side->detaching ? -EALREADY
                                        : 0) ||
            (error == -ENOTCONN && !side->started));
    side->detaching |= !error;
}

static void adopt_side(struct side *side)
{
    if (!side->detached || world.freeing)
        return;
    tl_conn_opts opts = side_opts(one_in(2));
    void *payload = NULL;
    note("adopt side %d", number_of(side));
    EXPECT(NET_CALL(tl_conn_adopt_detached(world.ctx, &opts, side->detached, &side->id, &payload)),
           0);
    *(struct side **)payload = side;
    side->detached = NULL;
    side->received = side->consumed;
    side->is_live = true;
    side->opened = side->paused = side->relayed = side->detaching = side->saw_end = false;
}

static void adopt_any_side(void)
{
    adopt_side(ANY(tunnel.sides));
}

void act_on_tunnel(void)
{
    static const struct action actions[] = {
        {open_tunnel, 6}, {send_through, 24}, {flush_side, 4},  {pause_side, 5},
        {resume_side, 6}, {end_side, 3},      {detach_side, 3}, {adopt_any_side, 6},
    };
    take_action(actions, COUNT(actions));
}

/* Does all that the tunnel may be waiting for the program to do. */
void unblock_tunnel(void)
{
    foreach (struct side, side, tunnel.sides) {
        adopt_side(side);
        if (side->is_live && side->paused && tl_conn_get(world.ctx, side->id))
            set_paused(side, false);
    }
}

static bool is_waiting(const struct side *side)
{
    const struct side *peer = side->peer;
    if (!side->is_live)
        return side->detached;
    if (side->closing || side->detaching || !side->opened || (side->shutting && side->saw_end) ||
        tl_conn_queued(world.ctx, side->id))
        return true;
    return !side->saw_end &&
           (!side->started || side->received < peer->sent || peer->shutting || is_finished(peer));
}

bool tunnel_pending(void)
{
    return is_waiting(&tunnel.sides[0]) || is_waiting(&tunnel.sides[1]);
}

/* `ctx` is another loop's, since the program's has gone. */
void close_tunnel(tl_ctx *ctx)
{
    foreach (struct side, side, tunnel.sides) {
        REQUIRE(!side->is_live);
        EXPECT(tl_detached_free(ctx, side->detached), 0);
        check_returned(side, UINT64_MAX);
    }
    tl_filter_release(tunnel.filter);
    REQUIRE(!tunnel.framer.states && tunnel.framer.drops == (tunnel.filter != NULL));
    memset(&tunnel, 0, sizeof tunnel);
}
