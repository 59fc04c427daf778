/* Starting a node, and reading the requests that come to it. */
#include <err.h>
#include <string.h>

#include "tools/examples/replog/roles.h"

static const char *read_entry(tl_ctx *ctx, peer *from, span words)
{
    int64_t number = take_number(&words);
    if (number < 1 || take_word(&words).size)
        return "READ takes the number of an entry, from 1";
    if (number > from->node->committed)
        send_line(ctx, from->conn, "NONE", number, span_of(""));
    else
        send_line(ctx, from->conn, "ENTRY", number, journal_entry(&from->node->journal, number));
    return NULL;
}

/* Returns NULL, or what is wrong with it. */
static const char *serve(tl_ctx *ctx, peer *from, span line)
{
    line.size -= line.size && line.data[line.size - 1] == '\r';
    span command = take_word(&line);
    if (command.size == 0)
        return NULL;
    if (from->state == FOLLOWING)
        return span_is_word(command, "have") ? leader_have(ctx, from, line) : "expected HAVE";
    if (span_is_word(command, "read"))
        return read_entry(ctx, from, line);
    bool appends = span_is_word(command, "append");
    if (!appends && !span_is_word(command, "follow"))
        return "the commands are APPEND ID TEXT and READ NUMBER";
    if (from->node->leader)
        return "this node is not the leader";
    return appends ? leader_append(ctx, from, line) : leader_follow(ctx, from, line);
}

/* What follows a bad request is not run, or a mistake would leave a hole in a client's entries. */
void peer_refuse(tl_ctx *ctx, const peer *from, const char *why)
{
    send_line(ctx, from->conn, "ERROR", -1, span_of(why));
    tl_conn_close(ctx, from->conn);
}

static void on_data(tl_ctx *ctx, void *payload, tl_conn conn, tl_buffer *input)
{
    peer *from = payload;
    for (span line; from->state != WAITING; tl_buffer_consume(input, line.size + 1)) {
        if (from->state == ASKING && tl_conn_queued(ctx, conn) >= MOST_QUEUED) {
            tl_conn_pause(ctx, conn);
            return;
        }
        bool is_whole = find_line(span_in(input), &line);
        const char *wrong = line.size > LINE_LIMIT ? "a line may have 4096 bytes"
                            : is_whole             ? serve(ctx, from, line)
                                                   : NULL;
        if (wrong)
            peer_refuse(ctx, from, wrong);
        from->is_inside_line = !is_whole && line.size > 0;
        if (wrong || !is_whole)
            return;
    }
}

static void on_end(tl_ctx *ctx, void *payload, tl_conn conn)
{
    if (((peer *)payload)->is_inside_line)
        peer_refuse(ctx, payload, "the last line has no newline");
    else
        tl_conn_close(ctx, conn);
}

static void on_open(tl_ctx *ctx, void *payload, tl_conn conn, void *arg)
{
    (void)ctx;
    *(peer *)payload = (peer){.node = arg, .conn = conn};
}

static void on_drained(tl_ctx *ctx, void *payload, tl_conn conn)
{
    peer *to = payload;
    if (to->state == FOLLOWING)
        leader_catch_up(ctx, to);
    else if (to->state == ASKING)
        tl_conn_resume(ctx, conn);
}

static void on_stopping(tl_ctx *ctx, void *payload, tl_conn conn)
{
    (void)payload;
    tl_conn_close(ctx, conn);
}

static void on_close(tl_ctx *ctx, void *payload, tl_conn conn, int reason)
{
    (void)conn, (void)reason;
    leader_forget(ctx, payload);
}

tl_conn_opts node_conn_opts(node *self)
{
    tl_conn_opts opts = tl_conn_make(on_data, self);
    opts.size = sizeof(peer);
    opts.on_open = on_open;
    opts.on_drained = on_drained;
    opts.on_end = on_end;
    opts.on_stopping = on_stopping;
    opts.on_close = on_close;
    opts.flags = TL_CONN_NODELAY;
    return opts;
}

bool node_start(tl_ctx *ctx, node *self, const char *folder)
{
    if (!journal_open(ctx, &self->journal, folder))
        return false;
    int error = self->leader ? follower_start(ctx, self) : leader_start(ctx, self);
    if (error)
        warnx("cannot start: %s", strerror(-error));
    return !error;
}

void node_free(node *self)
{
    journal_free(&self->journal);
    table_free(&self->ids);
}
