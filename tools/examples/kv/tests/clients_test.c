/* What real clients send, as it was recorded, and what they need in reply. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/fds.h"
#include "tools/examples/kv/reply.h"
#include "tools/examples/kv/tests/talk.h"

#define OK "+OK\r\n"
#define SERVER                                                                                     \
    "# Server\r\nserver_name:kv\r\nredis_version:6.0.0\r\nredis_mode:standalone\r\n"               \
    "role:master\r\nloading:0\r\n"
#define PERSISTENCE                                                                                \
    "\r\n# Persistence\r\naof_enabled:1\r\naof_rewrite_in_progress:0\r\n"                          \
    "aof_last_bgrewrite_status:ok\r\naof_rewrites:0\r\n"
#define INFO "%s"
#define HELLO(head, version)                                                                       \
    head "\r\n$6\r\nserver\r\n$2\r\nkv\r\n$7\r\nversion\r\n$5\r\n6.0.0\r\n$4\r\nmode\r\n"          \
         "$10\r\nstandalone\r\n$4\r\nrole\r\n$6\r\nmaster\r\n$5\r\nproto\r\n:" version "\r\n"
#define UNKNOWN(what) "-ERR unknown " what "\r\n"

/* Each request is given as its words, and sent as an array. */
static const struct {
    const char *client, *requests, *replies;
} sessions[] = {
    {"ioredis 5", "client SETINFO LIB-NAME ioredis;client SETINFO LIB-VER 5.11.1;info;get k;quit",
     OK OK INFO "$-1\r\n" OK},
    {"ioredis 6",
     "hello 3;client SETINFO LIB-VER 6.2.0;client SETINFO LIB-NAME ioredis;"
     "client MAINT_NOTIFICATIONS ON moving-endpoint-type internal-ip;info;get k;quit",
     HELLO("%5", "3") OK OK UNKNOWN("subcommand 'MAINT_NOTIFICATIONS'") INFO "_\r\n" OK},
    {"node-redis 6",
     "HELLO 3;CLIENT SETINFO LIB-VER 6.4.0;CLIENT SETINFO LIB-NAME node-redis;"
     "CLIENT MAINT_NOTIFICATIONS ON moving-endpoint-type external-ip;GET k;QUIT",
     HELLO("%5", "3") OK OK UNKNOWN("subcommand 'MAINT_NOTIFICATIONS'") "_\r\n" OK},
    {"redis-py 4", "CLIENT SETNAME me;SELECT 0;MULTI;SET k 1;INCRBY k 1;GET k;EXEC;QUIT",
     OK OK OK "+QUEUED\r\n+QUEUED\r\n+QUEUED\r\n*3\r\n" OK ":2\r\n$1\r\n2\r\n" OK},
    {"one that changes its mind", "HELLO 3 SETNAME me;HELLO;HELLO 2;GET k;QUIT;SET k late",
     HELLO("%5", "3") HELLO("%5", "3") HELLO("*10", "2") "$-1\r\n" OK},
};

static void append_array(tl_buffer *to, char *words)
{
    int64_t count = 1;
    for (const char *at = words; *at; at++)
        count += *at == ' ';
    reply_number(to, '*', count);
    while (words)
        reply_bulk(to, span_of(strsep(&words, " ")));
}

TEST_EACH(a_client_gets_through_its_handshake_and_quits, 2 * COUNT_OF(sessions))
{
    child kv = start_kv("epoll", _i % 2 ? fresh_path() : NULL);
    char text[256];
    (void)snprintf(text, sizeof text, "%s", sessions[_i / 2].requests);
    tl_buffer requests = {0};
    for (char *unconsumed = text; unconsumed;)
        append_array(&requests, strsep(&unconsumed, ";"));

    int fd = close_at_end(child_connect(&kv));
    send_all(fd, requests.data, requests.size);
    tl_buffer_free(&requests);
    char replies[512];
    (void)snprintf(replies, sizeof replies, sessions[_i / 2].replies,
                   _i % 2 ? BULK(199, SERVER PERSISTENCE) : BULK(94, SERVER));
    hear(fd, replies);
    expect_closed(fd);
    child_stop(&kv);
}

#define BODY "\r\n\r\nSET k body\r\n*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$4\r\nbody\r\n"

static const struct {
    const char *request, *replies;
} web_requests[] = {
    {"POST / HTTP/1.1\r\nHost: localhost" BODY, ""},
    {"pOsT / HTTP/1.0" BODY, ""},
    {"PUT / HTTP/1.1\r\nHost: localhost" BODY, UNKNOWN("command 'PUT'")},
    {"PUT / HTTP/1.1\r\nHOST:localhost:6379" BODY, UNKNOWN("command 'PUT'")},
    {"*1\r\n$4\r\nPOST" BODY, ""},
    {"MULTI\r\nhost: a" BODY "EXEC\r\n", OK},
    {"SET other 1\r\nPOST /" BODY, OK},
};

/* The round trip on another connection gives kv the time to read the first piece by itself. */
TEST_EACH(no_body_of_an_http_request_runs_however_it_is_cut, 2 * CHILD_BACKENDS)
{
    child kv = start_kv(child_backend(_i / 2), _i % 2 ? fresh_path() : NULL);
    for (int i = 0; i < COUNT_OF(web_requests); i++) {
        const char *request = web_requests[i].request;
        for (size_t cut = 0; cut < (size_t)(strstr(request, BODY) - request) + 8; cut++) {
            int fd = child_connect(&kv);
            send_all(fd, request, cut);
            converse(&kv, "PING\n", "+PONG\r\n");
            (void)send(fd, request + cut, strlen(request + cut), MSG_NOSIGNAL);
            hear(fd, web_requests[i].replies);
            expect_closed(fd);
            close(fd);
        }
        converse(&kv, "GET k\n", "$-1\r\n");
    }
    converse(&kv, "SET post host:\nGET post\n", OK "$5\r\nhost:\r\n");
    child_stop(&kv);
}

/* Most of the replies are still in kv's kernel when it closes, and more requests keep coming. */
TEST_EACH(a_stop_signal_loses_no_reply_to_a_committed_write, CHILD_BACKENDS)
{
    static char text[32 * 1024];
    const char *path = fresh_path();
    child kv = start_kv(child_backend(_i), path);
    int fd = close_at_end(child_connect(&kv));
    SYS(setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){64 * 1024}, sizeof(int)));
    (void)sprintf(text, "SET large %030000d\n", 0);
    say(fd, text);
    hear(fd, OK);
    char *end = text;
    for (int i = 0; i < 32; i++)
        end = stpcpy(end, "GET large\nINCR n\n");
    say(fd, text);
    await_fd(fd, POLLIN);

    int idle = close_at_end(child_connect(&kv)); /* its close shows that the stop has begun */
    say(idle, "PING\n");
    hear(idle, "+PONG\r\n");
    SYS(kill(kv.pid, SIGTERM));
    expect_closed(idle);
    int acknowledged = 0;
    for (ssize_t size = 1; size > 0;) {
        (void)send(fd, "INCR n\n", strlen("INCR n\n"), MSG_NOSIGNAL);
        size = recv(fd, text, sizeof text, 0);
        for (ssize_t i = 0; i < size; i++)
            acknowledged += text[i] == ':';
    }
    ck_assert_int_eq(child_kill(&kv, 0), 0);
    ck_assert_int_ge(acknowledged, 32);

    kv = start_kv(child_backend(_i), path);
    (void)sprintf(text, ":%d\r\n", acknowledged + 1);
    converse(&kv, "INCR n\n", text);
    child_stop(&kv);
}
