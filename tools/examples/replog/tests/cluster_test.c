/* replog as real processes. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/support/fds.h"
#include "tests/support/folder.h"
#include "tests/support/test.h"
#include "tools/examples/common/child.h"

#define REPLOG "tools/examples/replog/replog"
#define FILE_NAME "replog.entries"
#define FIRST_LINE "2927934411 0 1 one\n"

static child follow(const char *backend, const test_folder *home, const child *leader)
{
    char address[32];
    (void)sprintf(address, "127.0.0.1:%s", leader->port);
    return child_start(backend, ARGS(REPLOG, "--dir", home->path, "--follow", address));
}

static int ask(const child *node, const char *requests)
{
    int fd = child_connect(node);
    send_all(fd, requests, strlen(requests));
    SYS(shutdown(fd, SHUT_WR));
    return fd;
}

static const char *answers_on(int fd)
{
    static char heard[512];
    heard[SYS(recv(fd, heard, sizeof heard - 1, MSG_WAITALL))] = '\0';
    SYS(close(fd));
    return heard;
}

static const char *answers(const child *node, const char *requests)
{
    return answers_on(ask(node, requests));
}

static void await_answers(const child *node, const char *requests, const char *expected)
{
    WAIT_UNTIL(strcmp(answers(node, requests), expected) == 0);
}

TEST_EACH(an_entry_is_committed_by_a_majority_and_a_late_follower_catches_up, CHILD_BACKENDS)
{
    const char *backend = child_backend(_i);
    test_folder homes[] = {make_folder(), make_folder(), make_folder()};
    int listener = close_at_end(socket_at("127.0.0.1:0", SOCK_STREAM));
    child a = child_start_on(listener, backend, ARGS(REPLOG, "--dir", homes[0].path));
    close_at_end(ask(&a, "APPEND 1 one\n"));
    WAIT_UNTIL(file_has(homes[0].fd, FILE_NAME, FIRST_LINE));
    ck_assert_str_eq(answers(&a, "READ 1\n"), "NONE 1\n");

    child b = follow(backend, &homes[1], &a);
    await_answers(&a, "APPEND 1 one\nappend  2 two words\r\n\n", "OK 1\nOK 2\n");

    child_kill(&a, SIGKILL);
    child_kill(&b, SIGKILL);
    child c = follow(backend, &homes[2], &a);
    a = child_start_on(listener, backend, ARGS(REPLOG, "--dir", homes[0].path));
    await_answers(&a, "APPEND 1 one\nAPPEND 3 three\n", "OK 1\nOK 3\n");
    b = follow(backend, &homes[1], &a);
    await_answers(&b, "READ 3\n", "ENTRY 3 3 three\n");
    ck_assert_str_eq(answers(&c, "READ 2\nREAD 4\n"), "ENTRY 2 2 two words\nNONE 4\n");

    ck_assert_str_eq(answers(&a, "APPEND 1 other\n"),
                     "ERROR an entry with another text has that id\n");
    ck_assert_str_eq(answers(&b, "APPEND 4 four\n"), "ERROR this node is not the leader\n");
    child_stop(&a);
    child_stop(&b);
    child_stop(&c);
}

TEST(a_bad_request_gets_an_error_and_nothing_after_it_runs)
{
    static char too_long[5000];
    const char *const cases[][2] = {
        {"PUT 1 one\nREAD 1\n", "ERROR the commands are APPEND ID TEXT and READ NUMBER\n"},
        {"APPEND one\n", "ERROR APPEND takes an id and a text\n"},
        {"READ 0\n", "ERROR READ takes the number of an entry, from 1\n"},
        {"READ 1 2\n", "ERROR READ takes the number of an entry, from 1\n"},
        {"APPEND 1 cut sho", "ERROR the last line has no newline\n"},
        {"FOLLOW 1\n", "ERROR the leader does not have those entries\n"},
        {memset(too_long, 'x', sizeof too_long - 1), "ERROR a line may have 4096 bytes\n"},
    };
    test_folder home = make_folder();
    child a = child_start("epoll", ARGS(REPLOG, "--dir", home.path));
    for (int i = 0; i < COUNT_OF(cases); i++)
        ck_assert_str_eq(answers(&a, cases[i][0]), cases[i][1]);
    child_expect_refusal(ARGS(REPLOG, "--port", "0", "--dir", home.path), 1,
                         "another node is using it");
    child_stop(&a);
    EXPECT(file_has(home.fd, FILE_NAME, ""));
}

TEST(a_client_is_not_kept_waiting_for_ever_and_a_follower_with_other_entries_is_refused)
{
    test_folder home = make_folder();
    child a = child_start("epoll", ARGS(REPLOG, "--dir", home.path));
    ck_assert_str_eq(answers(&a, "APPEND 1 one\n"),
                     "ERROR no follower has the entry yet: ask again\n");
    ck_assert_str_eq(answers(&a, "FOLLOW 1 12345\nHAVE 1\n"),
                     "ERROR the leader does not have those entries\n");
    ck_assert_str_eq(answers(&a, "READ 1\n"), "NONE 1\n");
    child_stop(&a);
}

/* Together the replies are more than a connection may have queued. */
TEST(a_long_pipeline_of_reads_is_answered_whole)
{
    enum {
        READS = 20000,
        TEXT_SIZE = 4000
    };
    static char requests[READS * sizeof "READ 1\n"], reply[TEXT_SIZE + sizeof "ENTRY 1 1 \n" - 1];
    test_folder homes[] = {make_folder(), make_folder()};
    child a = child_start("epoll", ARGS(REPLOG, "--dir", homes[0].path));
    child b = follow("epoll", &homes[1], &a);
    (void)sprintf(requests, "APPEND 1 %0*d\n", TEXT_SIZE, 0);
    await_answers(&a, requests, "OK 1\n");
    char *end = requests;
    for (int i = 0; i < READS; i++)
        end = stpcpy(end, "READ 1\n");
    int fd = close_at_end(child_connect(&a));
    size_t size = (size_t)(end - requests), sent = 0;
    for (int i = 0; i < READS; i++) {
        ssize_t more = send(fd, requests + sent, size - sent, MSG_DONTWAIT);
        sent += more > 0 ? (size_t)more : 0;
        recv_all(fd, reply, sizeof reply);
        EXPECT(reply[0] == 'E' && reply[sizeof reply - 1] == '\n');
    }
    child_stop(&a);
    child_stop(&b);
}

#define BYTES(text) text, sizeof(text) - 1

static const struct {
    const char *bytes;
    size_t size;
    const char *refusal;
} files[] = {
    {BYTES(FIRST_LINE "123 1 2 t\0\0\n402674260 1 3 three\n"), NULL},
    {BYTES(FIRST_LINE "123 1 2 tw"), NULL},
    {BYTES(FIRST_LINE "123 1 2 t\0\0\n28270205 2 3 three\n"), "is damaged in line 2"},
    {BYTES(FIRST_LINE "123 1 2 two\n"), "is damaged in line 2"},
    {BYTES("2927934411 0 1 one\r\n"), "is damaged in line 1"},
};

TEST_EACH(only_what_a_power_cut_can_explain_is_cut_off, COUNT_OF(files))
{
    test_folder home = make_folder();
    int fd = close_at_end(SYS(openat(home.fd, FILE_NAME, O_RDWR | O_CREAT | O_CLOEXEC, 0600)));
    SYS(write(fd, files[_i].bytes, files[_i].size));
    if (files[_i].refusal) {
        child_expect_refusal(ARGS(REPLOG, "--port", "0", "--dir", home.path), 1, files[_i].refusal);
        ck_assert_int_eq(lseek(fd, 0, SEEK_END), (off_t)files[_i].size);
    } else {
        child a = child_start("epoll", ARGS(REPLOG, "--dir", home.path));
        child_stop(&a);
        EXPECT(file_has(home.fd, FILE_NAME, FIRST_LINE));
    }
}

TEST(a_directory_that_is_missing_is_an_error)
{
    child_expect_refusal(ARGS(REPLOG, "--port", "0", "--dir", "no/such/folder"), 1,
                         "No such file or directory");
}
