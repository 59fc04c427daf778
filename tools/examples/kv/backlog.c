#include "tools/examples/kv/backlog.h"

/* A client that reads nothing for this long is taken to be sending a pipeline whole. */
#define READING_PATIENCE_NS TL_SEC

void backlog_add(tl_ctx *ctx, client *self, tl_buffer *input)
{
    int error = tl_buffer_append(&self->backlog, input->data, input->size);
    if (error < 0)
        tl_conn_abort(ctx, self->conn, error);
    tl_buffer_consume(input, input->size);
    if (self->backlog.size > self->backlog_peak)
        self->backlog_peak = self->backlog.size;
}

/* The first byte of one request must not keep all the memory of the last. */
static void shrink_backlog(tl_ctx *ctx, client *self)
{
    if (self->backlog.size >= self->backlog_peak / 2 && self->backlog.size > 0)
        return;
    tl_buffer old = self->backlog;
    self->backlog = tl_buffer_make(ctx);
    self->backlog_peak = 0;
    backlog_add(ctx, self, &old);
    tl_buffer_free(&old);
}

static void on_patience_over(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    (void)tick;
    client *self = arg;
    self->writes_first = tl_conn_queued(ctx, self->conn) >= self->last_unread;
    client_resume(ctx, self);
}

/* A client that reads, but writes faster, would have ever more requests waiting. A pause suits it,
 * but would deadlock one that writes first, and only time tells the two apart. */
static void await_reading(tl_ctx *ctx, client *self)
{
    tl_timer_opts timer = tl_timer_make(on_patience_over, self);
    timer.owner = self->conn.sub;
    int error = tl_timer_after(ctx, &timer, READING_PATIENCE_NS, &self->patience);
    if (error < 0)
        tl_conn_abort(ctx, self->conn, error);
    self->last_unread = tl_conn_queued(ctx, self->conn);
    tl_conn_pause(ctx, self->conn);
    budget_end_turn(ctx, &self->db->budget, &self->share);
}

void backlog_hold(tl_ctx *ctx, client *self, bool was_waiting)
{
    budget *all = &self->db->budget;
    shrink_backlog(ctx, self);
    budget_count(ctx, all, &self->share, REQUESTS,
                 self->backlog.size + self->party.env.multi.requests.size);
    bool ahead = self->need == NEEDS_READING && !self->writes_first && budget_is_crowded(all);
    bool held = ahead || self->need == NEEDS_TURN || !budget_may_read(all, &self->share);
    if (was_waiting || (held && is_waiting(self)))
        tl_conn_pause(ctx, self->conn); /* only now: most clients send nothing while they wait */
    else if (ahead)
        await_reading(ctx, self);
    else if (held)
        budget_wait(ctx, all, &self->share);
}
