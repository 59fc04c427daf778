#include "core/net/conn/set.h"

#include <thinloop/sub.h>

#include "core/net/conn/conn.h"

#define DEFAULT_LINGER (30 * TL_SEC)

enum {
    DEFAULT_MAX_INPUT = 1 << 20,
    DEFAULT_MAX_OUTPUT = 64 << 20,
    DEFAULT_HIGH_WATER = 256 << 10,
    /* A caller who varies `arg` makes a group for each connection, so the search is bounded. */
    GROUPS_SEARCHED = 8,
};

int tl__group_read_opts(const tl_conn_opts *opts, tl_conn_opts *out)
{
    int error = tl_opts_read(out, sizeof *out, opts);
    if (error)
        return error;
    if (out->flags & ~(uint64_t)TL_CONN_NODELAY || out->idle_ns < TL_FOREVER ||
        out->keepalive_ns < TL_FOREVER || out->linger_ns < TL_FOREVER ||
        out->size > TL_PAYLOAD_LIMIT - sizeof(tl__conn))
        return -EINVAL;
    out->idle_ns = out->idle_ns == TL_FOREVER ? 0 : out->idle_ns;
    out->keepalive_ns = out->keepalive_ns == TL_FOREVER ? 0 : out->keepalive_ns;
    out->linger_ns = out->linger_ns ? out->linger_ns : DEFAULT_LINGER;
    out->max_input = out->max_input ? out->max_input : DEFAULT_MAX_INPUT;
    out->max_output = out->max_output ? out->max_output : DEFAULT_MAX_OUTPUT;
    out->high_water = out->high_water ? out->high_water : DEFAULT_HIGH_WATER;
    return 0;
}

int tl__group_init(tl_ctx *ctx, const tl_conn_opts *opts, tl__group_fn *on_released,
                   tl__group *group)
{
    *group = (tl__group){.opts = *opts, .refs = 1, .on_released = on_released};
    tl__ring_init(&group->conns);
    tl__ring_init(&group->place);
    return tl__hub_get(ctx, &group->hub);
}

void tl__group_release(tl__group *group)
{
    if (--group->refs)
        return;
    tl__hub *hub = group->hub;
    (void)tl_timer_cancel(hub->ctx, group->idle_timer);
    tl__ring_leave(&group->place);
    group->on_released(group);
    tl__hub_release(hub);
}

static tl__group *find_group(tl__hub *hub, const tl_conn_opts *opts)
{
    tl__ring *at = hub->groups.prev;
    for (int i = 0; i < GROUPS_SEARCHED && at != &hub->groups; i++, at = at->prev) {
        tl__group *group = TL__HOLDER(at, tl__group, place);
        if (memcmp(&group->opts, opts, sizeof *opts) == 0)
            return group;
    }
    return NULL;
}

static void free_group(tl__group *group)
{
    tl_dealloc(group->hub->ctx, group);
}

static int share_group(tl__hub *hub, const tl_conn_opts *opts, tl__group **out)
{
    if ((*out = find_group(hub, opts))) {
        (*out)->refs++;
        return 0;
    }
    if (!(*out = tl_alloc(hub->ctx, sizeof **out)))
        return -ENOMEM;
    /* It cannot fail, since the hub exists. */
    (void)tl__group_init(hub->ctx, opts, free_group, *out);
    tl__ring_join(&hub->groups, &(*out)->place);
    return 0;
}

int tl__group_get(tl_ctx *ctx, const tl_conn_opts *opts, tl__group **out)
{
    tl_conn_opts full;
    tl__hub *hub = NULL;
    int error = tl__group_read_opts(opts, &full);
    if (error || (error = tl__hub_get(ctx, &hub)))
        return error;
    error = share_group(hub, &full, out);
    tl__hub_release(hub);
    return error;
}

void tl__group_join(tl__group *group, tl__conn *conn)
{
    conn->group = group;
    group->refs++;
    tl__ring_join(&group->conns, &conn->member);
    tl__spares_add_conn(&group->hub->spares);
    tl__conn_touch(conn);
}

void tl__group_leave(tl__conn *conn)
{
    tl__group *group = conn->group;
    tl__ring_leave(&conn->member);
    tl__spares_remove_conn(&group->hub->spares);
    if (group->on_closed)
        group->on_closed(group);
    tl__group_release(group);
}
