/* A command changes the table at once, so the table runs ahead of the disk. What keeps that from
 * showing is one rule: while the log has records that are not yet durable, every reply, a GET's
 * too, waits for them. While a client's replies wait, so do its further requests, which keeps the
 * replies in order. */
#include "tools/examples/kv/client.h"

#include <assert.h>
#include <string.h>

#include "tools/examples/kv/backlog.h"
#include "tools/examples/kv/reply.h"

enum {
    UNREAD_LIMIT = 1024 * 1024,
    /* What the loop may take in for a paused client, where the budget cannot see it. To keep this
     * small, requests that wait are in a buffer of our own. */
    READ_AHEAD = 128 * 1024,
};

static void unsubscribe(client *self)
{
    channels_unsubscribe_all(&self->db->broker.channels, &self->party.env.subscriber);
}

/* Replies. */

static void send_replies(tl_ctx *ctx, client *self)
{
    int error = tl_conn_send(ctx, self->conn, self->replies.data, self->replies.size);
    if (self->replies.size > 0)
        self->party.quota.since_reply = 0;
    clear_buffer(&self->replies);
    self->reply_count = 0;
    if (error < 0)
        tl_conn_abort(ctx, self->conn, error);
    else if (self->state == REFUSED)
        tl_conn_shutdown(ctx, self->conn);
    else if (self->state == LEAVING)
        tl_conn_close(ctx, self->conn);
}

/* Just after a sync, messages from before these replies may still be in the log's line. A client
 * that is leaving must get none from after them. */
static void send_when_synced(tl_ctx *ctx, client *self)
{
    if (self->state != SERVING)
        unsubscribe(self);
    if (log_is_synced(&self->db->log) && self->party.quota.held == 0)
        send_replies(ctx, self);
    else
        log_wait(ctx, &self->db->log, &self->waiter);
}

static void on_synced(tl_ctx *ctx, log_waiter *waiter, int error)
{
    client *self = (client *)waiter;
    if (error < 0) {
        clear_buffer(&self->replies);
        for (size_t i = 0; i < self->reply_count; i++)
            reply_error(&self->replies, "cannot write the log: ", strerror(-error));
        self->state = REFUSED;
    }
    send_replies(ctx, self);
    client_resume(ctx, self);
}

static bool awaits_only_reading(const client *self)
{
    return self->need == NEEDS_READING && !self->share.line && !is_waiting(self);
}

static void on_drained(tl_ctx *ctx, void *payload, tl_conn conn)
{
    (void)conn;
    client *self = payload;
    self->writes_first = false;
    quota_drained(ctx, &self->db->broker.quotas, &self->party.quota);
    budget_count(ctx, &self->db->budget, &self->share, REPLIES, self->replies.size);
    if (awaits_only_reading(self))
        client_resume(ctx, self);
}

/* While messages keep coming the output may never drain, so each is a reason to look whether the
 * replies ahead of them have been read. */
static void recheck(tl_ctx *ctx, tl_task *task, int status)
{
    client *self = task->arg;
    if (status < 0 || self->need != NEEDS_READING)
        return;
    if (awaits_only_reading(self) && budget_queued_replies(ctx, &self->share) < UNREAD_LIMIT)
        client_resume(ctx, self);
    else
        self->party.quota.on_message = task;
}

/* Requests. */

static void refuse(client *self, const char *why)
{
    reply_error(&self->replies, "Protocol error: ", why);
    self->reply_count++;
    self->state = REFUSED;
}

/* A last line without its newline may have been cut short, so it is neither run nor ignored. */
static void reach_end(client *self)
{
    if (self->state == SERVING && self->need == NEEDS_INPUT)
        refuse(self, "input ended inside a request: end each line with a newline");
    else if (self->state == SERVING && self->need == NEEDS_NOTHING)
        self->state = LEAVING;
}

/* Many clients send a whole pipeline before they read, so one with unread replies is not paused.
 * Its requests wait instead, for as long as they take less room than those replies. */
static client_need run_requests(client *self, tl_buffer *input, size_t queued)
{
    request *parsed = &self->db->parsed;
    while (self->state == SERVING && input->size > 0) {
        size_t unread = queued + self->replies.size;
        if (unread >= UNREAD_LIMIT && unread >= input->size)
            return NEEDS_READING;
        request_status status = request_parse(&self->progress, span_in(input), parsed);
        if (status == REQUEST_PARTIAL)
            return NEEDS_INPUT;
        if (status == REQUEST_BAD) {
            refuse(self, parsed->error);
            break;
        }
        if (!budget_may_run(&self->db->budget, &self->share))
            return NEEDS_TURN;
        if (parsed->count > 0) {
            command_run(&self->party.env, parsed->args, parsed->count);
            self->reply_count++;
        }
        if (self->party.env.quit)
            self->state = LEAVING;
        tl_buffer_consume(input, parsed->size);
    }
    if (input->size > 0)
        tl_buffer_consume(input, input->size);
    return NEEDS_NOTHING;
}

/* A turn lasts until the client has run something, and has no pipeline or transaction open. */
static void answer(tl_ctx *ctx, client *self, size_t queued)
{
    budget *all = &self->db->budget;
    if (self->share.has_turn && self->need != NEEDS_READING && !self->party.env.multi.open)
        budget_end_turn(ctx, all, &self->share);
    budget_count(ctx, all, &self->share, REPLIES, queued + self->replies.size);
    send_when_synced(ctx, self);
}

/* Whole requests with nothing before them, which is the usual case, run where they are. */
static void on_data(tl_ctx *ctx, void *payload, tl_conn conn, tl_buffer *input)
{
    (void)conn;
    client *self = payload;
    assert(!self->share.line);
    bool was_waiting = is_waiting(self);
    bool behind = self->backlog.size > 0;
    if (behind)
        backlog_add(ctx, self, input);
    if (!was_waiting) {
        size_t queued = budget_queued_replies(ctx, &self->share);
        self->need = run_requests(self, behind ? &self->backlog : input, queued);
        if (self->need == NEEDS_READING)
            self->party.quota.on_message = &self->recheck;
        if (self->input_ended)
            reach_end(self);
        if (self->reply_count > 0 || self->state == LEAVING)
            answer(ctx, self, queued);
    }
    if (input->size > 0 || self->party.env.multi.open || self->share.bytes[REQUESTS] > 0) {
        backlog_add(ctx, self, input);
        backlog_hold(ctx, self, was_waiting);
    }
}

void client_resume(tl_ctx *ctx, client *self)
{
    if (self->last_unread > 0)
        tl_timer_cancel(ctx, self->patience);
    self->last_unread = 0;
    if (tl_conn_resume(ctx, self->conn) == 0 && self->state == SERVING && self->backlog.size > 0)
        on_data(ctx, self, self->conn, &(tl_buffer){0});
}

static void on_turn(tl_ctx *ctx, share *one)
{
    client_resume(ctx, CONTAINER_OF(one, client, share));
}

/* The connection. */

/* Its last reply, if it has one, shows no write. So it waits only for messages that it is owed. */
static void finish(tl_ctx *ctx, client *self)
{
    unsubscribe(self);
    if (self->party.quota.held > 0)
        send_when_synced(ctx, self);
    else
        send_replies(ctx, self);
}

static void on_end(tl_ctx *ctx, void *payload, tl_conn conn)
{
    (void)conn;
    client *self = payload;
    self->input_ended = true;
    if (self->state != SERVING)
        return;
    reach_end(self);
    if (self->state != SERVING && !is_waiting(self))
        finish(ctx, self);
}

static void on_stopping(tl_ctx *ctx, void *payload, tl_conn conn)
{
    (void)conn;
    client *self = payload;
    if (self->state == REFUSED)
        return;
    self->state = LEAVING;
    if (!is_waiting(self))
        finish(ctx, self);
}

static void on_open(tl_ctx *ctx, void *payload, tl_conn conn, void *arg)
{
    client *self = payload;
    database *db = arg;
    *self = (client){
        .waiter.on_synced = on_synced,
        .db = db,
        .conn = conn,
        .share = {.conn = conn,
                  .on_turn = on_turn,
                  .replies = &self->replies,
                  .trailing = &self->party.quota.since_reply},
        .recheck = tl_task_make(recheck, self),
        .party.quota = {.conn = conn},
        .party.env = {.keys = &db->keys,
                      .records = db->logging ? &db->log.gathering : NULL,
                      .rewrite = db->rewriter.log ? &db->rewriter.control : NULL,
                      .replies = &self->replies,
                      .reply_limit = db->budget.limit},
        .backlog = tl_buffer_make(ctx),
        .replies = tl_buffer_make(ctx),
    };
    broker_join(ctx, &db->broker, &self->party);
    budget_join(ctx, &db->budget, &self->share);
}

static void on_close(tl_ctx *ctx, void *payload, tl_conn conn, int reason)
{
    (void)conn, (void)reason;
    client *self = payload;
    if (!self->db)
        return; /* it never opened */
    log_cancel(&self->db->log, &self->waiter);
    budget_leave(ctx, &self->db->budget, &self->share);
    broker_leave(&self->party);
    command_discard(&self->party.env);
    tl_buffer_free(&self->backlog);
    tl_buffer_free(&self->replies);
}

tl_conn_opts client_opts(database *db)
{
    if (db->budget.limit == 0)
        budget_init(&db->budget, &db->log, (size_t)BUDGET_DEFAULT_MIB << 20);
    if (!db->broker.log)
        broker_init(&db->broker, &db->log, &db->budget.messages, db->budget.limit, db->keys.seed);
    tl_conn_opts opts = tl_conn_make(on_data, db);
    opts.size = sizeof(client);
    opts.on_open = on_open;
    opts.on_drained = on_drained;
    opts.on_end = on_end;
    opts.on_stopping = on_stopping;
    opts.on_close = on_close;
    opts.max_input = READ_AHEAD;
    opts.max_output = 4 * db->budget.limit; /* the budget and the broker act first */
    opts.flags = TL_CONN_NODELAY;
    return opts;
}
