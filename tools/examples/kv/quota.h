/* The limits on messages that subscribers have yet to read. Nobody ever waits for a subscriber: one
 * that falls too far behind is dropped. */
#ifndef KV_QUOTA_H
#define KV_QUOTA_H

#include <sys/queue.h>

#include <thinloop/thinloop.h>

/* One subscriber's part. Set `conn`, and zero the rest. */
typedef struct quota {
    tl_conn conn;
    size_t held;         /* bytes of messages that the connection has yet to be given */
    size_t queued;       /* and at most this many that it has been given and has not sent */
    size_t memory;       /* that both take, apart from what subscribers share */
    size_t since_reply;  /* bytes of messages given to the connection after its latest reply */
    tl_task *on_message; /* if set, this is deferred at the next of those */
    bool dropped;
    bool is_behind;
    LIST_ENTRY(quota) behind;
} quota;

/* Set `limit`, and zero the rest. */
typedef struct {
    size_t limit;   /* on `memory`; a subscriber's cap is a quarter of it */
    size_t memory;  /* of all messages */
    size_t closing; /* subscribers that have been dropped, and still hold theirs */
    LIST_HEAD(, quota) behind;
} quota_set;

/* Before a message is made: if all messages are past the limit, drops those furthest behind.
 * Returns false if they are so far past it that this message's subscribers must be dropped too. */
bool quotas_make_room(tl_ctx *ctx, quota_set *all);

/* Counts a message of `size` bytes as held for a subscriber, at a cost of `memory`. Returns false,
 * and counts nothing, if the subscriber has been dropped, as it is here if it has reached its cap.
 */
bool quota_hold(tl_ctx *ctx, quota_set *all, quota *one, size_t size, size_t memory);

/* The connection has been given a message that was held, or never will be. */
void quota_release(quota *one, size_t size);

/* The connection has accepted a message. */
void quota_given(tl_ctx *ctx, quota *one, size_t size);

/* Resets a subscriber, and says so on stderr. */
void quota_drop(tl_ctx *ctx, quota_set *all, quota *one, const char *why);

/* Call these from on_drained and on_close. */
void quota_drained(tl_ctx *ctx, quota_set *all, quota *one);
void quota_leave(quota_set *all, quota *one);

#endif
