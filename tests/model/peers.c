/* Raw ends: sockets that the program reads, writes, half-closes and resets by itself. */
#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "tests/model/net.h"

void open_peer(struct end *end, int fd)
{
    end->is_raw = true;
    end->state = OPEN;
    end->fd = fd;
    shrink_send_buffer(end->link, fd);
}

static void try_accepting(struct end *end)
{
    int fd = accept4(end->fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0) {
        REQUIRE(errno == EAGAIN || (errno == EINVAL && end->refuses));
        return;
    }
    note("end %d accepts", name_of(end));
    EXPECT(close(end->fd), 0);
    open_peer(end, fd);
}

static bool is_open_peer(struct end *end)
{
    if (end->is_raw && end->state == UNACCEPTED)
        try_accepting(end);
    return end->is_raw && end->state == OPEN;
}

/* Reading them would let more come. */
size_t unread_by_peer(struct end *end)
{
    return is_open_peer(end) ? socket_queue(end->fd, SIOCINQ) : 0;
}

static void check_failure(struct end *end, int error)
{
    note("end %d fails with %d", name_of(end), error);
    REQUIRE(error == ECONNRESET || error == EPIPE);
    REQUIRE(may_be_reset(end) || (error == EPIPE && may_be_gone(end->peer)));
    end->saw_error = true;
}

/* What TCP has had acknowledged has arrived. A FIN counts as one byte of the queue. */
static void check_arrivals(struct end *end)
{
    size_t on_the_way = end->link->is_tcp ? socket_queue(end->fd, SIOCOUTQ) : 0;
    if (on_the_way <= end->sent)
        record_arrival(end, end->sent - on_the_way);
}

static void send_some(struct end *end)
{
    ssize_t sent = send(end->fd, bytes_at(end->link, end->sent), any_size(end->link),
                        MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent >= 0) {
        note("end %d sends %zd", name_of(end), sent);
        record_send(end, (size_t)sent);
        check_arrivals(end);
    } else if (errno != EAGAIN) {
        check_failure(end, errno);
    }
}

void peer_sends(void)
{
    struct end *end = any_end(true);
    if (is_open_peer(end) && !end->ended && !end->saw_error)
        send_some(end);
}

/* Returns whether there may be more. */
static bool read_from_peer(struct end *end, size_t most)
{
    static char bytes[LARGEST_SEND];
    ssize_t size = recv(end->fd, bytes, most, MSG_DONTWAIT);
    if (size > 0) {
        REQUIRE(!end->saw_end && end->received + (size_t)size <= end->peer->sent);
        check_bytes(end->link, end->received, bytes, (size_t)size);
        end->received += (size_t)size;
    } else if (size == 0 && !end->saw_end && !end->saw_error) {
        note("end %d reads the end, after %zu", name_of(end), (size_t)end->received);
        check_end_of_input(end);
        end->saw_end = true;
    } else if (size < 0 && errno != EAGAIN) {
        check_failure(end, errno);
    }
    return size > 0;
}

void peer_reads(void)
{
    struct end *end = any_end(true);
    if (is_open_peer(end) && !end->link->is_slow && read_from_peer(end, any_size(end->link)))
        note("end %d has read %zu", name_of(end), (size_t)end->received);
}

void drain_peer(struct end *end)
{
    if (!is_open_peer(end))
        return;
    while (read_from_peer(end, LARGEST_SEND))
        continue;
    /* A delayed acknowledgement would hold a small send buffer up for 40 ms at a time. */
    if (end->link->is_tcp)
        set_option(end->fd, IPPROTO_TCP, TCP_QUICKACK, 1);
}

void peer_ends(void)
{
    struct end *end = any_end(true);
    if (!is_open_peer(end) || end->ended)
        return;
    note("end %d shuts down", name_of(end));
    REQUIRE(shutdown(end->fd, SHUT_WR) == 0 || may_be_reset(end));
    end->ended = true;
}

/* Whether a reset that is sent now cannot be missed. TCP ignores one that is not next in sequence.
 * Once both directions have ended, a socket is hung up for good, and only a read can find more. */
static bool would_notice_reset(const struct end *end)
{
    if (end->link->is_tcp)
        return end->arrived == end->sent && !end->ended;
    return !end->ended || !end->peer->ended;
}

void close_peer(struct end *end, bool reset)
{
    if (end->state == CLOSED)
        return;
    note("end %d closes: reset %d", name_of(end), reset);
    if (end->state == OPEN) {
        struct linger at_once = {.l_onoff = reset};
        EXPECT(setsockopt(end->fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once), 0);
        check_arrivals(end);
        reset = (reset && end->link->is_tcp) || unread_by_peer(end) > 0;
        end->has_reset = reset && would_notice_reset(end);
    }
    EXPECT(close(end->fd), 0);
    record_close(end, reset || end->state == UNACCEPTED);
}

/* One that the other end has left goes sooner, to make room. Often it has a last word. */
void peer_closes(void)
{
    struct end *end = any_end(true);
    if (!end->is_raw || (end->peer->state != CLOSED && !one_in(3)))
        return;
    if (one_in(2))
        drain_peer(end);
    if (end->state == OPEN && !end->ended && !end->saw_error && one_in(2))
        send_some(end);
    close_peer(end, one_in(2));
}

/* Whether more must reach it, if it keeps reading. */
bool peer_pending(const struct end *end)
{
    const struct end *peer = end->peer;
    if (end->state == UNACCEPTED)
        return peer->conn.opened;
    if (end->state != OPEN || end->saw_end || end->saw_error)
        return false;
    return end->received < peer->sent || peer->ended ||
           (peer->state == CLOSED && peer->conn.opened);
}
