/* replog as real processes. */
#include <poll.h>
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

TEST_EACH(an_entry_is_committed_by_a_majority_and_a_late_follower_catches_up, CHILD_BACKENDS)
{
    const char *backend = child_backend(_i);
    test_folder homes[] = {make_folder(), make_folder(), make_folder()};
    int listener = close_at_end(socket_at("127.0.0.1:0", SOCK_STREAM));
    child a = child_start_on(listener, backend, ARGS(REPLOG, "--dir", homes[0].path));
    int waiting = ask(&a, "APPEND 1 one\nappend  2 two words\r\n\n");
    WAIT_UNTIL(file_has(homes[0].fd, FILE_NAME, FIRST_LINE));
    ck_assert_str_eq(answers(&a, "READ 1\n"), "NONE 1\n");
    EXPECT(poll_now(waiting, POLLIN) == 0);

    child b = follow(backend, &homes[1], &a);
    ck_assert_str_eq(answers_on(waiting), "OK 1\nOK 2\n");

    child_kill(&a, SIGKILL);
    child_kill(&b, SIGKILL);
    child c = follow(backend, &homes[2], &a);
    a = child_start_on(listener, backend, ARGS(REPLOG, "--dir", homes[0].path));
    ck_assert_str_eq(answers(&a, "APPEND 1 one\nAPPEND 3 three\n"), "OK 1\nOK 3\n");
    b = follow(backend, &homes[1], &a);
    WAIT_UNTIL(strcmp(answers(&b, "READ 3\n"), "ENTRY 3 3 three\n") == 0);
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
        {"FOLLOW 1\n", "ERROR the leader has fewer entries than that\n"},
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

TEST(a_gap_is_cut_off_unless_a_later_line_says_that_it_was_durable)
{
    test_folder torn = make_folder(), damaged = make_folder();
    put_file(torn.fd, FILE_NAME, FIRST_LINE "garbage\n402674260 1 3 three\n");
    child a = child_start("epoll", ARGS(REPLOG, "--dir", torn.path));
    child_stop(&a);
    EXPECT(file_has(torn.fd, FILE_NAME, FIRST_LINE));

    const char *contents = FIRST_LINE "garbage\n28270205 2 3 three\n";
    put_file(damaged.fd, FILE_NAME, contents);
    child_expect_refusal(ARGS(REPLOG, "--port", "0", "--dir", damaged.path), 1,
                         "is damaged in line 2");
    EXPECT(file_has(damaged.fd, FILE_NAME, contents));
    child_expect_refusal(ARGS(REPLOG, "--port", "0", "--dir", "no/such/folder"), 1,
                         "No such file or directory");
}
