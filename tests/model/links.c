/* A link's bytes, and what one end may conclude from what the other has done. */
#include <string.h>

#include "tests/model/net.h"

/* A prime, so that no buffer's size is a multiple of it. */
#define PERIOD 262139

static bool is_finished(const struct end *end)
{
    return end->state == CLOSED && !end->conn.messages;
}

/* NULL if there is no room for one. Its ends start out closed. */
struct link *new_link(bool is_tcp)
{
    struct link *link = ANY(net.links);
    struct end *ends = link->ends;
    /* A callback that is under way may still be using its end. */
    if (link->is_reserved || !is_finished(&ends[0]) || !is_finished(&ends[1]) ||
        (net.current && net.current->link == link))
        return NULL;
    foreach (struct end, end, link->ends) {
        release_sender(end);
        release_producer(end);
    }
    *link = (struct link){
        .ends = {{.link = link, .peer = &ends[1]}, {.link = link, .peer = &ends[0]}},
        .serial = ++world.serial,
        .made_at = tl_now(world.ctx),
        .salt = below(PERIOD),
        .is_tcp = is_tcp,
        .is_slow = one_in(3),
        .has_small_buffers = one_in(2),
    };
    world.tcp_links += is_tcp;
    note("ends %d and %d: TCP %d, small buffers %d", name_of(&ends[0]), name_of(&ends[1]), is_tcp,
         link->has_small_buffers);
    return link;
}

/* Mostly one of the kind asked for that has not closed. A callback favours its own link. */
struct end *any_end(bool raw)
{
    if (net.current && one_in(2))
        return raw ? net.current->peer : net.current;
    struct end *end = NULL;
    for (int tries = 0; !end || (tries < 4 && (end->state == CLOSED || end->is_raw != raw));
         tries++)
        end = net.links[below(COUNT(net.links))].ends + below(2);
    return end;
}

/* Ends 30 and 31 are those of link 3. */
int name_of(const struct end *end)
{
    return (int)(10 * (end->link - net.links) + (end - end->link->ends));
}

/* Whether it is a connection that has yet to have its on_close. */
bool is_conn(const struct end *end)
{
    return !end->is_raw && end->state >= OPEN;
}

/* Good for LARGEST_SEND bytes. */
const char *sequence_at(uint64_t position)
{
    static char sequence[PERIOD + LARGEST_SEND];
    static uint64_t random;
    if (!random) {
        for (size_t i = 0; i < sizeof sequence; i++) {
            random = random * 6364136223846793005u + 1442695040888963407u;
            sequence[i] = (char)(i < PERIOD ? (char)(random >> 56) : sequence[i - PERIOD]);
        }
    }
    return sequence + position % PERIOD;
}

const char *bytes_at(const struct link *link, uint64_t position)
{
    return sequence_at(link->salt + position);
}

void check_bytes(const struct link *link, uint64_t position, const char *bytes, size_t size)
{
    for (size_t done = 0; done < size; done += LARGEST_SEND) {
        size_t part = size - done < LARGEST_SEND ? size - done : LARGEST_SEND;
        REQUIRE(memcmp(bytes + done, bytes_at(link, position + done), part) == 0);
    }
}

/* Now and then it is a power of two or next to one, as the sizes of buffers and caps are. */
size_t any_size(const struct link *link)
{
    static const size_t limits[] = {4, 20, 20, 300, 3000, 3000, 20000, 150000};
    size_t most = link->has_small_buffers ? 20000 : LARGEST_SEND;
    size_t size = one_in(link->is_slow ? 2 : 8) ? ((size_t)2 << below(17)) - 1 + below(3)
                  : one_in(40)                  ? 1 + below(LARGEST_SEND)
                                                : 1 + below(*ANY(limits));
    return size < most ? size : most;
}

/* A connection's socket is open during its on_close, and a ring may hold it until that turn ends.
 * Only a flush can write so soon. */
bool may_still_acknowledge(const struct end *end)
{
    return !end->is_raw && end->conn.closed == world.turn;
}

void record_send(struct end *end, size_t size)
{
    bool may_arrive = end->conn.opts.flags & TL_CONN_FLUSH && may_still_acknowledge(end->peer);
    end->sent += size;
    end->sent_in_vain |= size && end->peer->state == CLOSED && !may_arrive;
}

void record_arrival(struct end *end, uint64_t arrived)
{
    struct end *peer = end->peer;
    if (arrived > end->arrived)
        end->arrived = arrived;
    if (end->arrived > peer->received && !peer->conn.unread_since)
        peer->conn.unread_since = world.turn + 1;
}

void record_close(struct end *end, bool cut)
{
    end->vanished = end->state == UNACCEPTED && end->link->is_tcp;
    end->state = CLOSED;
    end->cut = cut;
    end->peer->conn.paused_when_broken |= end->peer->conn.paused;
}

/* Whether its socket may have been closed. A server closes what it does not serve. */
bool may_be_gone(const struct end *end)
{
    const struct server *server = server_of(end);
    if (end->state == UNACCEPTED && server)
        return server->stopping || server->gave_listener || world.freeing;
    return end->state == CLOSED;
}

/* Whether its peer may come to the end of input. */
bool may_have_ended(const struct end *end)
{
    return end->ended || may_be_gone(end) || may_close_itself(end);
}

/* A socket that is closed answers any byte that it has not read with a reset. */
bool may_be_reset(const struct end *end)
{
    const struct end *peer = end->peer;
    return may_be_gone(peer) &&
           (peer->cut || peer->state == UNACCEPTED || peer->received < end->sent);
}

/* Whether a write may have failed. From then on the layer accepts and drops what it is sent. */
bool may_be_broken(const struct end *end)
{
    return may_be_reset(end) || end->sent_short_file;
}

/* TCP never passes a cut stream off as a whole one. A Unix socket has no way to tell them apart. */
void check_end_of_input(const struct end *end)
{
    const struct end *peer = end->peer;
    REQUIRE(may_have_ended(peer));
    REQUIRE(!(peer->turned_away && end->link->is_tcp && end->is_raw));
    if (end->link->is_tcp || peer->is_raw || !peer->cut)
        EXPECT(end->received, (int64_t)peer->sent);
}
