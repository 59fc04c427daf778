#include "core/net/conn/set.h"

#include <thinloop/filter.h>
#include <thinloop/sub.h>

#include "core/net/conn/conn.h"
#include "core/net/conn/queue.h"

#define DEFAULT_LINGER (30 * TL_SEC)
#define DEFAULT_HANDSHAKE (10 * TL_SEC)

enum {
    DEFAULT_MAX_INPUT = 1 << 20,
    DEFAULT_MAX_OUTPUT = 64 << 20,
    DEFAULT_HIGH_WATER = 256 << 10,
    /* A caller who varies `arg` makes a set for each connection, so the search is bounded. */
    SETS_SEARCHED = 8,
};

int tl__conn_set_read_opts(const tl_conn_opts *opts, tl_conn_opts *out)
{
    int error = tl_opts_read(out, sizeof *out, opts);
    if (error)
        return error;
    if (out->flags & ~(uint64_t)(TL_CONN_NODELAY | TL_CONN_FLUSH) || out->idle_ns < TL_FOREVER ||
        out->keepalive_ns < TL_FOREVER || out->linger_ns < TL_FOREVER ||
        out->receive_ns < TL_FOREVER || out->handshake_ns < TL_FOREVER ||
        out->size > TL_PAYLOAD_LIMIT - sizeof(tl__conn))
        return -EINVAL;
    out->idle_ns = out->idle_ns == TL_FOREVER ? 0 : out->idle_ns;
    out->receive_ns = out->receive_ns == TL_FOREVER ? 0 : out->receive_ns;
    out->keepalive_ns = out->keepalive_ns == TL_FOREVER ? 0 : out->keepalive_ns;
    out->linger_ns = out->linger_ns ? out->linger_ns : DEFAULT_LINGER;
    out->handshake_ns = out->handshake_ns ? out->handshake_ns : DEFAULT_HANDSHAKE;
    /* Nagle's algorithm would hold the user's first bytes back behind the end of a handshake. */
    out->flags |= out->filter ? TL_CONN_NODELAY : 0;
    out->max_input = out->max_input ? out->max_input : DEFAULT_MAX_INPUT;
    out->max_output = out->max_output ? out->max_output : DEFAULT_MAX_OUTPUT;
    out->high_water = out->high_water ? out->high_water : DEFAULT_HIGH_WATER;
    return 0;
}

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

int tl__conn_set_init(tl_ctx *ctx, const tl_conn_opts *opts, tl__conn_set_fn *on_released,
                      tl__conn_set *set)
{
    *set = (tl__conn_set){.opts = *opts, .refs = 1, .on_released = on_released};
    set->is_plain =
        opts->on_data && !opts->idle_ns && !opts->receive_ns && !(opts->flags & TL_CONN_FLUSH);
    set->short_reply_limit =
        least(SHORT_SEGMENT_SIZE, least(opts->high_water - 1, opts->max_output));
    list_init(&set->conns);
    int error = tl__net_loop_get(ctx, &set->net);
    if (!error)
        tl_filter_retain(opts->filter);
    return error;
}

void tl__conn_set_release(tl__conn_set *set)
{
    if (--set->refs)
        return;
    tl__net_loop *net = set->net;
    (void)tl_timer_cancel(net->ctx, set->idle_timer);
    list_leave(&set->place);
    tl_filter_release(set->opts.filter);
    set->on_released(set);
    tl__net_loop_release(net);
}

static tl__conn_set *find_set(tl__net_loop *net, const tl_conn_opts *opts)
{
    struct link *at = net->sets.prev;
    for (int i = 0; i < SETS_SEARCHED && at != &net->sets; i++, at = at->prev) {
        tl__conn_set *set = container_of(at, tl__conn_set, place);
        if (memcmp(&set->opts, opts, sizeof *opts) == 0)
            return set;
    }
    return NULL;
}

static void free_set(tl__conn_set *set)
{
    tl_dealloc(set->net->ctx, set);
}

static int share_set(tl__net_loop *net, const tl_conn_opts *opts, tl__conn_set **out)
{
    if ((*out = find_set(net, opts))) {
        (*out)->refs++;
        return 0;
    }
    if (!(*out = tl_alloc(net->ctx, sizeof **out)))
        return -ENOMEM;
    /* It cannot fail, since the net loop exists. */
    (void)tl__conn_set_init(net->ctx, opts, free_set, *out);
    list_append(&net->sets, &(*out)->place);
    return 0;
}

int tl__conn_set_get(tl_ctx *ctx, const tl_conn_opts *opts, tl__conn_set **out)
{
    tl_conn_opts full;
    tl__net_loop *net = NULL;
    int error = tl__conn_set_read_opts(opts, &full);
    if (error || (error = tl__net_loop_get(ctx, &net)))
        return error;
    error = share_set(net, &full, out);
    tl__net_loop_release(net);
    return error;
}

void tl__conn_set_join(tl__conn_set *set, tl__conn *conn)
{
    conn->set = set;
    set->refs++;
    list_append(&set->conns, &conn->member);
    tl__spares_add_conn(&set->net->spares);
    note_traffic(conn);
}

void tl__conn_set_leave(tl__conn *conn)
{
    tl__conn_set *set = conn->set;
    list_leave(&conn->member);
    tl__spares_remove_conn(&set->net->spares);
    tl__conn_set_release(set);
}
