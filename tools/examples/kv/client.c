/* A command changes the table at once, so the table runs ahead of the disk. What keeps that from
 * showing is one rule: while the log has records that are not yet durable, every reply, a GET's
 * too, waits for them. While a client's replies wait, so do its further requests, which keeps the
 * replies in order and bounds both them and the log's next batch. */
#include "tools/examples/kv/client.h"

#include <string.h>

#include "tools/examples/kv/command.h"

enum {
    /* Unread replies at which a client is paused. It is large because many clients send a whole
     * pipeline before they read. */
    UNREAD_LIMIT = 8 * 1024 * 1024,
};

typedef enum {
    SERVING,
    REFUSED, /* after a bad request. Input is discarded, as a reset could lose the error reply */
    LEAVING, /* its input has ended, or the server is stopping */
} client_state;

typedef struct {
    log_waiter waiter; /* first, so that it leads back to the client */
    database *db;
    tl_conn conn;
    request_progress progress;
    tl_buffer replies; /* not yet given to the connection */
    size_t reply_count;
    client_state state;
    bool mid_request;
} client;

static bool is_waiting(const client *self)
{
    return self->waiter.position > 0;
}

static void send_replies(tl_ctx *ctx, client *self)
{
    int error = tl_conn_send(ctx, self->conn, self->replies.data, self->replies.size);
    clear_buffer(&self->replies);
    self->reply_count = 0;
    if (error < 0)
        tl_conn_abort(ctx, self->conn, error);
    else if (self->state == REFUSED)
        tl_conn_shutdown(ctx, self->conn);
    else if (self->state == LEAVING)
        tl_conn_close(ctx, self->conn);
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
    tl_conn_resume(ctx, self->conn);
}

static void refuse(client *self, const char *why)
{
    reply_error(&self->replies, "Protocol error: ", why);
    self->reply_count++;
    self->state = REFUSED;
}

/* Runs the first request in `input`, and returns whether there may be another. */
static bool run_request(client *self, tl_buffer *input)
{
    database *db = self->db;
    request_status status = request_parse(&self->progress, span_in(input), &db->parsed);
    if (status == REQUEST_BAD)
        refuse(self, db->parsed.error);
    if (status != REQUEST_WHOLE)
        return false;

    if (db->parsed.count > 0) {
        command_env env = {&db->keys, db->logging ? &db->log.gathering : NULL, &self->replies};
        command_run(&env, db->parsed.args, db->parsed.count);
        self->reply_count++;
    }
    tl_buffer_consume(input, db->parsed.size);
    return true;
}

static void on_data(tl_ctx *ctx, void *payload, tl_conn conn, tl_buffer *input)
{
    client *self = payload;
    if (is_waiting(self)) {
        tl_conn_pause(ctx, conn); /* only now: most clients send nothing while they wait */
        return;
    }
    size_t queued = tl_conn_queued(ctx, conn);
    bool more = self->state == SERVING;
    while (more && queued + self->replies.size < UNREAD_LIMIT)
        more = run_request(self, input);
    if (self->state != SERVING)
        tl_buffer_consume(input, input->size);
    self->mid_request = input->size > 0;

    if (self->reply_count > 0 && log_is_synced(&self->db->log))
        send_replies(ctx, self);
    else if (self->reply_count > 0)
        log_wait(ctx, &self->db->log, &self->waiter);
    if (more)
        tl_conn_pause(ctx, conn);
}

static void on_drained(tl_ctx *ctx, void *payload, tl_conn conn)
{
    if (!is_waiting(payload))
        tl_conn_resume(ctx, conn);
}

static void on_leaving(tl_ctx *ctx, void *payload, tl_conn conn)
{
    client *self = payload;
    if (self->state == REFUSED)
        return;
    self->state = LEAVING;
    if (!is_waiting(self))
        tl_conn_close(ctx, conn);
}

/* A last line without its newline may have been cut short, so it is neither run nor ignored. */
static void on_end(tl_ctx *ctx, void *payload, tl_conn conn)
{
    client *self = payload;
    if (!self->mid_request) {
        on_leaving(ctx, self, conn);
        return;
    }
    refuse(self, "input ended inside a request: end each line with a newline");
    if (!is_waiting(self))
        send_replies(ctx, self);
}

static void on_open(tl_ctx *ctx, void *payload, tl_conn conn, void *arg)
{
    *(client *)payload = (client){
        .waiter.on_synced = on_synced, .db = arg, .conn = conn, .replies = tl_buffer_make(ctx)};
}

static void on_close(tl_ctx *ctx, void *payload, tl_conn conn, int reason)
{
    (void)ctx, (void)conn, (void)reason;
    client *self = payload;
    if (is_waiting(self))
        log_cancel(&self->db->log, &self->waiter);
    tl_buffer_free(&self->replies);
}

tl_conn_opts client_opts(database *db)
{
    tl_conn_opts opts = tl_conn_make(on_data, db);
    opts.size = sizeof(client);
    opts.on_open = on_open;
    opts.on_drained = on_drained;
    opts.on_end = on_end;
    opts.on_stopping = on_leaving;
    opts.on_close = on_close;
    opts.max_input = (size_t)2 * REQUEST_LIMIT; /* the parser refuses first, and says why */
    opts.flags = TL_CONN_NODELAY;
    return opts;
}
