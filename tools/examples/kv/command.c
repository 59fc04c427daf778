#include "tools/examples/kv/command.h"

#include <stdio.h>

#include "tools/examples/kv/handshake.h"
#include "tools/examples/kv/pubsub.h"
#include "tools/examples/kv/record.h"
#include "tools/examples/kv/reply.h"
#include "tools/examples/kv/request.h"

typedef enum {
    READS,
    WRITES,   /* or has some other effect */
    CONTROLS, /* it runs at once, even inside a transaction */
} command_kind;

typedef enum {
    ORDINARY,
    LISTENING, /* it is also for a client that only listens */
} command_mode;

typedef struct {
    const char *name;
    size_t least_args;
    size_t most_args;
    command_kind kind;
    command_mode mode;
    void (*run)(command_env *env, const span *args, size_t count); /* without the name */
} command;

static const command *find_command(span name);

/* Keys and values. */

static void store(const command_env *env, span key, span value)
{
    table_set(env->keys, key, value);
    if (env->records)
        record_set(env->records, key, value);
}

static void run_ping(command_env *env, const span *args, size_t count)
{
    if (only_listens(env)) {
        reply_literal(env->replies, "*2\r\n$4\r\npong\r\n");
        reply_bulk(env->replies, count > 0 ? args[0] : span_of(""));
    } else if (count > 0) {
        reply_bulk(env->replies, args[0]);
    } else {
        reply_literal(env->replies, "+PONG\r\n");
    }
}

static void run_echo(command_env *env, const span *args, size_t count)
{
    (void)count;
    reply_bulk(env->replies, args[0]);
}

static void run_get(command_env *env, const span *args, size_t count)
{
    (void)count;
    span value;
    if (table_get(env->keys, args[0], &value))
        reply_bulk(env->replies, value);
    else
        reply_nil(env->replies, env->resp3);
}

static void run_set(command_env *env, const span *args, size_t count)
{
    if (count > 2) {
        reply_error(env->replies, "syntax error", ": SET takes a key, one value and no options");
        return;
    }
    store(env, args[0], args[1]);
    reply_literal(env->replies, "+OK\r\n");
}

static void run_del(command_env *env, const span *args, size_t count)
{
    int64_t deleted = 0;
    for (size_t i = 0; i < count; i++)
        deleted += table_delete(env->keys, args[i]);
    if (deleted > 0 && env->records)
        record_delete(env->records, args, count);
    reply_number(env->replies, ':', deleted);
}

static void run_incr(command_env *env, const span *args, size_t count)
{
    span text;
    int64_t value = 0;
    int64_t step = 1;
    if ((count > 1 && !span_to_integer(args[1], &step)) ||
        (table_get(env->keys, args[0], &text) && !span_to_integer(text, &value))) {
        reply_error(env->replies, "value is not an integer or out of range", "");
    } else if (__builtin_add_overflow(value, step, &value)) {
        reply_error(env->replies, "increment or decrement would overflow", "");
    } else {
        digits sum;
        store(env, args[0], span_of_integer(value, &sum));
        reply_number(env->replies, ':', value);
    }
}

static void run_bgrewriteaof(command_env *env, const span *args, size_t count)
{
    (void)args, (void)count;
    if (!env->rewrite) {
        reply_error(env->replies, "there is no log to rewrite", ": start kv with --log");
    } else if (env->rewrite->running) {
        reply_error(env->replies, "Background append only file rewriting already in progress", "");
    } else {
        env->rewrite->start(env->rewrite);
        reply_literal(env->replies, "+Background append only file rewriting started\r\n");
    }
}

/* Transactions, in which redis-py wraps every pipeline unless it is told not to. */

void command_discard(command_env *env)
{
    tl_buffer_free(&env->multi.requests);
    tl_buffer_free(&env->multi.messages);
    env->multi = (transaction){0};
}

static void run_multi(command_env *env, const span *args, size_t count)
{
    (void)args, (void)count;
    if (env->multi.open)
        reply_error(env->replies, "MULTI calls can not be nested", "");
    else
        reply_literal(env->replies, "+OK\r\n");
    env->multi.open = true;
}

/* A request is encoded just as a reply is. */
static void enqueue(command_env *env, const span *args, size_t count)
{
    reply_number(&env->multi.requests, '*', (int64_t)count);
    for (size_t i = 0; i < count; i++)
        reply_bulk(&env->multi.requests, args[i]);
    env->multi.count++;
    reply_literal(env->replies, "+QUEUED\r\n");
}

/* A client whose replies pass the limit will be dropped, but its writes and messages are still made
 * whole. */
static void run_queued(command_env *env)
{
    static request parsed;
    reply_number(env->replies, '*', (int64_t)env->multi.count);
    for (span rest = span_in(&env->multi.requests);
         request_parse(&(request_progress){0}, rest, &parsed) == REQUEST_WHOLE;
         rest = span_from(rest, parsed.size)) {
        const command *found = find_command(parsed.args[0]);
        if (found->kind == WRITES || env->replies->size <= env->reply_limit)
            found->run(env, parsed.args + 1, parsed.count - 1);
        else
            env->quit = true;
    }
    must_append(env->replies, span_in(&env->multi.messages));
}

static void run_exec(command_env *env, const span *args, size_t count)
{
    (void)args, (void)count;
    if (!env->multi.open)
        reply_error(env->replies, "EXEC without MULTI", "");
    else if (env->multi.spoiled)
        reply_literal(env->replies,
                      "-EXECABORT Transaction discarded because of previous errors.\r\n");
    else
        run_queued(env);
    command_discard(env);
}

static void run_discard(command_env *env, const span *args, size_t count)
{
    (void)args, (void)count;
    if (env->multi.open)
        reply_literal(env->replies, "+OK\r\n");
    else
        reply_error(env->replies, "DISCARD without MULTI", "");
    command_discard(env);
}

/* Dispatch. */

/* clang-format off */
static const command commands[] = {
    {"get",          1, 1,        READS,    ORDINARY,  run_get},
    {"set",          2, SIZE_MAX, WRITES,   ORDINARY,  run_set},
    {"incr",         1, 1,        WRITES,   ORDINARY,  run_incr},
    {"incrby",       2, 2,        WRITES,   ORDINARY,  run_incr},
    {"del",          1, SIZE_MAX, WRITES,   ORDINARY,  run_del},
    {"ping",         0, 1,        READS,    LISTENING, run_ping},
    {"echo",         1, 1,        READS,    ORDINARY,  run_echo},
    {"multi",        0, 0,        CONTROLS, ORDINARY,  run_multi},
    {"exec",         0, 0,        CONTROLS, ORDINARY,  run_exec},
    {"discard",      0, 0,        CONTROLS, ORDINARY,  run_discard},
    {"publish",      2, 2,        WRITES,   ORDINARY,  run_publish},
    {"hello",        0, SIZE_MAX, READS,    ORDINARY,  run_hello},
    {"client",       1, SIZE_MAX, READS,    ORDINARY,  run_client},
    {"select",       1, 1,        READS,    ORDINARY,  run_select},
    {"info",         0, SIZE_MAX, READS,    ORDINARY,  run_info},
    {"quit",         0, SIZE_MAX, CONTROLS, LISTENING, run_quit},
    {"subscribe",    1, SIZE_MAX, READS,    LISTENING, run_subscribe},
    {"unsubscribe",  0, SIZE_MAX, READS,    LISTENING, run_unsubscribe},
    {"bgrewriteaof", 0, 0,        WRITES,   ORDINARY,  run_bgrewriteaof},
};
/* clang-format on */

static const command *find_command(span name)
{
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        if (span_is_word(name, commands[i].name))
            return &commands[i];
    }
    return NULL;
}

/* Any web page can make a browser send a request here, and each line of its body would be run.
 * One of these two always comes before the body. */
static bool is_http(span name)
{
    const size_t host = sizeof "host:" - 1;
    return span_is_word(name, "post") ||
           (name.size >= host && span_is_word((span){name.data, host}, "host:"));
}

static void refuse(command_env *env, span name, const command *found)
{
    if (found) {
        char which[32];
        (void)snprintf(which, sizeof which, "'%s' command", found->name);
        reply_error(env->replies, "wrong number of arguments for ", which);
    } else if (is_http(name)) {
        env->quit = true;
    } else {
        reply_unknown(env->replies, "command", name);
    }
    env->multi.spoiled = env->multi.open;
}

static void refuse_listener(const command_env *env, const command *found)
{
    if (found->run == run_exec)
        reply_literal(env->replies, "-EXECABORT Transaction discarded because of: Can't execute '");
    else
        reply_literal(env->replies, "-ERR Can't execute '");
    must_append(env->replies, span_of(found->name));
    reply_literal(env->replies,
                  "': only SUBSCRIBE / UNSUBSCRIBE / PING / QUIT are allowed in this context\r\n");
}

void command_run(command_env *env, const span *args, size_t count)
{
    const command *found = find_command(args[0]);
    if (!found || count - 1 < found->least_args || count - 1 > found->most_args)
        refuse(env, args[0], found);
    else if (only_listens(env) && found->mode != LISTENING)
        refuse_listener(env, found);
    else if (env->multi.open && found->kind != CONTROLS)
        enqueue(env, args, count);
    else
        found->run(env, args + 1, count - 1);
}
