/* hiredis's async API on thinloop: increments each key, in one pipeline, and prints the results. */
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/examples/hiredis/adapter.h"

static int unanswered;
static bool failed;

static void on_reply(redisAsyncContext *redis, void *data, void *key)
{
    const redisReply *reply = data;
    if (!reply)
        return; /* the connection has gone, which on_disconnect reports */
    if (reply->type == REDIS_REPLY_INTEGER)
        printf("%s: %lld\n", (const char *)key, reply->integer);
    else
        warnx("%s: %s", (const char *)key, reply->str ? reply->str : "not an integer");
    failed |= reply->type != REDIS_REPLY_INTEGER;
    if (--unanswered == 0)
        redisAsyncDisconnect(redis);
}

static void on_disconnect(const redisAsyncContext *redis, int status)
{
    if (status != REDIS_OK)
        warnx("%s", redis->errstr);
    failed |= status != REDIS_OK;
    tl_quit(redis->data);
}

/* A connection that was never made gets no disconnect callback. */
static void on_connect(const redisAsyncContext *redis, int status)
{
    if (status != REDIS_OK)
        on_disconnect(redis, status);
}

static void check(int result, const char *what)
{
    if (result < 0)
        errx(EXIT_FAILURE, "%s: %s", what, strerror(-result));
}

static void start(tl_ctx *ctx, const char *host, int port, char **keys)
{
    redisAsyncContext *redis = redisAsyncConnect(host, port);
    if (!redis || redis->err)
        errx(EXIT_FAILURE, "%s", redis ? redis->errstr : "out of memory");
    check(redis_attach(ctx, redis), "cannot watch the connection");
    redis->data = ctx;
    redisAsyncSetConnectCallback(redis, on_connect);
    redisAsyncSetDisconnectCallback(redis, on_disconnect);
    for (; *keys; keys++, unanswered++) {
        if (redisAsyncCommand(redis, on_reply, *keys, "INCR %s", *keys) != REDIS_OK)
            errx(EXIT_FAILURE, "cannot queue a command");
    }
}

int main(int argc, char **argv)
{
    char *end = NULL;
    long port = argc > 3 ? strtol(argv[2], &end, 10) : 0;
    if (port < 1 || port > UINT16_MAX || *end)
        errx(2, "usage: %s HOST PORT KEY...", argv[0]);
    (void)signal(SIGPIPE, SIG_IGN); /* hiredis sends with write(2) */

    tl_loop *loop = NULL;
    check(tl_loop_new(NULL, &loop), "cannot make a loop");
    start(tl_loop_ctx(loop), argv[1], (int)port, argv + 3);
    check(tl_loop_run(loop), "the loop failed");
    tl_loop_free(loop);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
