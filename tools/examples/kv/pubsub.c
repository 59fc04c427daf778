#include "tools/examples/kv/pubsub.h"

#include "tools/examples/kv/reply.h"

/* Messages and confirmations have three parts, of which this writes the first. */
static void begin_push(tl_buffer *out, bool resp3, const char *kind)
{
    reply_number(out, resp3 ? '>' : '*', 3);
    reply_bulk(out, span_of(kind));
}

static void confirm(const command_env *env, const char *kind, span name, size_t left)
{
    begin_push(env->replies, env->resp3, kind);
    reply_bulk(env->replies, name);
    reply_number(env->replies, ':', (int64_t)left);
}

void run_subscribe(command_env *env, const span *args, size_t count)
{
    if (!channels_have_room(env->channels, &env->subscriber, args, count)) {
        reply_error(env->replies, "too many subscriptions",
                    ": those of all clients must fit in --client-memory");
        return;
    }
    for (size_t i = 0; i < count; i++) {
        channels_subscribe(env->channels, &env->subscriber, args[i]);
        confirm(env, "subscribe", args[i], env->subscriber.count);
    }
}

static void unsubscribe_from(command_env *env, span name)
{
    subscription *found = channels_find_subscription(env->channels, &env->subscriber,
                                                     channels_find(env->channels, name));
    if (found)
        channels_unsubscribe(env->channels, found);
    confirm(env, "unsubscribe", name, env->subscriber.count);
}

static void unsubscribe_from_all(command_env *env)
{
    size_t left = env->subscriber.count;
    if (left == 0) {
        begin_push(env->replies, env->resp3, "unsubscribe");
        reply_nil(env->replies, env->resp3);
        reply_number(env->replies, ':', 0);
    }
    const subscription *one;
    TAILQ_FOREACH(one, &env->subscriber.subscriptions, of_subscriber)
    confirm(env, "unsubscribe", channel_name(one->to), --left);
    channels_unsubscribe_all(env->channels, &env->subscriber);
}

void run_unsubscribe(command_env *env, const span *args, size_t count)
{
    if (count == 0)
        unsubscribe_from_all(env);
    for (size_t i = 0; i < count; i++)
        unsubscribe_from(env, args[i]);
}

static bool is_subscribed(const command_env *env, const channel *to)
{
    return channels_find_subscription(env->channels, &env->subscriber, to) != NULL;
}

static bool has_others(const command_env *env, const channel *to)
{
    return to && (to->count > 1 || !is_subscribed(env, to));
}

static size_t send_to_others(const command_env *env, const channel *to, span payload)
{
    tl_buffer head = {0};
    begin_push(&head, false, "message");
    reply_bulk(&head, channel_name(to));
    reply_number(&head, '$', (int64_t)payload.size);
    size_t count = env->courier->send(env->courier, to, span_in(&head), payload);
    tl_buffer_free(&head);
    return count;
}

/* The client's own copy has to take its place among its replies, but not inside that of an EXEC. */
static void send_to_self(command_env *env, span name, span payload)
{
    tl_buffer *out = env->multi.open ? &env->multi.messages : env->replies;
    begin_push(out, env->resp3, "message");
    reply_bulk(out, name);
    reply_bulk(out, payload);
}

void run_publish(command_env *env, const span *args, size_t count)
{
    (void)count;
    const channel *to = channels_find(env->channels, args[0]);
    size_t others = has_others(env, to) ? send_to_others(env, to, args[1]) : 0;
    bool hears_itself = is_subscribed(env, to);
    reply_number(env->replies, ':', (int64_t)(others + hears_itself));
    if (hears_itself)
        send_to_self(env, args[0], args[1]);
}
