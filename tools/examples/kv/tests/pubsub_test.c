/* What SUBSCRIBE, UNSUBSCRIBE and PUBLISH say. */
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/fds.h"
#include "tools/examples/kv/record.h"
#include "tools/examples/kv/tests/talk.h"

#define OK "+OK\r\n"
#define QUEUED "+QUEUED\r\n"
#define PONG(size, text) "*2\r\n" BULK(4, "pong") BULK(size, text)
#define REFUSAL(name)                                                                              \
    "Can't execute '" name                                                                         \
    "': only SUBSCRIBE / UNSUBSCRIBE / PING / QUIT are allowed in this context\r\n"
#define NOT_NOW(name) "-ERR " REFUSAL(name)
#define WRONG_COUNT(name) "-ERR wrong number of arguments for '" name "' command\r\n"
#define A JOINED(1, "a", 1)

static const struct {
    const char *requests, *replies;
} sessions[] = {
    {"subscribe a b a\nSUBSCRIBE b\n", A JOINED(1, "b", 2) JOINED(1, "a", 2) JOINED(1, "b", 2)},
    {"SUBSCRIBE a A \"\"\n", A JOINED(1, "A", 2) JOINED(0, "", 3)},
    {"UNSUBSCRIBE\n", "*3\r\n" BULK(11, "unsubscribe") "$-1\r\n:0\r\n"},
    {"UNSUBSCRIBE a b\n", LEFT(1, "a", 0) LEFT(1, "b", 0)},
    {"SUBSCRIBE a\nUNSUBSCRIBE z a a\nGET k\n",
     A LEFT(1, "z", 1) LEFT(1, "a", 0) LEFT(1, "a", 0) "$-1\r\n"},
    {"SUBSCRIBE a b\nUNSUBSCRIBE\nPING\nSUBSCRIBE a\n",
     A JOINED(1, "b", 2) LEFT(1, "a", 1) LEFT(1, "b", 0) "+PONG\r\n" A},
    {"SUBSCRIBE a\nPING\nPING hi\nQUIT\nPING\n", A PONG(0, "") PONG(2, "hi") OK},
    {"SUBSCRIBE a\nGET k\nPUBLISH a x\nMULTI\nECHO x\n",
     A NOT_NOW("get") NOT_NOW("publish") NOT_NOW("multi") NOT_NOW("echo")},
    {"SUBSCRIBE a\nGET\nNONE\n", A WRONG_COUNT("get") "-ERR unknown command 'NONE'\r\n"},
    {"SUBSCRIBE\nPUBLISH a\nPUBLISH a b c\n",
     WRONG_COUNT("subscribe") WRONG_COUNT("publish") WRONG_COUNT("publish")},
    {"SUBSCRIBE a\nEXEC\n", A "-EXECABORT Transaction discarded because of: " REFUSAL("exec")},
    {"PUBLISH a x\n", ":0\r\n"},
    {"MULTI\nSUBSCRIBE a\nDISCARD\nPING\n", OK QUEUED OK "+PONG\r\n"},
    {"MULTI\nSUBSCRIBE a\nPUBLISH a x\nGET k\nEXEC\nGET k\n",
     OK QUEUED QUEUED QUEUED "*3\r\n" A ":1\r\n$-1\r\n" MESSAGE("a", "x") NOT_NOW("get")},
};

TEST(each_command_has_its_reply_and_none_is_logged)
{
    const char *path = fresh_path();
    child kv = start_kv("epoll", path);
    for (int i = 0; i < COUNT_OF(sessions); i++)
        converse(&kv, sessions[i].requests, sessions[i].replies);
    child_stop(&kv);
    struct stat log;
    SYS(stat(path, &log));
    ck_assert_int_eq(log.st_size, record_file_header().size + sizeof(log_mark));
}

static int ask(const child *kv, const char *requests, const char *replies)
{
    int fd = close_at_end(child_connect(kv));
    say(fd, requests);
    hear(fd, replies);
    return fd;
}

TEST_EACH(messages_reach_their_own_subscribers_in_order, 2 * CHILD_BACKENDS)
{
    child kv = start_kv(child_backend(_i / 2), _i % 2 ? fresh_path() : NULL);
    int one = ask(&kv, "SUBSCRIBE a a\n", A A);
    int both = ask(&kv, "SUBSCRIBE a b\n", A JOINED(1, "b", 2));
    converse(&kv, "PUBLISH a 1\nSET k v\nPUBLISH b 2\nMULTI\nPUBLISH a 3\nPUBLISH c 4\nEXEC\n",
             ":2\r\n" OK ":1\r\n" OK QUEUED QUEUED "*2\r\n:2\r\n:0\r\n");
    hear(both, MESSAGE("a", "1") MESSAGE("b", "2") MESSAGE("a", "3"));
    say(one, "QUIT\n");
    hear(one, MESSAGE("a", "1") MESSAGE("a", "3") OK);
    converse(&kv, "MULTI\nPUBLISH a 5\nDISCARD\nPUBLISH a 6\n", OK QUEUED OK ":1\r\n");
    hear(both, MESSAGE("a", "6"));
    child_stop(&kv);
    expect_closed(both);
}

#define HEAR_BYTES(fd, literal) hear_bytes(fd, (span){literal, sizeof(literal) - 1})

static void hear_bytes(int fd, span expected)
{
    char heard[128];
    recv_all(fd, heard, expected.size);
    EXPECT(memcmp(heard, expected.data, expected.size) == 0);
}

TEST(names_and_messages_may_be_any_bytes)
{
    child kv = start_kv("epoll", NULL);
    int fd = ask(&kv, "SUBSCRIBE \"a\\x00\\r\\n\"\n", "");
    HEAR_BYTES(fd, JOINED(4, "a\0\r\n", 1));
    converse(&kv, "PUBLISH a x\nPUBLISH \"a\\x00\\r\\n\" \"\\xff\\x00\"\n", ":0\r\n:1\r\n");
    HEAR_BYTES(fd, "*3\r\n" BULK(7, "message") BULK(4, "a\0\r\n") BULK(2, "\xff\0"));
    child_stop(&kv);
}

TEST(in_version_3_messages_are_pushed_and_every_command_works)
{
    child kv = start_kv("epoll", NULL);
    int fd = close_at_end(child_connect(&kv));
    say_hello(fd);
    say(fd, "UNSUBSCRIBE\nSUBSCRIBE a\nPING\nPUBLISH a 1\nMULTI\nPUBLISH a 2\nGET k\n");
    hear(fd, ">3\r\n" BULK(11, "unsubscribe") "_\r\n:0\r\n");
    hear(fd, ">3\r\n" BULK(9, "subscribe") BULK(1, "a") ":1\r\n");
    hear(fd, "+PONG\r\n:1\r\n" PUSHED("a", "1") OK QUEUED QUEUED);
    converse(&kv, "PUBLISH a 3\n", ":1\r\n");
    say(fd, "EXEC\n");
    hear(fd, PUSHED("a", "3") "*2\r\n:1\r\n_\r\n" PUSHED("a", "2"));
    child_stop(&kv);
}

TEST(a_subscribe_past_the_limit_is_refused_whole_until_there_is_room)
{
    static char request[64 * 1024];
    child kv = child_start("epoll", ARGS(KV, "--client-memory", "1"));
    char *end = stpcpy(request, "SUBSCRIBE");
    for (int i = 1000; i < 4000; i++)
        end += sprintf(end, " %d", i);
    stpcpy(end, "\nUNSUBSCRIBE 1000\n");
    int first = ask(&kv, request, JOINED(4, "1000", 1));
    int second = ask(&kv, request,
                     "-ERR too many subscriptions: those of all clients must fit in "
                     "--client-memory\r\n" LEFT(4, "1000", 0));
    SYS(shutdown(first, SHUT_WR));
    for (char discarded[4096]; SYS(recv(first, discarded, sizeof discarded, 0)) > 0;)
        continue;
    say(second, request);
    hear(second, JOINED(4, "1000", 1));
    child_stop(&kv);
}

enum {
    MANY = 200000
};

static void name_many(int fd, const char *command, bool adds)
{
    static char request[MANY * sizeof BULK(6, "123456")];
    char name[32];
    (void)sprintf(name, "$%zu\r\n%s\r\n", strlen(command), command);
    char *end = request + sprintf(request, "*%d\r\n%s", MANY + 1, name);
    for (int i = MANY; i-- > 0;)
        end += sprintf(end, BULK(6, "%06d"), i);
    say(fd, request);
    for (int i = MANY; i-- > 0;) {
        char reply[80];
        (void)sprintf(reply, "*3\r\n%s" BULK(6, "%06d") ":%d\r\n", name, i, adds ? MANY - i : i);
        hear(fd, reply);
    }
}

/* A search of the client's channels for each one would take minutes. */
TEST(one_client_may_have_very_many_channels)
{
    child kv = start_kv("epoll", NULL);
    int fd = close_at_end(child_connect(&kv));
    name_many(fd, "subscribe", true);
    name_many(fd, "unsubscribe", false);
    child_stop(&kv);
}
