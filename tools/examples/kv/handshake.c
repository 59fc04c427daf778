#include "tools/examples/kv/handshake.h"

#include <stdio.h>
#include <string.h>

#include "tools/examples/kv/reply.h"

/* Clients choose their commands by this. It is the first Redis that had HELLO. */
#define VERSION "6.0.0"

/* Of kv's replies, only this one, nil and those of subscriptions differ between the protocol's two
 * versions. */
static void describe_server(const command_env *env)
{
    static const char *const words[] = {"server",     "kv",   "version", VERSION, "mode",
                                        "standalone", "role", "master",  "proto"};
    const size_t count = sizeof words / sizeof *words;
    const int64_t pairs = (int64_t)(count + 1) / 2;
    reply_number(env->replies, env->resp3 ? '%' : '*', env->resp3 ? pairs : 2 * pairs);
    for (size_t i = 0; i < count; i++)
        reply_bulk(env->replies, span_of(words[i]));
    reply_number(env->replies, ':', env->resp3 ? 3 : 2);
}

void run_hello(command_env *env, const span *args, size_t count)
{
    int64_t version = env->resp3 ? 3 : 2;
    if (count > 0 && !(span_to_integer(args[0], &version) && (version == 2 || version == 3))) {
        reply_literal(env->replies, "-NOPROTO unsupported protocol version\r\n");
    } else if (count > 1 && !(count == 3 && span_is_word(args[1], "setname"))) {
        reply_error(env->replies, "HELLO takes only SETNAME: kv has no authentication", "");
    } else {
        env->resp3 = version == 3;
        describe_server(env);
    }
}

/* Nothing lists the clients, so what they say of themselves is not kept. */
void run_client(command_env *env, const span *args, size_t count)
{
    (void)count;
    if (span_is_word(args[0], "setname") || span_is_word(args[0], "setinfo"))
        reply_literal(env->replies, "+OK\r\n");
    else
        reply_unknown(env->replies, "subcommand", args[0]);
}

void run_select(command_env *env, const span *args, size_t count)
{
    (void)count;
    if (span_is_word(args[0], "0"))
        reply_literal(env->replies, "+OK\r\n");
    else
        reply_error(env->replies, "DB index is out of range", ": kv has only database 0");
}

void run_info(command_env *env, const span *args, size_t count)
{
    (void)args, (void)count;
    char text[256] = "# Server\r\nserver_name:kv\r\nredis_version:" VERSION "\r\n"
                     "redis_mode:standalone\r\nrole:master\r\nloading:0\r\n";
    const rewrite_control *rewrite = env->rewrite;
    size_t size = strlen(text);
    if (rewrite)
        (void)snprintf(text + size, sizeof text - size,
                       "\r\n# Persistence\r\naof_enabled:1\r\naof_rewrite_in_progress:%d\r\n"
                       "aof_last_bgrewrite_status:%s\r\naof_rewrites:%zu\r\n",
                       rewrite->running, rewrite->last_failed ? "err" : "ok", rewrite->completed);
    reply_bulk(env->replies, span_of(text));
}

void run_quit(command_env *env, const span *args, size_t count)
{
    (void)args, (void)count;
    reply_literal(env->replies, "+OK\r\n");
    env->quit = true;
}
