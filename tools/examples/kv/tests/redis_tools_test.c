/* kv under Redis's own clients. */
#include <string.h>

#include "tools/examples/kv/tests/talk.h"

#define CLIENT(program, kv, ...) ARGS(program, "-h", "127.0.0.1", "-p", (kv).port, __VA_ARGS__)

static void expect_output(const char *const *args, const char *text)
{
    child_outcome outcome = child_run(args);
    ck_assert_msg(outcome.exit_code != 127, "%s is missing (Debian: redis-tools)", args[0]);
    ck_assert_msg(outcome.exit_code == 0 && strstr(outcome.output, text),
                  "expected \"%s\", not status %d and: %.500s", text, outcome.exit_code,
                  outcome.output);
}

#define BENCHMARK(kv, ...) CLIENT("redis-benchmark", kv, "-c", "200", "--csv", __VA_ARGS__)

TEST_EACH(every_incr_of_redis_benchmark_is_counted_once, 2 * CHILD_BACKENDS)
{
    child kv = start_kv(child_backend(_i / 2), _i % 2 ? fresh_path() : NULL);
    expect_output(BENCHMARK(kv, "-t", "ping,set,get,incr", "-n", "6400", "-P", "16"), "\"INCR\"");
    converse(&kv, "GET counter:__rand_int__\n", "$4\r\n6400\r\n");
    expect_output(BENCHMARK(kv, "-t", "incr", "-n", "1000", "-k", "0"), "\"INCR\"");
    converse(&kv, "GET counter:__rand_int__\n", "$4\r\n7400\r\n");
    child_stop(&kv);
}

TEST_EACH(redis_cli_is_understood, CHILD_BACKENDS)
{
    child kv = start_kv(child_backend(_i), NULL);
    expect_output(CLIENT("redis-cli", kv, "set", "a key", "a value"), "OK\n");
    expect_output(CLIENT("redis-cli", kv, "get", "a key"), "a value\n");
    expect_output(CLIENT("redis-cli", kv, "-r", "3", "incr", "n"), "1\n2\n3\n");
    expect_output(CLIENT("redis-cli", kv, "flushall"), "ERR unknown command 'flushall'");
    child_stop(&kv);
}
