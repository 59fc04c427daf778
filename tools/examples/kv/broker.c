/* A message may tell of a write, so like a reply it waits until the log is synced. It waits in the
 * same line as the replies do, which keeps it behind those that are owed to its subscribers and
 * ahead of those that come later. */
#include "tools/examples/kv/broker.h"

#include <errno.h>
#include <string.h>

/* About what a connection takes to queue bytes that are lent. */
#define LOAN_COST 128

/* A client that was subscribed when a message was published, and may have gone since. */
typedef struct {
    tl_conn conn;
    quota *quota; /* valid while `conn` is */
    bool resp3;
} recipient;

typedef struct message {
    log_waiter waiter;
    LIST_ENTRY(message) held;
    recipient *recipients; /* while it is held */
    size_t count;
    broker *broker;
    tl_loan loan;
    size_t size;
    char bytes[]; /* in version 2 of the protocol */
} message;

static void on_release(tl_loan *loan)
{
    message *self = CONTAINER_OF(loan, message, loan);
    self->broker->quotas.memory -= sizeof *self + self->size;
    tl_free(self);
}

static message *new_message(broker *owner, span head, span payload)
{
    const span end = span_of("\r\n");
    size_t size = head.size + payload.size + end.size;
    message *self = must_realloc(NULL, sizeof *self + size);
    *self = (message){.broker = owner, .loan = tl_loan_make(on_release, NULL), .size = size};
    char *at = mempcpy(self->bytes, head.data, head.size);
    at = mempcpy(at, payload.data, payload.size);
    memcpy(at, end.data, end.size);
    owner->quotas.memory += sizeof *self + size;
    return self;
}

/* The protocol's two versions differ only in a message's first byte. */
static void lend(tl_ctx *ctx, message *self, recipient to)
{
    const tl_piece push[] = {tl_piece_copied(">", 1),
                             tl_piece_lent(self->bytes + 1, self->size - 1, &self->loan)};
    int error = to.resp3 ? tl_conn_sendv(ctx, to.conn, push, 2)
                         : tl_conn_lend(ctx, to.conn, self->bytes, self->size, &self->loan);
    if (error < 0 && error != -EPIPE)
        quota_drop(ctx, &self->broker->quotas, to.quota, strerror(-error));
    else if (error == 0)
        quota_given(ctx, to.quota, self->size);
}

static void end_hold(message *self)
{
    LIST_REMOVE(self, held);
    tl_free(self->recipients);
    tl_loan_release(&self->loan);
}

/* If the log has failed, the message may tell of a write that never happened, so nobody gets it. */
static void on_synced(tl_ctx *ctx, log_waiter *waiter, int error)
{
    message *self = CONTAINER_OF(waiter, message, waiter);
    for (const recipient *to = self->recipients; to < self->recipients + self->count; to++) {
        if (!tl_conn_get(ctx, to->conn))
            continue;
        quota_release(to->quota, self->size);
        if (!error)
            lend(ctx, self, *to);
    }
    pace_release(ctx, self->broker->pace, self->size);
    end_hold(self);
}

static void hold(tl_ctx *ctx, message *self, size_t most_recipients)
{
    self->recipients = must_realloc(NULL, most_recipients * sizeof *self->recipients);
    self->waiter.on_synced = on_synced;
    tl_loan_retain(&self->loan);
    LIST_INSERT_HEAD(&self->broker->held, self, held);
    log_wait(ctx, self->broker->log, &self->waiter);
}

static void add_recipient(message *self, broker_client *client)
{
    /* A push lends all but its first byte, so it is still copied at exactly this size. */
    size_t memory = self->size <= TL_LEND_MIN ? self->size : LOAN_COST;
    if (!quota_hold(client->ctx, &self->broker->quotas, &client->quota, self->size, memory))
        return;
    const recipient to = {client->quota.conn, &client->quota, client->env.resp3};
    if (self->recipients) {
        self->recipients[self->count] = to;
    } else {
        quota_release(to.quota, self->size);
        lend(client->ctx, self, to);
    }
    self->count++;
}

static broker_client *client_of(const subscription *one)
{
    return CONTAINER_OF(one->by, broker_client, env.subscriber);
}

static size_t send_message(courier *through, const channel *to, span head, span payload)
{
    broker_client *from = CONTAINER_OF(through, broker_client, courier);
    const bool overflows = !quotas_make_room(from->ctx, &from->broker->quotas);
    message *self = new_message(from->broker, head, payload);
    pace_hold(from->broker->pace, self->size);
    if (!overflows && !log_is_idle(from->broker->log))
        hold(from->ctx, self, to->count);
    else
        pace_release(from->ctx, from->broker->pace, self->size);

    const subscription *one;
    LIST_FOREACH(one, &to->subscriptions, of_channel)
    {
        broker_client *client = client_of(one);
        if (client != from && overflows)
            quota_drop(from->ctx, &from->broker->quotas, &client->quota,
                       "all messages must fit in --client-memory");
        else if (client != from)
            add_recipient(self, client);
    }
    size_t count = self->count;
    tl_loan_release(&self->loan);
    return count;
}

void broker_join(tl_ctx *ctx, broker *self, broker_client *client)
{
    client->ctx = ctx;
    client->broker = self;
    client->courier = (courier){.send = send_message};
    client->env.channels = &self->channels;
    client->env.courier = &client->courier;
}

void broker_leave(broker_client *client)
{
    channels_unsubscribe_all(&client->broker->channels, &client->env.subscriber);
    quota_leave(&client->broker->quotas, &client->quota);
}

void broker_init(broker *self, commit_log *log, pace *messages, size_t limit, hash_seed seed)
{
    *self = (broker){.channels = {.limit = limit, .by_name.seed = seed, .subscriptions.seed = seed},
                     .quotas.limit = limit,
                     .log = log,
                     .pace = messages};
}

void broker_free(broker *self)
{
    for (message *one = LIST_FIRST(&self->held), *next; one; one = next) {
        next = LIST_NEXT(one, held);
        log_cancel(self->log, &one->waiter);
        end_hold(one);
    }
    channels_free(&self->channels);
}
