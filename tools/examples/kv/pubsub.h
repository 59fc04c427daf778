/* Publishing and subscribing. The run_ functions are entries in the table of commands, and their
 * `args` leave out the name. */
#ifndef KV_PUBSUB_H
#define KV_PUBSUB_H

#include "tools/examples/kv/command.h"

void run_subscribe(command_env *env, const span *args, size_t count);
void run_unsubscribe(command_env *env, const span *args, size_t count);
void run_publish(command_env *env, const span *args, size_t count);

/* Version 2 of the protocol cannot tell a reply from a message, so a client of it that has
 * subscribed may use only the commands whose replies look like messages. */
static inline bool only_listens(const command_env *env)
{
    return env->subscriber.count > 0 && !env->resp3;
}

#endif
