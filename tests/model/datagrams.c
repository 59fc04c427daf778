/* The datagrams between an endpoint and its partner. */
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "tests/model/udp.h"

/* The kernel charges a receive buffer for more than a datagram's bytes, and gives the room back
 * late. This much is safe in a buffer of the default size, beside the reports of strays. */
#define BUFFER_BUDGET ((size_t)120 * 1024)
#define MOST_STRAYS 8

/* max_output counts "about 100" bytes for each datagram. */
#define LEAST_OVERHEAD 64
#define MOST_OVERHEAD 128

bool is_same_address(const tl_address *a, const tl_address *b)
{
    return a->size == b->size && a->as.ipv4.sin_port == b->as.ipv4.sin_port &&
           a->as.ipv4.sin_addr.s_addr == b->as.ipv4.sin_addr.s_addr;
}

static const char *bytes_of(const struct flow *flow, uint64_t number)
{
    return sequence_at(flow->salt + number * 1009);
}

static void record_datagram(struct flow *flow, size_t size)
{
    flow->sizes[flow->sent++ % MOST_ON_THE_WAY] = size;
}

static size_t bytes_of_latest(const struct flow *flow, size_t count)
{
    size_t bytes = 0;
    for (uint64_t number = flow->sent - count; number < flow->sent; number++)
        bytes += flow->sizes[number % MOST_ON_THE_WAY];
    return bytes;
}

static bool has_room(const struct flow *flow, size_t size)
{
    size_t count = flow->sent - flow->received;
    return !count ||
           2 * (bytes_of_latest(flow, count) + size) + 1280 * (count + 1) <= BUFFER_BUDGET;
}

void check_datagram(struct flow *flow, const char *data, size_t size, size_t whole_size)
{
    REQUIRE(flow->received < flow->sent);
    EXPECT(whole_size, (int64_t)flow->sizes[flow->received % MOST_ON_THE_WAY]);
    REQUIRE(memcmp(data, bytes_of(flow, flow->received++), size) == 0);
}

/* Datagrams of one size that follow each other are what the layer joins for GSO. */
static size_t any_datagram_size(const struct flow *flow)
{
    static const size_t limits[] = {2, 100, 100, 1500, 1500, 9000};
    if (flow->sent && !one_in(3))
        return bytes_of_latest(flow, 1);
    return one_in(40) ? TL_UDP_IPV4_LIMIT - below(2) : below(*ANY(limits));
}

static bool may_send_with(const struct endpoint *endpoint, size_t queued, size_t size, int result)
{
    if (endpoint->state != SERVING)
        return result == -ENOENT || (result == -EPIPE && endpoint->state == CLOSING);
    size_t cap = endpoint->max_output, bytes = bytes_of_latest(&endpoint->queue, queued) + size;
    if (size > TL_UDP_IPV4_LIMIT)
        return result == -EMSGSIZE;
    if (result == -EMSGSIZE)
        return size + MOST_OVERHEAD > cap;
    if (result == -ENOBUFS)
        return queued && size + LEAST_OVERHEAD <= cap && bytes + (queued + 1) * MOST_OVERHEAD > cap;
    return result == 0 && bytes + (queued + 1) * LEAST_OVERHEAD <= cap;
}

static int call_send(const struct endpoint *endpoint, size_t size, bool is_stray,
                     const tl_datagram *in_reply_to)
{
    const char *data = bytes_of(&endpoint->outbound, endpoint->outbound.sent);
    if (in_reply_to)
        return tl_udp_reply(world.ctx, endpoint->id, data, size, in_reply_to);
    if (endpoint->peer != UNCONNECTED)
        return tl_udp_send(world.ctx, endpoint->id, data, size);
    const tl_address *to = is_stray ? &endpoint->nobody : &endpoint->partner_address;
    return tl_udp_send_to(world.ctx, endpoint->id, data, size, to,
                          one_in(4) ? &endpoint->address : NULL);
}

static void record_accepted(struct endpoint *endpoint, size_t size, bool is_stray)
{
    record_datagram(&endpoint->queue, size);
    if (!is_stray)
        record_datagram(&endpoint->outbound, size);
    endpoint->strays += is_stray;
    endpoint->error_owed |= is_stray;
}

/* `in_reply_to` may be NULL. */
void send_datagram(struct endpoint *endpoint, const tl_datagram *in_reply_to)
{
    bool is_stray = endpoint->peer == TO_NOBODY ||
                    (endpoint->peer == UNCONNECTED && !in_reply_to && one_in(12));
    size_t size = one_in(100) ? TL_UDP_IPV4_LIMIT + 1 : any_datagram_size(&endpoint->queue);
    if (is_stray ? endpoint->strays == MOST_STRAYS : !has_room(&endpoint->outbound, size))
        return;
    size_t queued = tl_udp_queued_count(world.ctx, endpoint->id);
    REQUIRE(queued <= endpoint->queue.sent && queued < MOST_ON_THE_WAY);
    int result = NET_CALL(call_send(endpoint, size, is_stray, in_reply_to));
    note("endpoint %d sends %zu, behind %zu: stray %d: %d", endpoint_number(endpoint), size, queued,
         is_stray, result);
    REQUIRE(may_send_with(endpoint, queued, size, result));
    EXPECT(tl_udp_queued_count(world.ctx, endpoint->id), (int64_t)queued + !result);
    endpoint->was_full |= result == -ENOBUFS;
    if (!result)
        record_accepted(endpoint, size, is_stray);
}

void partner_sends(struct endpoint *endpoint)
{
    struct flow *flow = &endpoint->inbound;
    size_t size = any_datagram_size(flow);
    if (endpoint->state != SERVING || endpoint->peer == TO_NOBODY || !has_room(flow, size))
        return;
    note("the partner of endpoint %d sends %zu", endpoint_number(endpoint), size);
    EXPECT(sendto(endpoint->partner, bytes_of(flow, flow->sent), size, 0, &endpoint->address.as.any,
                  endpoint->address.size),
           (int64_t)size);
    record_datagram(flow, size);
}

void drain_partner(struct endpoint *endpoint)
{
    static char bytes[TL_UDP_IPV4_LIMIT + 1];
    while (endpoint->state != NO_ENDPOINT) {
        tl_address from = {.size = sizeof from.as};
        ssize_t size = recvfrom(endpoint->partner, bytes, sizeof bytes, MSG_DONTWAIT, &from.as.any,
                                &from.size);
        if (size < 0) {
            EXPECT(errno, EAGAIN);
            return;
        }
        REQUIRE(is_same_address(&from, &endpoint->address));
        check_datagram(&endpoint->outbound, bytes, (size_t)size, (size_t)size);
    }
}

/* All that the endpoint accepted must reach the partner with no more help from the loop. */
void await_datagrams(struct endpoint *endpoint)
{
    struct pollfd entry = {endpoint->partner, POLLIN, 0};
    while (drain_partner(endpoint), endpoint->outbound.received < endpoint->outbound.sent)
        EXPECT(TEMP_FAILURE_RETRY(poll(&entry, 1, (int)(PATIENCE / TL_MSEC))), 1);
}
