/* A filter that changes no byte, so that every rule for a plain connection must hold with it too.
 * It takes and gives its bytes in pieces of any size. tunnels.c has one that does more. */
#include <errno.h>
#include <string.h>

#include "tests/model/net.h"

static tl_filter *transparent;
static int states;
static bool was_dropped;

static int open_state(void *state, void *arg, const char *name)
{
    (void)arg, (void)name;
    REQUIRE(!*(bool *)state);
    *(bool *)state = true;
    states++;
    return 0;
}

static int64_t copy_in(void *state, tl_wire *wire, void *data, size_t room)
{
    REQUIRE(*(bool *)state && room > 0);
    size_t size = wire->input.size < room ? wire->input.size : room;
    if (!size)
        return wire->has_ended ? 0 : -EAGAIN;
    size = one_in(4) ? 1 + below(size) : size;
    memcpy(data, wire->input.data, size);
    tl_buffer_consume(&wire->input, size);
    return (int64_t)size;
}

static int copy_out(void *state, tl_wire *wire, const struct iovec *vectors, size_t count)
{
    REQUIRE(*(bool *)state && count > 0 && !wire->input.size);
    for (const struct iovec *vector = vectors; vector < vectors + count; vector++) {
        size_t first = below(vector->iov_len);
        EXPECT(tl_wire_send(wire, vector->iov_base, first), 0);
        EXPECT(tl_wire_send(wire, (char *)vector->iov_base + first, vector->iov_len - first), 0);
    }
    return 0;
}

static void close_state(void *state)
{
    REQUIRE(*(bool *)state);
    states--;
}

static void on_drop(void *arg)
{
    (void)arg;
    REQUIRE(!was_dropped && !states && !transparent);
    was_dropped = true;
}

tl_filter *any_filter(void)
{
    if (!world.uses_filters || one_in(3))
        return NULL;
    tl_filter_opts opts = tl_filter_make(copy_in, copy_out);
    opts.open = open_state;
    opts.close = close_state;
    opts.on_drop = on_drop;
    opts.size = sizeof(bool);
    if (!transparent)
        EXPECT(tl_filter_new(&opts, &transparent), 0);
    return transparent;
}

bool has_filter(const struct end *end)
{
    return tl_conn_filter_state(world.ctx, end->conn.id, copy_in);
}

void close_filter(void)
{
    tl_filter *last = transparent;
    transparent = NULL;
    was_dropped = false;
    tl_filter_release(last);
    REQUIRE(was_dropped || !last);
}
