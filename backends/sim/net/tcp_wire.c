/* What passes between two TCP sockets.
 *
 * Each has one flight under way at a time, which takes whatever was queued as it left. Its bytes
 * stay in the sender's output until it arrives, and the answer to it, whether an acknowledgement or
 * a reset, takes no time. So there are no sequence numbers, and no packet outlives its socket. */
#include "backends/sim/net/socket.h"

/* Linux's defaults. */
#define FIRST_TIMEOUT (200 * TL_MSEC)
#define LONGEST_TIMEOUT (120 * TL_SEC)
#define PATIENCE (925 * TL_SEC)
enum {
    LEAST_BUFFER = 4608,
    LARGEST_DRAWN_BUFFER = 1 << 20,
};

static bool is_local(const struct socket *socket)
{
    return socket->tcp.other_host == socket->file.host;
}

static bool is_orphan(const struct socket *socket)
{
    return !socket->file.fd_count && !list_linked(&socket->stream.in_backlog);
}

static void set_alarm(struct socket *socket, int64_t delay, alarm_fn *ring)
{
    tl_sim *sim = world_of(socket);
    tl__sim_alarm_set(sim, &socket->tcp.alarm, time_add(sim->now, delay), ring);
}

/* Counts a retry, and returns how long to wait before it. */
static int64_t back_off(struct socket *socket, int64_t first)
{
    unsigned doublings = socket->tcp.retries++;
    return MIN(first << MIN(doublings, 10), LONGEST_TIMEOUT);
}

static int64_t travel_time(struct socket *socket)
{
    tl_sim_host *to = socket->tcp.other_host;
    return to && !is_local(socket) ? tl__sim_travel_time(socket->file.host, to) : 0;
}

static int64_t time_there(const struct socket *socket)
{
    return tl__sim_arrival_time(socket->file.host, socket->tcp.other_host);
}

/* For a packet that has arrived. An answer that is held up counts as lost. */
static bool is_answered(const struct socket *socket)
{
    return tl__sim_arrival_time(socket->tcp.other_host, socket->file.host) == world_of(socket)->now;
}

/* Ending. */

static void on_flight_due(struct alarm *alarm);

/* A peer that was waiting for room finds out with its next probe. */
void tl__sim_tcp_part(struct socket *socket)
{
    struct socket *peer = socket->stream.peer;
    tl__sim_alarm_cancel(world_of(socket), &socket->tcp.alarm);
    tl__sim_alarm_cancel(world_of(socket), &socket->tcp.keepalive);
    if (!peer)
        return;
    socket->stream.peer = peer->stream.peer = NULL;
    if (peer->tcp.output.size && !is_set(&peer->tcp.alarm)) {
        peer->tcp.in_flight = peer->tcp.output.size - peer->tcp.delivered;
        set_alarm(peer, FIRST_TIMEOUT, on_flight_due);
    }
}

void tl__sim_tcp_end(struct socket *socket, int error)
{
    if (is_orphan(socket)) {
        tl__sim_socket_free(socket);
        return;
    }
    tl__sim_tcp_part(socket);
    socket->state = SOCKET_CLOSED;
    socket->shutdown = SHUT_DOWN;
    socket->error = error;
    notify(&socket->file, ANY_CONDITION);
}

static void take_reset(struct socket *socket)
{
    bool awaits_close = socket->tcp.has_peer_ended && socket->tcp.fin == FIN_NONE;
    tl__sim_tcp_end(socket, awaits_close ? -EPIPE : -ECONNRESET);
}

void tl__sim_tcp_reset_between(tl_sim_host *host, tl_sim_host *peer)
{
    tl_sim_host *const ends[] = {host, peer};
    for (size_t i = 0; i < 2; i++)
        FOR_EACH (struct socket, socket, &ends[i]->network.sockets, of_host)
            if (socket->protocol == &tl__sim_tcp && socket->state == SOCKET_CONNECTED &&
                socket->tcp.other_host == ends[!i])
                take_reset(socket);
}

/* Data. */

static size_t window_of(const struct socket *socket)
{
    size_t limit = (size_t)socket->options[RECEIVE_BUFFER], used = socket->stream.input.size;
    return limit - MIN(used, limit);
}

/* Gives the peer as much of the flight as it has room for. Returns false if it wants no more. */
static bool deliver(struct socket *socket, struct socket *peer)
{
    struct tcp *tcp = &socket->tcp;
    if (tcp->in_flight && peer->shutdown == SHUT_DOWN)
        return false;
    size_t size = MIN(tcp->in_flight, window_of(peer));
    peer->tcp.last_heard_at = world_of(socket)->now;
    if (size) {
        memcpy(bytes_extend(&peer->stream.input, size), bytes_front(&tcp->output) + tcp->delivered,
               size);
        tcp->delivered += size;
        tcp->last_sent_at = world_of(socket)->now;
        notify(&peer->file, TL_READ);
    }
    if (tcp->fin == FIN_IN_FLIGHT && size < tcp->in_flight)
        tcp->fin = FIN_QUEUED;
    if (tcp->fin == FIN_IN_FLIGHT && !peer->tcp.has_peer_ended) {
        peer->tcp.has_peer_ended = true;
        peer->shutdown |= NO_MORE_INPUT;
        notify(&peer->file, ANY_CONDITION);
        if (peer->tcp.fin == FIN_ACKNOWLEDGED)
            tl__sim_tcp_end(peer, 0);
    }
    return true;
}

/* Returns whether the connection goes on. */
static bool acknowledge(struct socket *socket)
{
    struct tcp *tcp = &socket->tcp;
    bool had_room = has_room_for_output(socket);
    bytes_drop(&tcp->output, tcp->delivered);
    tcp->delivered = tcp->retries = 0;
    tcp->last_heard_at = world_of(socket)->now;
    if (!had_room && has_room_for_output(socket))
        notify(&socket->file, TL_WRITE);
    if (tcp->fin != FIN_IN_FLIGHT)
        return true;
    tcp->fin = FIN_ACKNOWLEDGED;
    if (tcp->has_peer_ended || is_orphan(socket))
        tl__sim_tcp_end(socket, 0);
    return false;
}

static void on_timeout(struct alarm *alarm)
{
    struct socket *socket = container_of(alarm, struct socket, tcp.alarm);
    int64_t chosen = socket->options[USER_TIMEOUT] * TL_MSEC;
    if (world_of(socket)->now - socket->tcp.first_lost_at >= (chosen ? chosen : PATIENCE))
        tl__sim_tcp_end(socket, -ETIMEDOUT);
    else
        tl__sim_tcp_transmit(socket);
}

static void lose_flight(struct socket *socket)
{
    struct tcp *tcp = &socket->tcp;
    if (!tcp->retries)
        tcp->first_lost_at = world_of(socket)->now;
    if (tcp->fin == FIN_IN_FLIGHT)
        tcp->fin = FIN_QUEUED;
    set_alarm(socket, back_off(socket, FIRST_TIMEOUT), on_timeout);
}

/* Returns whether another flight may follow. A peer that has closed in good order and gone still
 * acknowledges a FIN, as it would from FIN_WAIT2 or TIME_WAIT. */
static bool arrive(struct socket *socket)
{
    struct tcp *tcp = &socket->tcp;
    struct socket *peer = socket->stream.peer;
    bool is_welcome = peer ? peer->state == SOCKET_CONNECTED && deliver(socket, peer)
                           : tcp->has_peer_ended && tcp->delivered == tcp->output.size;
    if (!is_welcome && peer && peer->state == SOCKET_CONNECTED)
        tl__sim_tcp_end(peer, -ECONNRESET);
    if (!is_answered(socket))
        lose_flight(socket);
    else if (!is_welcome)
        take_reset(socket);
    else
        return acknowledge(socket);
    return false;
}

static void on_flight_due(struct alarm *alarm)
{
    struct socket *socket = container_of(alarm, struct socket, tcp.alarm);
    int64_t time = time_there(socket);
    if (time == NEVER)
        lose_flight(socket);
    else if (time > world_of(socket)->now)
        tl__sim_alarm_set(world_of(socket), alarm, time, on_flight_due);
    else if (arrive(socket))
        tl__sim_tcp_transmit(socket);
}

static size_t maybe_split(struct socket *socket, size_t size)
{
    tl_sim_host *from = socket->file.host, *to = socket->tcp.other_host;
    struct fault split;
    if (size < 2 || is_local(socket) || likely(!tl__sim_chance(from, TL_SIM_SPLIT, to, &split)))
        return size;
    struct dice dice = dice_of(&split);
    size_t first = 1 + roll(&dice, size - 1);
    TELL(from->sim, "%zu bytes from %s to %s arrive as %zu and %zu", size, from->name, to->name,
         first, size - first);
    return first;
}

/* Returns false if there is nothing to send, or no room for it. */
static bool load_flight(struct socket *socket)
{
    struct tcp *tcp = &socket->tcp;
    size_t unsent = tcp->output.size - tcp->delivered;
    const struct socket *peer = socket->stream.peer;
    tcp->in_flight = maybe_split(socket, peer ? MIN(unsent, window_of(peer)) : unsent);
    if (tcp->fin == FIN_QUEUED && tcp->in_flight == unsent)
        tcp->fin = FIN_IN_FLIGHT;
    return tcp->in_flight || tcp->delivered || tcp->fin == FIN_IN_FLIGHT;
}

void tl__sim_tcp_transmit(struct socket *socket)
{
    if (socket->state != SOCKET_CONNECTED || is_set(&socket->tcp.alarm) || !load_flight(socket))
        return;
    if (is_local(socket))
        (void)arrive(socket);
    else
        set_alarm(socket, travel_time(socket), on_flight_due);
}

/* Resetting. A RST is sent once, behind the flight that is under way. */

static void on_reset_due(struct alarm *alarm)
{
    struct socket *socket = container_of(alarm, struct socket, tcp.alarm);
    int64_t time = time_there(socket);
    if (time != NEVER && time > world_of(socket)->now) {
        tl__sim_alarm_set(world_of(socket), alarm, time, on_reset_due);
        return;
    }
    if (time != NEVER && socket->stream.peer)
        (void)deliver(socket, socket->stream.peer);
    if (time != NEVER && socket->stream.peer)
        take_reset(socket->stream.peer);
    tl__sim_socket_free(socket);
}

void tl__sim_tcp_abort(struct socket *socket)
{
    struct tcp *tcp = &socket->tcp;
    if (!socket->stream.peer || socket->file.host->state == HOST_OFF) {
        tl__sim_socket_free(socket);
        return;
    }
    bool is_flying = tcp->alarm.ring == on_flight_due;
    int64_t delay = is_flying ? tcp->alarm.node.deadline - world_of(socket)->now : 0;
    tcp->in_flight = is_flying ? tcp->in_flight : 0;
    socket->state = SOCKET_RESETTING;
    fifo_remove(bucket_of(socket->file.host, socket->local.port), &socket->of_port);
    tl__sim_alarm_cancel(world_of(socket), &tcp->keepalive);
    if (is_local(socket))
        on_reset_due(&tcp->alarm);
    else
        set_alarm(socket, is_flying ? delay : travel_time(socket), on_reset_due);
}

/* Keepalive. */

static void on_keepalive(struct alarm *alarm)
{
    struct socket *socket = container_of(alarm, struct socket, tcp.keepalive);
    struct tcp *tcp = &socket->tcp;
    tl_sim *sim = world_of(socket);
    int64_t idle = socket->options[KEEP_IDLE] * TL_SEC, next = tcp->last_heard_at + idle;
    bool is_heard = time_there(socket) == sim->now && is_answered(socket);
    if (next > sim->now || tcp->output.size || (is_heard && socket->stream.peer)) {
        tcp->probes = 0;
        tl__sim_alarm_set(sim, alarm, next > sim->now ? next : sim->now + idle, on_keepalive);
    } else if (is_heard) {
        take_reset(socket);
    } else if (tcp->probes++ < (unsigned)socket->options[KEEP_COUNT]) {
        tl__sim_alarm_set(sim, alarm, sim->now + socket->options[KEEP_INTERVAL] * TL_SEC,
                          on_keepalive);
    } else {
        tl__sim_tcp_end(socket, -ETIMEDOUT);
    }
}

void tl__sim_tcp_keep_alive(struct socket *socket)
{
    bool probes =
        socket->options[KEEPS_ALIVE] && socket->state == SOCKET_CONNECTED && !is_local(socket);
    int64_t time = socket->tcp.last_heard_at + socket->options[KEEP_IDLE] * TL_SEC;
    tl__sim_alarm_set(world_of(socket), &socket->tcp.keepalive, probes ? time : NEVER,
                      on_keepalive);
}

/* Connecting. Both ends are established at once, after a round trip. */

static void establish(struct socket *socket)
{
    struct tcp *tcp = &socket->tcp;
    struct dice *dice = &socket->file.host->dice;
    tcp->was_established = true;
    tcp->retries = 0;
    tcp->last_sent_at = tcp->last_heard_at = world_of(socket)->now;
    if (!is_local(socket) && !tcp->chose_send_buffer)
        socket->options[SEND_BUFFER] =
            (int)roll_magnitude(dice, LEAST_BUFFER, LARGEST_DRAWN_BUFFER);
    if (!is_local(socket) && !tcp->chose_receive_buffer)
        socket->options[RECEIVE_BUFFER] =
            (int)roll_magnitude(dice, LEAST_BUFFER, LARGEST_DRAWN_BUFFER);
    tl__sim_tcp_keep_alive(socket);
    notify(&socket->file, ANY_CONDITION);
}

static void join(struct socket *listener, struct socket *client)
{
    struct socket *accepted = tl__sim_stream_join(listener, client);
    accepted->local = client->remote;
    accepted->remote = client->local;
    accepted->tcp.other_host = client->file.host;
    accepted->tcp.chose_send_buffer = listener->tcp.chose_send_buffer;
    accepted->tcp.chose_receive_buffer = listener->tcp.chose_receive_buffer;
    fifo_append(bucket_of(accepted->file.host, accepted->local.port), &accepted->of_port);
    establish(accepted);
    establish(client);
}

static void on_syn_timeout(struct alarm *alarm)
{
    struct socket *socket = container_of(alarm, struct socket, tcp.alarm);
    if (socket->tcp.retries > (unsigned)socket->options[SYN_RETRIES])
        tl__sim_tcp_end(socket, -ETIMEDOUT);
    else
        tl__sim_tcp_send_syn(socket);
}

static void on_syn_due(struct alarm *alarm)
{
    struct socket *socket = container_of(alarm, struct socket, tcp.alarm);
    int64_t time = time_there(socket);
    if (time != NEVER && time > world_of(socket)->now) {
        tl__sim_alarm_set(world_of(socket), alarm, time, on_syn_due);
        return;
    }
    bool is_heard = time != NEVER && is_answered(socket);
    struct socket *listener = is_heard ? tl__sim_addressee(socket->tcp.other_host, &tl__sim_tcp,
                                                           &socket->remote, &socket->local)
                                       : NULL;
    if (!is_heard || (listener && is_backlog_full(listener)))
        set_alarm(socket, back_off(socket, TL_SEC), on_syn_timeout);
    else if (listener)
        join(listener, socket);
    else
        tl__sim_tcp_end(socket, -ECONNREFUSED);
}

void tl__sim_tcp_send_syn(struct socket *socket)
{
    int64_t there = travel_time(socket), back = travel_time(socket);
    if (is_local(socket))
        on_syn_due(&socket->tcp.alarm);
    else
        set_alarm(socket, time_add(there, back), on_syn_due);
}
