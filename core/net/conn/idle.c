/* The idle timeout. A set's connections are in order of their last traffic, so one timer serves
 * them all, and those that are overdue come first. */
#include "core/net/conn/filter.h"

/* The turn's time will not do here: a slow callback leaves it far behind. */
void tl__idle_restart(tl__conn *conn)
{
    tl__conn_set *set = conn->set;
    conn->idle_at = time_add(tl_clock(set->net->ctx), set->opts.idle_ns);
    conn->seemed_idle = false;
    list_leave(&conn->member);
    list_append(&set->conns, &conn->member);
}

/* Output that a filter holds back has stalled, though the peer has taken all that it was offered.
 */
tl__flow tl__conn_output_flow(const tl__conn *conn, int64_t span_ns)
{
    tl__flow flow = tl__socket_output_flow(conn_ctx(conn), conn->fd, trailer_size(conn), span_ns);
    return flow != TL__FLOW_MOVING && is_output_held(conn) ? TL__FLOW_STALLED : flow;
}

bool tl__input_is_waiting(tl__conn *conn)
{
    if (conn->unconsumed && (conn->pause || conn->owed & OWES_DATA))
        return true;
    if (conn->filtering && conn->filtering->has_backlog)
        return true;
    ssize_t peeked = has_peer_ended(conn) ? -EAGAIN : tl__trouble_peek(conn);
    /* An end or an error that we are about to read has its own consequences. */
    return peeked > 0 || (peeked != -EAGAIN && !conn->pause);
}

void tl__input_recall(tl__conn *conn)
{
    conn->is_recalling_input = conn->monitor == MONITOR_STREAM;
    if (conn->is_recalling_input)
        (void)tl_op_cancel(conn_ctx(conn), &conn->op);
}

/* Looks for traffic that no callback has told of. */
static bool is_idle(tl__conn *conn)
{
    tl__flow flow = tl__conn_output_flow(conn, conn->set->opts.idle_ns);
    /* A slow reader can take longer than the timeout over one write, and a peer that has taken all
     * that it was offered is waiting for us. */
    if (flow == TL__FLOW_MOVING || (flow == TL__FLOW_DONE && conn->queued))
        return false;
    /* A pause for a peer that does not read would never end. */
    bool stalled = flow == TL__FLOW_STALLED || conn->queued;
    return is_closing(conn) || (conn->pause && stalled) || !tl__input_is_waiting(conn);
}

/* Closes only what seemed idle at the tick before too. In the turn between the two, a loop that was
 * held up runs its other timers, starts its writes, and hears of what the kernel had received for
 * it. */
static void close_idle(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    tl__conn_set *set = arg;
    struct link *head = &set->conns;
    int64_t now = tl_now(ctx);
    for (struct link *at = head->next, *next; at != head; at = next) {
        tl__conn *conn = container_of(at, tl__conn, member);
        if (conn->idle_at > now)
            break;
        next = at->next;
        bool idle = is_established(conn) && is_idle(conn);
        if (idle && !conn->seemed_idle)
            tl__input_recall(conn);
        if (idle && (!conn->seemed_idle || conn->is_recalling_input)) {
            conn->seemed_idle = true;
            continue;
        }
        if (idle)
            tl__conn_fail(conn, -ETIMEDOUT);
        tl__idle_restart(conn);
    }
    if (list_empty(head))
        set->idle_timer = (tl_timer){0};
    else
        (void)tl_timer_rearm_at(ctx, tick->timer,
                                container_of(head->next, tl__conn, member)->idle_at);
}

int tl__idle_watch(tl__conn_set *set)
{
    if (!set->opts.idle_ns || set->idle_timer.bits)
        return 0;
    tl_timer_opts timer = tl_timer_make(close_idle, set);
    return tl_timer_after(set->net->ctx, &timer, set->opts.idle_ns, &set->idle_timer);
}
