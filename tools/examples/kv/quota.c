#include "tools/examples/kv/quota.h"

#include <err.h>
#include <errno.h>
#include <sys/param.h>

static size_t unread_by(const quota *one)
{
    return one->held + one->queued;
}

static bool is_at_cap(const quota_set *all, const quota *one)
{
    return unread_by(one) >= all->limit / 4;
}

static void set_memory(quota_set *all, quota *one, size_t memory)
{
    all->memory += memory - one->memory;
    one->memory = memory;
}

static void set_behind(quota_set *all, quota *one, bool is_behind)
{
    if (is_behind && !one->is_behind)
        LIST_INSERT_HEAD(&all->behind, one, behind);
    else if (!is_behind && one->is_behind)
        LIST_REMOVE(one, behind);
    one->is_behind = is_behind;
}

/* Nothing tells us when a client reads only some of its output, or which bytes of that were
 * messages. But no more of them are left than the queue has, and none costs more than its size. The
 * flush spares a client the blame for what this turn has added, unless a write is in flight. */
static void measure(tl_ctx *ctx, quota_set *all, quota *one)
{
    int64_t queued = tl_conn_flush(ctx, one->conn);
    if (queued >= 0 && (size_t)queued < one->queued)
        one->queued = (size_t)queued;
    set_memory(all, one, MIN(one->memory, unread_by(one)));
    set_behind(all, one, unread_by(one) > 0);
}

void quota_drop(tl_ctx *ctx, quota_set *all, quota *one, const char *why)
{
    if (tl_conn_abort(ctx, one->conn, -ENOBUFS) == 0)
        warnx("dropped a subscriber with %zu KiB of unread messages: %s", unread_by(one) >> 10,
              why);
    all->closing += !one->dropped;
    one->dropped = true;
}

/* There is no telling how much a drop will free, since messages are shared. So this drops those
 * that are about as far behind as the worst, and once they have closed it is seen whether that was
 * enough. It aims below the limit, so that it is not needed again for every message. */
static void drop_furthest_behind(tl_ctx *ctx, quota_set *all)
{
    size_t most = 0;
    for (quota *one = LIST_FIRST(&all->behind), *next; one; one = next) {
        next = LIST_NEXT(one, behind);
        measure(ctx, all, one);
        most = MAX(most, unread_by(one));
    }
    if (all->memory <= all->limit - all->limit / 4)
        return;
    for (quota *one = LIST_FIRST(&all->behind); one; one = LIST_NEXT(one, behind))
        if (unread_by(one) > most / 2)
            quota_drop(ctx, all, one, "all messages must fit in --client-memory");
}

bool quotas_make_room(tl_ctx *ctx, quota_set *all)
{
    if (all->memory > all->limit && all->closing == 0)
        drop_furthest_behind(ctx, all);
    return all->memory <= 2 * all->limit;
}

bool quota_hold(tl_ctx *ctx, quota_set *all, quota *one, size_t size, size_t memory)
{
    if (!one->dropped && is_at_cap(all, one)) {
        measure(ctx, all, one);
        if (is_at_cap(all, one))
            quota_drop(ctx, all, one, "each may have a quarter of --client-memory");
    }
    if (one->dropped)
        return false;
    one->held += size;
    set_memory(all, one, one->memory + memory);
    set_behind(all, one, true);
    return true;
}

void quota_release(quota *one, size_t size)
{
    one->held -= size;
    one->queued += size;
}

void quota_given(tl_ctx *ctx, quota *one, size_t size)
{
    one->since_reply += size;
    if (one->on_message)
        tl_defer(ctx, one->conn.sub, one->on_message);
    one->on_message = NULL;
}

void quota_drained(tl_ctx *ctx, quota_set *all, quota *one)
{
    if (one->is_behind)
        measure(ctx, all, one);
}

void quota_leave(quota_set *all, quota *one)
{
    all->closing -= one->dropped;
    set_behind(all, one, false);
    set_memory(all, one, 0);
}
