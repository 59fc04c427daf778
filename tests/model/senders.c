/* Senders. The model posts a task of its own just ahead of each message, and so learns the state
 * that the message will find. */
#include <errno.h>
#include <stdlib.h>

#include "tests/model/net.h"

struct marker {
    tl_task task;
    struct end *end;
    size_t size; /* 0 for a close */
};

static void foresee_send(struct end *end, size_t size)
{
    int error = expected_send_error(end, size);
    note("the sender of end %d sends %zu: %d", name_of(end), size, error);
    if (!error) {
        record_queued(end, size);
    } else if (error == -ENOBUFS) {
        end->conn.abort_reason = error;
        record_dying(end);
    }
}

static void foresee_close(struct end *end)
{
    note("the sender of end %d closes", name_of(end));
    if (!observe(end))
        record_closing(end);
}

static void on_marker(tl_ctx *ctx, tl_task *task, int status)
{
    (void)ctx;
    struct marker *marker = task->arg;
    marker->end->conn.messages--;
    marker->end->conn.sender_messages--;
    marker->end->conn.detach_awaits -= marker->end->conn.detach_awaits > 0;
    marker->end->conn.posted -= marker->size;
    if (!status && marker->size)
        foresee_send(marker->end, marker->size);
    else if (!status)
        foresee_close(marker->end);
    free(marker);
}

static bool has_sender(struct end *end)
{
    struct conn *conn = &end->conn;
    if (!conn->sender.remote && !world.freeing)
        EXPECT(tl_sender_acquire(world.ctx, conn->id, &conn->sender), observe(end));
    return conn->sender.remote;
}

/* Gives the result that posting the message must have. */
static int announce(struct end *end, size_t size)
{
    note("post %zu to end %d", size, name_of(end));
    if (world.freeing)
        return -EPIPE;
    struct marker *marker = malloc(sizeof *marker);
    REQUIRE(marker);
    *marker = (struct marker){tl_task_make(on_marker, marker), end, size};
    EXPECT(tl_remote_post(world.remote, &marker->task), 0);
    end->conn.messages++;
    end->conn.sender_messages++;
    end->conn.posted += size;
    return 0;
}

void post_send(void)
{
    struct end *end = any_conn();
    if (!end || !has_sender(end))
        return;
    const char *bytes = bytes_at(end->link, end->sent + end->conn.posted);
    size_t size = any_size(end->link);
    int expected = announce(end, size);
    EXPECT(NET_CALL(tl_sender_send(&end->conn.sender, bytes, size)), expected);
}

void post_close(void)
{
    struct end *end = any_conn();
    if (!end || !has_sender(end))
        return;
    int expected = announce(end, 0);
    EXPECT(NET_CALL(tl_sender_close(&end->conn.sender)), expected);
}

/* It has outlived its connection, and perhaps its loop. */
void release_sender(struct end *end)
{
    tl_sender *sender = &end->conn.sender;
    if (!sender->remote)
        return;
    EXPECT(end->conn.messages, 0);
    EXPECT(tl_sender_send(sender, "?", 1), world.freeing ? -EPIPE : 0);
    tl_sender_release(sender);
}
