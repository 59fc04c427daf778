/* A follower: staying connected to the leader, and storing what it sends. */
#include <err.h>
#include <errno.h>
#include <string.h>

#include "tools/examples/replog/roles.h"

static void on_durable(tl_ctx *ctx, journal *own)
{
    node *self = CONTAINER_OF(own, node, journal);
    self->committed = own->durable;
    if (tl_conn_get(ctx, self->upstream))
        send_line(ctx, self->upstream, "HAVE", own->durable, span_of(""));
}

/* Entries from the last connection may still be on their way to the disk, and count too. */
static void on_open(tl_ctx *ctx, void *payload, tl_conn conn, void *arg)
{
    node *self = *(node **)payload = arg;
    self->upstream = conn;
    int64_t count = self->journal.count;
    digits hash;
    send_line(ctx, conn, "FOLLOW", count,
              span_of_integer(journal_hash(&self->journal, count), &hash));
    on_durable(ctx, &self->journal);
}

static void on_data(tl_ctx *ctx, void *payload, tl_conn conn, tl_buffer *input)
{
    node *self = *(node **)payload;
    for (span line; find_line(span_in(input), &line); tl_buffer_consume(input, line.size + 1)) {
        span rest = line, command = take_word(&rest);
        if (span_is_word(command, "add")) {
            journal_append(ctx, &self->journal, rest);
        } else if (line.size > 0) {
            warnx(
                "%s will not lead this node: it is a follower, lacks its entries, or is no replog",
                self->leader);
            tl_conn_abort(ctx, conn, -EPROTO);
            return;
        }
    }
}

static void on_retry(tl_ctx *ctx, void *arg, const tl_retry *retry)
{
    (void)ctx;
    if (retry->failures == 1)
        warnx("trying again to reach %s: %s", ((node *)arg)->leader,
              retry->error ? strerror(-retry->error) : "it closed the connection");
}

int follower_start(tl_ctx *ctx, node *self)
{
    self->journal.on_durable = on_durable;
    self->committed = self->journal.durable;

    tl_conn_opts conn = tl_conn_make(on_data, self);
    conn.size = sizeof(node *);
    conn.on_open = on_open;
    conn.receive_ns = PATIENCE_NS;
    conn.flags = TL_CONN_NODELAY;
    tl_client_opts client = tl_client_make(self->leader, &conn);
    client.timeout_ns = client.max_backoff_ns = client.stable_ns = PATIENCE_NS;
    client.on_retry = on_retry;
    client.arg = self;
    return tl_client_start(ctx, &client, NULL);
}
