#include "tools/examples/kv/command.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "tools/examples/kv/record.h"

/* Replies. */

static void reply_line(tl_buffer *replies, const char *type, span text)
{
    must_append(replies, span_of(type));
    must_append(replies, text);
    must_append(replies, span_of("\r\n"));
}

static void reply_number(tl_buffer *replies, const char *type, int64_t value)
{
    digits number;
    reply_line(replies, type, span_of_integer(value, &number));
}

static void reply_bulk(tl_buffer *replies, span value)
{
    reply_number(replies, "$", (int64_t)value.size);
    reply_line(replies, "", value);
}

void reply_error(tl_buffer *replies, const char *what, const char *detail)
{
    must_append(replies, span_of("-ERR "));
    reply_line(replies, what, span_of(detail));
}

/* The client's own bytes go back escaped: a newline would forge a reply, and a byte order mark
 * would leave its user wondering what is wrong with SET. */
static void reply_unknown(tl_buffer *replies, span name)
{
    must_append(replies, span_of("-ERR unknown command '"));
    for (size_t i = 0; i < name.size && i < 128; i++) {
        unsigned char byte = (unsigned char)name.data[i];
        char shown[sizeof "\\xff"];
        (void)snprintf(shown, sizeof shown, isprint(byte) ? "%c" : "\\x%02x", byte);
        must_append(replies, span_of(shown));
    }
    must_append(replies, span_of("'\r\n"));
}

/* Commands. Their `args` leave out the name. */

static void store(const command_env *env, span key, span value)
{
    table_set(env->keys, key, value);
    if (env->records)
        record_set(env->records, key, value);
}

static void run_ping(const command_env *env, const span *args, size_t count)
{
    if (count == 0)
        reply_line(env->replies, "+", span_of("PONG"));
    else
        reply_bulk(env->replies, args[0]);
}

static void run_get(const command_env *env, const span *args, size_t count)
{
    (void)count;
    span value;
    if (table_get(env->keys, args[0], &value))
        reply_bulk(env->replies, value);
    else
        reply_number(env->replies, "$", -1);
}

static void run_set(const command_env *env, const span *args, size_t count)
{
    if (count > 2) {
        reply_error(env->replies, "syntax error", ": SET takes a key, one value and no options");
        return;
    }
    store(env, args[0], args[1]);
    reply_line(env->replies, "+", span_of("OK"));
}

static void run_del(const command_env *env, const span *args, size_t count)
{
    int64_t deleted = 0;
    for (size_t i = 0; i < count; i++)
        deleted += table_delete(env->keys, args[i]);
    if (deleted > 0 && env->records)
        record_delete(env->records, args, count);
    reply_number(env->replies, ":", deleted);
}

static void run_incr(const command_env *env, const span *args, size_t count)
{
    (void)count;
    span text;
    int64_t value = 0;
    if (table_get(env->keys, args[0], &text) && !span_to_integer(text, &value)) {
        reply_error(env->replies, "value is not an integer or out of range", "");
    } else if (value == INT64_MAX) {
        reply_error(env->replies, "increment or decrement would overflow", "");
    } else {
        digits sum;
        store(env, args[0], span_of_integer(value + 1, &sum));
        reply_number(env->replies, ":", value + 1);
    }
}

typedef struct {
    const char *name;
    size_t least_args;
    size_t most_args;
    void (*run)(const command_env *env, const span *args, size_t count);
} command;

static const command commands[] = {
    {"get", 1, 1, run_get},        {"set", 2, SIZE_MAX, run_set}, {"incr", 1, 1, run_incr},
    {"del", 1, SIZE_MAX, run_del}, {"ping", 0, 1, run_ping},      {"echo", 1, 1, run_ping},
};

static const command *find_command(span name)
{
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        if (strlen(commands[i].name) == name.size &&
            strncasecmp(commands[i].name, name.data, name.size) == 0)
            return &commands[i];
    }
    return NULL;
}

void command_run(const command_env *env, const span *args, size_t count)
{
    const command *found = find_command(args[0]);
    if (!found) {
        reply_unknown(env->replies, args[0]);
    } else if (count - 1 < found->least_args || count - 1 > found->most_args) {
        char name[32];
        (void)snprintf(name, sizeof name, "'%s' command", found->name);
        reply_error(env->replies, "wrong number of arguments for ", name);
    } else {
        found->run(env, args + 1, count - 1);
    }
}
