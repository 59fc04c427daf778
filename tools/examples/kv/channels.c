#include "tools/examples/kv/channels.h"

#include <assert.h>
#include <string.h>

typedef struct {
    const subscriber *by;
    const channel *to;
} subscription_key;

/* A value in either table. */
typedef union {
    channel *channel;
    subscription *subscription;
} reference;

#define BYTES_OF(object) ((span){(const char *)&(object), sizeof(object)})

static reference look_up(const table *in, span key)
{
    reference found = {0};
    span value;
    if (table_get(in, key, &value))
        memcpy(&found, value.data, sizeof found);
    return found;
}

/* About what a channel's first subscription takes, in two records and two entries of a table. */
static size_t cost_of(span name)
{
    return 256 + 2 * name.size;
}

span channel_name(const channel *named)
{
    return (span){named->name, named->name_size};
}

channel *channels_find(const channel_set *all, span name)
{
    return look_up(&all->by_name, name).channel;
}

subscription *channels_find_subscription(const channel_set *all, const subscriber *by,
                                         const channel *to)
{
    const subscription_key key = {by, to};
    return to && by->count > 0 ? look_up(&all->subscriptions, BYTES_OF(key)).subscription : NULL;
}

bool channels_have_room(const channel_set *all, const subscriber *by, const span *names,
                        size_t count)
{
    size_t bytes = all->bytes;
    for (size_t i = 0; i < count && bytes <= all->limit; i++) {
        if (!channels_find_subscription(all, by, channels_find(all, names[i])))
            bytes += cost_of(names[i]);
    }
    return bytes <= all->limit;
}

static channel *add_channel(channel_set *all, span name)
{
    channel *added = must_realloc(NULL, sizeof *added + name.size);
    *added = (channel){.name_size = name.size};
    memcpy(added->name, name.data, name.size);
    const reference value = {.channel = added};
    table_set(&all->by_name, name, BYTES_OF(value));
    return added;
}

void channels_subscribe(channel_set *all, subscriber *by, span name)
{
    channel *to = channels_find(all, name);
    if (channels_find_subscription(all, by, to))
        return;
    if (!to)
        to = add_channel(all, name);
    if (by->count == 0)
        TAILQ_INIT(&by->subscriptions);

    subscription *added = must_realloc(NULL, sizeof *added);
    *added = (subscription){.to = to, .by = by};
    const subscription_key key = {by, to};
    const reference value = {.subscription = added};
    table_set(&all->subscriptions, BYTES_OF(key), BYTES_OF(value));
    LIST_INSERT_HEAD(&to->subscriptions, added, of_channel);
    TAILQ_INSERT_TAIL(&by->subscriptions, added, of_subscriber);
    to->count++;
    by->count++;
    all->bytes += cost_of(name);
}

void channels_unsubscribe(channel_set *all, subscription *ended)
{
    channel *to = ended->to;
    subscriber *by = ended->by;
    const subscription_key key = {by, to};
    table_delete(&all->subscriptions, BYTES_OF(key));
    LIST_REMOVE(ended, of_channel);
    TAILQ_REMOVE(&by->subscriptions, ended, of_subscriber);
    tl_free(ended);
    by->count--;
    all->bytes -= cost_of(channel_name(to));
    if (--to->count == 0) {
        table_delete(&all->by_name, channel_name(to));
        tl_free(to);
    }
}

void channels_unsubscribe_all(channel_set *all, subscriber *by)
{
    for (subscription *one = TAILQ_FIRST(&by->subscriptions), *next; one; one = next) {
        next = TAILQ_NEXT(one, of_subscriber);
        channels_unsubscribe(all, one);
    }
}

void channels_free(channel_set *all)
{
    assert(all->bytes == 0);
    table_free(&all->by_name);
    table_free(&all->subscriptions);
}
