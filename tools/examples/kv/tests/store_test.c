/* The table and the commands. */
#include <stdio.h>
#include <string.h>

#include "tests/support/test.h"
#include "tools/examples/kv/command.h"
#include "tools/examples/kv/hash.h"
#include "tools/examples/kv/request.h"

static table keys;
static tl_buffer records;

/* Runs one inline request, and returns its reply. */
static const char *run(const char *line)
{
    static request parsed;
    static tl_buffer replies;
    EXPECT(request_parse(&(request_progress){0}, span_of(line), &parsed) == REQUEST_WHOLE);
    static command_env env = {
        .keys = &keys, .records = &records, .replies = &replies, .reply_limit = SIZE_MAX};
    clear_buffer(&replies);
    command_run(&env, parsed.args, parsed.count);
    must_append(&replies, (span){"", 1});
    return replies.data;
}

static bool holds(span key, span expected)
{
    span value;
    return table_get(&keys, key, &value) && span_equals(value, expected);
}

/* The SipHash values are CPython's hash() of the same bytes, with PYTHONHASHSEED=0. */
TEST(the_hashes_are_the_standard_ones)
{
    ck_assert_uint_eq(crc32c(span_of("123456789")), 0xe3069283);
    ck_assert_uint_eq(siphash((hash_seed){0}, span_of("a")), 0x407448d2b89b1813);
    ck_assert_uint_eq(siphash((hash_seed){0}, span_of("a message of some length")),
                      0x7fb6ffc639279687);
    EXPECT(siphash((hash_seed){{1, 0}}, span_of("a")) != siphash((hash_seed){0}, span_of("a")));
    EXPECT(siphash((hash_seed){{0, 1}}, span_of("a")) != siphash((hash_seed){0}, span_of("a")));
}

TEST(the_table_keeps_its_keys_through_growth_overwrites_and_deletes)
{
    enum {
        COUNT = 9000
    };
    digits key;
    digits value;
    for (int i = 0; i < COUNT; i++)
        table_set(&keys, span_of_integer(i, &key), span_of(""));
    for (int i = 0; i < COUNT; i++) {
        if (i % 3 == 0)
            EXPECT(table_delete(&keys, span_of_integer(i, &key)));
        else
            table_set(&keys, span_of_integer(i, &key), span_of_integer(INT64_MIN + i, &value));
    }
    ck_assert_uint_eq(keys.count, COUNT - COUNT / 3);
    for (int i = 0; i < COUNT; i++)
        EXPECT(holds(span_of_integer(i, &key), span_of_integer(INT64_MIN + i, &value)) ==
               (i % 3 != 0));
}

#define NOT_AN_INTEGER "-ERR value is not an integer or out of range\r\n"
#define ARITY(name) "-ERR wrong number of arguments for '" name "' command\r\n"

static const struct {
    const char *request, *reply;
    bool logged;
} dialogue[] = {
    {"PING\n", "+PONG\r\n", false},
    {"ping hello\n", "$5\r\nhello\r\n", false},
    {"EcHo ''\n", "$0\r\n\r\n", false},
    {"GET k\n", "$-1\r\n", false},
    {"DEL k\n", ":0\r\n", false},
    {"SET k v\n", "+OK\r\n", true},
    {"GET K\n", "$-1\r\n", false},
    {"INCR k\n", NOT_AN_INTEGER, false},
    {"SET k w EX 10\n", "-ERR syntax error: SET takes a key, one value and no options\r\n", false},
    {"GET k\n", "$1\r\nv\r\n", false},
    {"INCR n\n", ":1\r\n", true},
    {"DEL k n k other\n", ":2\r\n", true},
    {"SET n -9223372036854775808\n", "+OK\r\n", true},
    {"INCR n\n", ":-9223372036854775807\r\n", true},
    {"SET n 9223372036854775806\n", "+OK\r\n", true},
    {"INCR n\n", ":9223372036854775807\r\n", true},
    {"INCR n\n", "-ERR increment or decrement would overflow\r\n", false},
    {"GET n\n", "$19\r\n9223372036854775807\r\n", false},
    {"INCRBY n -9223372036854775800\n", ":7\r\n", true},
    {"INCRBY n 1.5\n", NOT_AN_INTEGER, false},
    {"INCRBY n 9223372036854775801\n", "-ERR increment or decrement would overflow\r\n", false},
    {"EXEC\n", "-ERR EXEC without MULTI\r\n", false},
    {"DISCARD\n", "-ERR DISCARD without MULTI\r\n", false},
    {"MULTI\n", "+OK\r\n", false},
    {"MULTI\n", "-ERR MULTI calls can not be nested\r\n", false},
    {"INCR n\n", "+QUEUED\r\n", false},
    {"GET n\n", "+QUEUED\r\n", false},
    {"EXEC\n", "*2\r\n:8\r\n$1\r\n8\r\n", true},
    {"MULTI\n", "+OK\r\n", false},
    {"INCR n\n", "+QUEUED\r\n", false},
    {"DISCARD\n", "+OK\r\n", false},
    {"MULTI\n", "+OK\r\n", false},
    {"INCR n\n", "+QUEUED\r\n", false},
    {"GET\n", ARITY("get"), false},
    {"EXEC\n", "-EXECABORT Transaction discarded because of previous errors.\r\n", false},
    {"GET n\n", "$1\r\n8\r\n", false},
    {"SELECT 1\n", "-ERR DB index is out of range: kv has only database 0\r\n", false},
    {"HELLO 4\n", "-NOPROTO unsupported protocol version\r\n", false},
    {"HELLO 3 AUTH a b\n", "-ERR HELLO takes only SETNAME: kv has no authentication\r\n", false},
    {"GET nothing\n", "$-1\r\n", false},
    {"PING a b\n", ARITY("ping"), false},
    {"ECHO\n", ARITY("echo"), false},
    {"GET a b\n", ARITY("get"), false},
    {"SET a\n", ARITY("set"), false},
    {"DEL\n", ARITY("del"), false},
    {"INCR a 1\n", ARITY("incr"), false},
    {"GETSET a b\n", "-ERR unknown command 'GETSET'\r\n", false},
    {"\"a\\r\\n+OK\"\n", "-ERR unknown command 'a\\x0d\\x0a+OK'\r\n", false},
    {"\xef\xbb\xbfPING\n", "-ERR unknown command '\\xef\\xbb\\xbfPING'\r\n", false},
};

TEST(commands_answer_as_redis_does_and_log_only_changes)
{
    for (int i = 0; i < COUNT_OF(dialogue); i++) {
        size_t before = records.size;
        ck_assert_str_eq(run(dialogue[i].request), dialogue[i].reply);
        ck_assert_int_eq(records.size > before, dialogue[i].logged);
    }
}

TEST(incr_takes_only_the_plainest_integers)
{
    const char *others[] = {"",
                            "-",
                            "-0",
                            "01",
                            "+1",
                            " 1",
                            "1 ",
                            "1.0",
                            "0x1",
                            "9223372036854775808",
                            "-9223372036854775809"};
    for (int i = 0; i < COUNT_OF(others); i++) {
        table_set(&keys, span_of("n"), span_of(others[i]));
        ck_assert_str_eq(run("INCR n\n"), NOT_AN_INTEGER);
    }
}
