/* Takes each message to its subscribers' connections, as one copy that is lent to them all. */
#ifndef KV_BROKER_H
#define KV_BROKER_H

#include "tools/examples/kv/command.h"
#include "tools/examples/kv/log.h"
#include "tools/examples/kv/pace.h"
#include "tools/examples/kv/quota.h"

typedef struct {
    channel_set channels;
    quota_set quotas;
    commit_log *log;
    pace *pace;
    LIST_HEAD(, message) held; /* these wait for the log */
} broker;

/* A client, as the broker sees it. */
typedef struct {
    command_env env;
    courier courier;
    quota quota;
    broker *broker;
    tl_ctx *ctx;
} broker_client;

/* `limit` is for the messages, and again for the subscriptions. `log` may be zeroed. It, the pace
 * and the broker must outlive the loop, and broker_free comes after tl_loop_free. */
void broker_init(broker *self, commit_log *log, pace *messages, size_t limit, hash_seed seed);
void broker_free(broker *self);

/* Call these from on_open, with `env` and `quota` set up, and from on_close. */
void broker_join(tl_ctx *ctx, broker *self, broker_client *client);
void broker_leave(broker_client *client);

#endif
