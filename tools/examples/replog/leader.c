/* The leader: numbering entries, sending them to the followers, and answering once one has them. */
#include <string.h>

#include "tools/examples/replog/roles.h"

/* A client that is paused is not seen to leave, so it cannot be kept for ever. */
#define LONGEST_WAIT_NS (5 * TL_SEC)

/* An entry is "ID TEXT". */
static void note_id(node *self, int64_t number)
{
    span words = journal_entry(&self->journal, number);
    table_set(&self->ids, take_word(&words), (span){(const char *)&number, sizeof number});
}

/* 0 if no entry has it. */
static int64_t find_id(const node *self, span id)
{
    int64_t number = 0;
    span found;
    if (table_get(&self->ids, id, &found))
        memcpy(&number, found.data, sizeof number);
    return number;
}

static void commit(tl_ctx *ctx, node *self, int64_t count)
{
    if (count > self->committed)
        self->committed = count;
    for (peer *client = LIST_FIRST(&self->waiting), *next; client; client = next) {
        next = LIST_NEXT(client, link);
        if (client->number > self->committed)
            continue;
        LIST_REMOVE(client, link);
        client->state = ASKING;
        send_line(ctx, client->conn, "OK", client->number, span_of(""));
        tl_conn_resume(ctx, client->conn);
    }
}

/* A client that has lost its connection cannot know whether its entry went in, so it asks again. */
const char *leader_append(tl_ctx *ctx, peer *from, span words)
{
    node *self = from->node;
    span text = words, id = take_word(&text);
    span whole = span_from(words, (size_t)(id.data - words.data));
    if (text.size == 0)
        return "APPEND takes an id and a text";
    from->number = find_id(self, id);
    if (!from->number) {
        journal_append(ctx, &self->journal, whole);
        note_id(self, from->number = self->journal.count);
    } else if (!span_equals(whole, journal_entry(&self->journal, from->number))) {
        return "an entry with another text has that id";
    }
    from->state = WAITING;
    from->waits_until = tl_now(ctx) + LONGEST_WAIT_NS;
    tl_conn_pause(ctx, from->conn);
    LIST_INSERT_HEAD(&self->waiting, from, link);
    if (from->number <= self->committed)
        commit(ctx, self, self->committed);
    return NULL;
}

/* Followers. */

void leader_catch_up(tl_ctx *ctx, peer *follower)
{
    const journal *own = &follower->node->journal;
    while (follower->number < own->durable && tl_conn_queued(ctx, follower->conn) < MOST_QUEUED)
        send_line(ctx, follower->conn, "ADD", -1, journal_entry(own, ++follower->number));
}

const char *leader_follow(tl_ctx *ctx, peer *from, span words)
{
    const journal *own = &from->node->journal;
    from->number = take_number(&words);
    if (from->number < 0 || from->number > own->durable ||
        take_number(&words) != journal_hash(own, from->number))
        return "the leader does not have those entries";
    from->state = FOLLOWING;
    LIST_INSERT_HEAD(&from->node->followers, from, link);
    leader_catch_up(ctx, from);
    return NULL;
}

const char *leader_have(tl_ctx *ctx, peer *from, span words)
{
    int64_t count = take_number(&words);
    if (count < 0 || count > from->number)
        return "HAVE takes a number of entries that have been sent";
    commit(ctx, from->node, count);
    return NULL;
}

void leader_forget(tl_ctx *ctx, peer *gone)
{
    (void)ctx;
    if (gone->state != ASKING)
        LIST_REMOVE(gone, link);
}

static void on_durable(tl_ctx *ctx, journal *own)
{
    node *self = CONTAINER_OF(own, node, journal);
    for (peer *one = LIST_FIRST(&self->followers); one; one = LIST_NEXT(one, link))
        leader_catch_up(ctx, one);
}

static void on_heartbeat(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    (void)tick;
    node *self = arg;
    for (peer *one = LIST_FIRST(&self->followers); one; one = LIST_NEXT(one, link))
        send_line(ctx, one->conn, "", -1, span_of(""));
    for (peer *one = LIST_FIRST(&self->waiting), *next; one; one = next) {
        next = LIST_NEXT(one, link);
        if (one->waits_until > tl_now(ctx))
            continue;
        leader_forget(ctx, one);
        one->state = ASKING;
        peer_refuse(ctx, one, "no follower has the entry yet: ask again");
    }
}

int leader_start(tl_ctx *ctx, node *self)
{
    self->journal.on_durable = on_durable;
    for (int64_t number = 1; number <= self->journal.count; number++)
        note_id(self, number);
    tl_timer_opts timer = tl_timer_make(on_heartbeat, self);
    return tl_timer_every(ctx, &timer, HEARTBEAT_NS, NULL);
}
