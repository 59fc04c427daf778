#include "tools/examples/kv/budget.h"

#include <assert.h>
#include <err.h>
#include <errno.h>
#include <sys/param.h>

/* So little input is never held back, and a short request is served however it is cut. */
#define SMALL_INPUT 4096

/* The reader makes progress if it sends this much in this time. */
#define PROGRESS 65536
#define PATIENCE_NS (100 * TL_MSEC)

/* Replies that pass the limit get half a second to be read. Nobody is served meanwhile, so once
 * that has been in vain it is not tried again for a while. */
#define GRACE_CHECKS 50
#define GRACE_CHECK_NS (10 * TL_MSEC)
#define NO_GRACE_NS (5 * TL_SEC)

static bool has_room(const budget *all)
{
    return all->log->gathering.size < BUDGET_BATCH_LIMIT && all->bytes[REPLIES] <= all->limit &&
           pace_has_room(&all->messages);
}

/* Unfinished requests that filled the limit could never finish. So once they have a quarter of it,
 * clients read one at a time. */
bool budget_is_crowded(const budget *all)
{
    return all->bytes[REQUESTS] > all->limit / 4;
}

/* Behind a full batch, the room in the next is for those who have waited. */
bool budget_may_run(const budget *all, const share *one)
{
    return has_room(all) && (all->log->writing.size < BUDGET_BATCH_LIMIT || one->has_turn);
}

bool budget_may_read(const budget *all, const share *one)
{
    return one->bytes[REQUESTS] < SMALL_INPUT || !budget_is_crowded(all) || one == all->reader;
}

/* The lines. */

static void admit_soon(tl_ctx *ctx, budget *all)
{
    if (!TAILQ_EMPTY(&all->runners) || !TAILQ_EMPTY(&all->readers))
        tl_defer(ctx, (tl_sub){0}, &all->admit); /* -EBUSY if it is queued already, which will do */
}

static void forget_reader(tl_ctx *ctx, budget *all)
{
    all->reader = NULL;
    tl_timer_cancel(ctx, all->patience);
    admit_soon(ctx, all);
}

/* One that was getting on will wait at the front of the line, since its request is the nearest to
 * giving its memory back. */
static void on_reader_stalled(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    (void)tick;
    budget *all = arg;
    all->reader->has_turn = all->progressed;
    forget_reader(ctx, all);
}

static void leave_line(share *one)
{
    if (one->line)
        TAILQ_REMOVE(one->line, one, place);
    one->line = NULL;
}

static void give_turn(tl_ctx *ctx, budget *all, share *one)
{
    leave_line(one);
    one->has_turn = true;
    one->on_turn(ctx, one);
    admit_soon(ctx, all);
}

/* One from each line in a turn of the loop, so that each sees what the last has left. */
static void admit(tl_ctx *ctx, tl_task *task, int status)
{
    budget *all = task->arg;
    if (status < 0 || !has_room(all))
        return;
    if (!TAILQ_EMPTY(&all->runners))
        give_turn(ctx, all, TAILQ_FIRST(&all->runners));

    share *first = TAILQ_FIRST(&all->readers);
    if (!first || (budget_is_crowded(all) && all->reader))
        return;
    tl_timer_opts timer = tl_timer_make(on_reader_stalled, all);
    if (budget_is_crowded(all) && tl_timer_after(ctx, &timer, PATIENCE_NS, &all->patience) == 0) {
        all->reader = first;
        all->progressed = false;
    }
    give_turn(ctx, all, first);
}

static void on_room_for_messages(tl_ctx *ctx, pace *messages)
{
    admit(ctx, &CONTAINER_OF(messages, budget, messages)->admit, 0);
}

void budget_end_turn(tl_ctx *ctx, budget *all, share *one)
{
    one->has_turn = false;
    if (all->reader == one)
        forget_reader(ctx, all);
}

/* A client that could not use its turn stays at the front. */
static void wait_in(tl_ctx *ctx, budget *all, share *one, share_line *line)
{
    assert(!one->line);
    if (one->has_turn)
        TAILQ_INSERT_HEAD(line, one, place);
    else
        TAILQ_INSERT_TAIL(line, one, place);
    one->line = line;
    tl_conn_pause(ctx, one->conn);
    budget_end_turn(ctx, all, one);
    admit_soon(ctx, all);
}

void budget_wait(tl_ctx *ctx, budget *all, share *one)
{
    wait_in(ctx, all, one, budget_may_read(all, one) ? &all->runners : &all->readers);
}

/* Counting. */

static void set_bytes(budget *all, share *one, budget_use use, size_t bytes)
{
    all->bytes[use] += bytes - one->bytes[use];
    one->bytes[use] = bytes;
}

size_t budget_queued_replies(tl_ctx *ctx, const share *one)
{
    if (one->bytes[REPLIES] <= one->replies->size)
        return 0;
    size_t queued = tl_conn_queued(ctx, one->conn);
    queued -= MIN(queued, *one->trailing);
    return MIN(queued, one->bytes[REPLIES] - one->replies->size);
}

static void enforce(tl_ctx *ctx, budget *all, budget_use use)
{
    if (all->bytes[use] <= all->limit || all->dropped)
        return;
    share *largest = LIST_FIRST(&all->members);
    for (share *one = largest; one; one = LIST_NEXT(one, member)) {
        /* Nothing tells us when a client reads only some of its replies. */
        set_bytes(all, one, REPLIES, budget_queued_replies(ctx, one) + one->replies->size);
        if (one->bytes[use] > largest->bytes[use])
            largest = one;
    }
    admit_soon(ctx, all);
    if (!largest || all->bytes[use] <= all->limit)
        return;
    if (use == REPLIES && all->grace > 0 && largest->bytes[use] <= all->limit)
        return;
    warnx("dropped a client with %zu KiB of %s: all clients may have %zu MiB (--client-memory)",
          largest->bytes[use] >> 10, use == REPLIES ? "unread replies" : "waiting requests",
          all->limit >> 20);
    all->dropped = largest;
    tl_conn_abort(ctx, largest->conn, -ENOBUFS);
}

/* No client can read a reply that waits for the log. */
static void check_replies(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    budget *all = arg;
    all->grace = log_is_synced(all->log) ? all->grace - 1 : GRACE_CHECKS;
    enforce(ctx, all, REPLIES);
    if (all->bytes[REPLIES] <= all->limit)
        all->grace = 0;
    else if (all->grace == 0)
        all->next_grace = tl_now(ctx) + NO_GRACE_NS;
    else
        tl_timer_rearm_after(ctx, tick->timer, GRACE_CHECK_NS);
}

static void give_grace(tl_ctx *ctx, budget *all)
{
    tl_timer_opts timer = tl_timer_make(check_replies, all);
    if (tl_now(ctx) >= all->next_grace &&
        (all->grace > 0 || tl_timer_after(ctx, &timer, GRACE_CHECK_NS, NULL) == 0))
        all->grace = GRACE_CHECKS;
}

void budget_count(tl_ctx *ctx, budget *all, share *one, budget_use use, size_t bytes)
{
    if (one == all->dropped)
        return;
    if (one == all->reader && use == REQUESTS && bytes / PROGRESS > one->bytes[use] / PROGRESS) {
        all->progressed = true;
        tl_timer_rearm_after(ctx, all->patience, PATIENCE_NS);
    }
    bool had_room = all->bytes[use] <= all->limit;
    set_bytes(all, one, use, bytes);
    if (all->bytes[use] > all->limit) {
        if (had_room && use == REPLIES)
            give_grace(ctx, all);
        enforce(ctx, all, use);
    }
    admit_soon(ctx, all);
}

/* Writers that reconnect would each bring one more read's worth of input. */
void budget_join(tl_ctx *ctx, budget *all, share *one)
{
    LIST_INSERT_HEAD(&all->members, one, member);
    if (all->log->writing.size + all->log->gathering.size >= BUDGET_BATCH_LIMIT)
        wait_in(ctx, all, one, &all->readers);
}

void budget_leave(tl_ctx *ctx, budget *all, share *one)
{
    LIST_REMOVE(one, member);
    leave_line(one);
    budget_end_turn(ctx, all, one);
    if (all->dropped == one)
        all->dropped = NULL;
    for (budget_use use = 0; use < USES; use++) {
        set_bytes(all, one, use, 0);
        enforce(ctx, all, use);
    }
    admit_soon(ctx, all);
}

void budget_init(budget *all, commit_log *log, size_t limit)
{
    *all = (budget){.log = log, .limit = limit, .admit = tl_task_make(admit, all)};
    TAILQ_INIT(&all->runners);
    TAILQ_INIT(&all->readers);
    pace_init(&all->messages, limit, on_room_for_messages);
    log->on_room = &all->admit;
}
