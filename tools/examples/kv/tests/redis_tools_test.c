/* kv under Redis's own clients. */
#include <signal.h>
#include <string.h>

#include "tests/support/fds.h"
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

TEST_EACH(redis_cli_subscribes_and_publishes, 2 * CHILD_BACKENDS)
{
    child kv = start_kv(child_backend(_i / 2), NULL);
    child cli;
    int fd = close_at_end(child_open(
        CLIENT("redis-cli", kv, _i % 2 ? "-3" : "-2", "subscribe", "news", "the weather"), &cli));
    hear(fd, "subscribe\nnews\n1\nsubscribe\nthe weather\n2\n");
    expect_output(CLIENT("redis-cli", kv, "publish", "sport", "none"), "0\n");
    expect_output(CLIENT("redis-cli", kv, "publish", "the weather", "light rain"), "1\n");
    hear(fd, "message\nthe weather\nlight rain\n");
    child_kill(&cli, SIGKILL);
    WAIT_UNTIL(child_run(CLIENT("redis-cli", kv, "publish", "news", "none")).output[0] == '0');
    child_stop(&kv);
}
