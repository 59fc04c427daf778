/* Subscribers that read slowly or not at all, and what their messages take. */
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/fds.h"
#include "tools/examples/kv/reply.h"
#include "tools/examples/kv/tests/talk.h"
#include "tools/examples/service/tests/resident.h"

#define SERVER_TEST(name) TEST_EACH(name, CHILD_BACKENDS)

enum {
    KIB = 1024,
    MIB = 1024 * KIB,
};

static child kv;
static char payload[4 * MIB];

static void start_with(int backend, const char *mebibytes, bool logging)
{
    for (size_t i = 0; i < sizeof payload; i++)
        payload[i] = (char)(i % 251);
    kv = child_start(child_backend(backend), ARGS(KV, "--client-memory", mebibytes,
                                                  logging ? "--log" : NULL, fresh_path()));
}

/* Its kernel takes few of the messages. */
static int subscribe_to(char name, bool resp3)
{
    int fd = close_at_end(child_connect(&kv));
    SYS(setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){128 * KIB}, sizeof(int)));
    if (resp3)
        say_hello(fd);
    char text[64];
    (void)sprintf(text, "SUBSCRIBE %c\n", name);
    say(fd, text);
    (void)sprintf(text, JOINED(1, "%c", 1), name);
    text[0] = resp3 ? '>' : '*';
    hear(fd, text);
    return fd;
}

static bool was_dropped(int fd)
{
    return poll_now(fd, POLLHUP) & POLLHUP;
}

/* Messages of one size, sent as one pipeline. */
typedef struct {
    char name;
    int count;
    size_t size;
    const char *before, *after; /* optional requests, for a log or a transaction */
} flood;

/* Each message differs from those around it. */
static void encode(tl_buffer *out, const char *word, const flood *messages, int index)
{
    reply_number(out, '*', 3);
    reply_bulk(out, span_of(word));
    reply_bulk(out, (span){&messages->name, 1});
    reply_bulk(out, (span){payload + index % 251, messages->size});
}

/* Returns once kv has answered every request. */
static void publish(const flood *messages)
{
    int fd = child_connect(&kv);
    tl_buffer requests = {0};
    say(fd, messages->before ? messages->before : "");
    for (int i = 0; i < messages->count; i++) {
        encode(&requests, "PUBLISH", messages, i);
        if (requests.size >= MIB || i == messages->count - 1) {
            send_all(fd, requests.data, requests.size);
            tl_buffer_free(&requests);
        }
    }
    say(fd, messages->after ? messages->after : "");
    SYS(shutdown(fd, SHUT_WR));
    for (char replies[4 * KIB]; SYS(recv(fd, replies, sizeof replies, 0)) > 0;)
        continue;
    close(fd);
}

static void hear_message(int fd, const flood *messages, int index, bool resp3)
{
    static char heard[sizeof payload + KIB];
    tl_buffer expected = {0};
    encode(&expected, "message", messages, index);
    recv_all(fd, heard, expected.size);
    EXPECT(heard[0] == (resp3 ? '>' : '*'));
    EXPECT(memcmp(heard + 1, expected.data + 1, expected.size - 1) == 0);
    tl_buffer_free(&expected);
}

static void hear_all(int fd, const flood *messages, bool resp3)
{
    for (int i = 0; i < messages->count; i++)
        hear_message(fd, messages, i, resp3);
}

/* Copied, or counted for each subscriber, this would be far more than the limit. */
SERVER_TEST(a_message_is_in_memory_once_however_many_have_yet_to_read_it)
{
    start_with(_i, "64", false);
    int subscribers[SANITIZED ? 24 : 64];
    for (int i = 0; i < COUNT_OF(subscribers); i++)
        subscribers[i] = subscribe_to('a', i % 2);
    flood messages = {'a', .count = 8, .size = MIB};
    publish(&messages);
    for (int i = 0; i < COUNT_OF(subscribers); i++)
        hear_all(subscribers[i], &messages, i % 2);
    expect_resident_under(&kv, 32);
    child_stop(&kv);
}

static bool has_no_subscriber(int publisher)
{
    char reply[sizeof ":0\r\n"] = "";
    say(publisher, "PUBLISH a x\n");
    recv_all(publisher, reply, sizeof reply - 1);
    return reply[1] == '0';
}

/* Unread replies of that size would make its requests wait. */
SERVER_TEST(unread_messages_do_not_count_as_replies)
{
    start_with(_i, "128", false);
    int fd = subscribe_to('a', false);
    flood messages = {'a', .count = 12, .size = MIB};
    publish(&messages);
    say(fd, "PING\n");
    converse(&kv, "PING\n", "+PONG\r\n");
    say(fd, "UNSUBSCRIBE\n");
    int publisher = close_at_end(child_connect(&kv));
    WAIT_UNTIL(has_no_subscriber(publisher));
    hear_all(fd, &messages, false);
    hear(fd, "*2\r\n" BULK(4, "pong") BULK(0, ""));
    child_stop(&kv);
}

/* Messages are queued behind a reply that is too large for the sockets, so the output never drains.
 * The next request comes either after the reply has been read, or with the one that asked for it.
 */
TEST_EACH(replies_that_have_been_read_hold_back_no_request, 2 * CHILD_BACKENDS)
{
    start_with(_i / 2, "128", false);
    int fd = subscribe_to('a', false), publisher = close_at_end(child_connect(&kv));
    const flood lead = {'a', .count = 16, .size = MIB}, one = {'a', .count = 1, .size = MIB};
    publish(&lead);
    static char echoed[12 * MIB + 2];
    tl_buffer requests = {0};
    reply_number(&requests, '*', 2);
    reply_bulk(&requests, span_of("PING"));
    reply_bulk(&requests, (span){echoed, sizeof echoed - 2});
    if (_i % 2)
        MUST(tl_buffer_append(&requests, "UNSUBSCRIBE\n", 12));
    send_all(fd, requests.data, requests.size);
    tl_buffer_free(&requests);
    for (int i = 0; i < lead.count; i++)
        hear_message(fd, &lead, i, false);

    /* kv has had all of the PING by the time that it has written all before its reply. */
    hear(fd, "*2\r\n" BULK(4, "pong") "$12582912\r\n");
    publish(&lead);
    recv_all(fd, echoed, sizeof echoed);
    if (_i % 2 == 0)
        say(fd, "UNSUBSCRIBE\n");
    for (int i = 0; i < 2; i++)
        hear_message(fd, &lead, i, false);
    publish(&one);
    WAIT_UNTIL(has_no_subscriber(publisher));
    child_stop(&kv);
}

/* Each burst is answered in full before anybody reads it, so the publisher has waited for nobody.
 */
TEST_EACH(one_that_stops_reading_is_dropped_and_holds_nobody_back, 2 * CHILD_BACKENDS)
{
    start_with(_i / 2, "8", _i % 2);
    int stalled = subscribe_to('a', false);
    int reader = subscribe_to('a', false);
    const flood burst = {'a', .count = 24, .size = 64 * KIB, .before = "SET k v\n"};
    for (int i = 0; i < 40; i++) {
        publish(&burst);
        hear_all(reader, &burst, false);
    }
    WAIT_UNTIL(was_dropped(stalled));
    converse(&kv, "PUBLISH a x\n", ":1\r\n");
    expect_resident_under(&kv, 32);
    child_stop(&kv);
}

SERVER_TEST(one_message_may_be_larger_than_the_cap)
{
    start_with(_i, "8", false);
    int reader = subscribe_to('a', false);
    const flood message = {'a', .count = 1, .size = 3 * MIB};
    for (int i = 0; i < 4; i++) {
        publish(&message);
        hear_all(reader, &message, false);
        say(reader, "PING\n");
        hear(reader, "*2\r\n" BULK(4, "pong") BULK(0, ""));
    }
    child_stop(&kv);
}

/* None of them reaches its own cap. */
SERVER_TEST(stalled_subscribers_of_many_channels_cannot_use_up_the_memory)
{
    start_with(_i, "32", false);
    int idle = subscribe_to('z', false);
    int first = subscribe_to('a', false);
    for (char name = 'a'; name != 'o'; name++) {
        subscribe_to(name, false);
        publish(&(flood){name, .count = 7, .size = MIB});
    }
    WAIT_UNTIL(was_dropped(first));
    converse(&kv, "PUBLISH z x\n", ":1\r\n");
    hear(idle, MESSAGE("z", "x"));
    expect_resident_under(&kv, 64);
    child_stop(&kv);
}

/* A short message is copied for each subscriber, so these would take 100 MiB. */
TEST_EACH(short_messages_to_many_that_have_stalled_cannot_use_up_the_memory, 2)
{
    start_with(1, "8", false);
    int subscribers[100];
    for (int i = 0; i < COUNT_OF(subscribers); i++)
        subscribers[i] = subscribe_to('a', false);
    publish(&(flood){'a', .count = _i ? 5000 : 40000, .size = 200, .before = _i ? "MULTI\n" : NULL,
                     .after = _i ? "EXEC\n" : NULL});
    for (int i = 0; !_i && i < COUNT_OF(subscribers);
         i++) /* the kernel can hold the transaction's */
        WAIT_UNTIL(was_dropped(subscribers[i]));
    expect_resident_under(&kv, 48);
    child_stop(&kv);
}
