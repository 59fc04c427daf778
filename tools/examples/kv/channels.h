/* Who has subscribed to what. Each change takes constant time, however many channels a subscriber
 * has and however many subscribers a channel has. */
#ifndef KV_CHANNELS_H
#define KV_CHANNELS_H

#include <sys/queue.h>

#include "tools/examples/kv/table.h"

/* Zeroed, it has no subscriptions. */
typedef struct {
    TAILQ_HEAD(, subscription) subscriptions; /* oldest first */
    size_t count;
} subscriber;

/* It exists for as long as it has a subscriber. */
typedef struct {
    LIST_HEAD(, subscription) subscriptions;
    size_t count;
    size_t name_size;
    char name[];
} channel;

typedef struct subscription {
    channel *to;
    subscriber *by;
    LIST_ENTRY(subscription) of_channel;
    TAILQ_ENTRY(subscription) of_subscriber;
} subscription;

/* Set `limit`, seed the tables, and zero the rest. */
typedef struct {
    size_t limit; /* on the memory of all subscriptions */
    size_t bytes;
    table by_name;       /* gives a channel's address */
    table subscriptions; /* gives a subscription's, for those of its channel and subscriber */
} channel_set;

span channel_name(const channel *named);

/* These two return NULL if there is none. `to` may be NULL. */
channel *channels_find(const channel_set *all, span name);
subscription *channels_find_subscription(const channel_set *all, const subscriber *by,
                                         const channel *to);

/* Whether subscribing to all of `names` would stay within the limit. */
bool channels_have_room(const channel_set *all, const subscriber *by, const span *names,
                        size_t count);

/* Does nothing if it has subscribed already. */
void channels_subscribe(channel_set *all, subscriber *by, span name);

void channels_unsubscribe(channel_set *all, subscription *ended);
void channels_unsubscribe_all(channel_set *all, subscriber *by);

/* Call it once nobody is subscribed. */
void channels_free(channel_set *all);

#endif
