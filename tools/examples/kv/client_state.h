/* A client's record, which only client.c and backlog.c see. */
#ifndef KV_CLIENT_STATE_H
#define KV_CLIENT_STATE_H

#include "tools/examples/kv/client.h"

typedef enum {
    SERVING,
    REFUSED, /* after a bad request. Input is discarded, as a reset could lose the error reply */
    LEAVING, /* it has no more to say, or the server is stopping */
} client_state;

/* Why a client's requests stopped running. */
typedef enum {
    NEEDS_NOTHING, /* none is left */
    NEEDS_INPUT,
    NEEDS_READING, /* of its replies */
    NEEDS_TURN,
} client_need;

typedef struct {
    log_waiter waiter; /* first, so that it leads back to the client */
    database *db;
    tl_conn conn;
    share share;
    broker_client party;
    tl_buffer backlog; /* input that has yet to run */
    size_t backlog_peak;
    request_progress progress;
    tl_buffer replies; /* not yet given to the connection */
    size_t reply_count;
    client_state state;
    client_need need;
    tl_task recheck; /* of NEEDS_READING */
    bool input_ended;
    tl_timer patience;  /* while it is paused to see whether it reads */
    size_t last_unread; /* when that began, and otherwise 0 */
    bool writes_first;  /* it did not */
} client;

static inline bool is_waiting(const client *self)
{
    return self->waiter.position > 0;
}

/* Ends a pause, and runs the requests that have waited. */
void client_resume(tl_ctx *ctx, client *self);

#endif
