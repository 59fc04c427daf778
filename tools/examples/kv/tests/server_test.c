/* The kv program, on every backend. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/fds.h"
#include "tools/examples/kv/record.h"
#include "tools/examples/kv/tests/talk.h"
#include "tools/examples/service/tests/resident.h"

#define SERVER_TEST(name) TEST_EACH(name, CHILD_BACKENDS)

enum {
    MIB = 1024 * 1024
};

static char filler[MIB];

static void set_large(int fd, int mebibytes)
{
    char head[64];
    (void)sprintf(head, "*3\r\n$3\r\nSET\r\n$3\r\nbig\r\n$%d\r\n", mebibytes * MIB);
    say(fd, head);
    for (int i = 0; i < mebibytes; i++)
        send_all(fd, memset(filler, 'a' + i, MIB), MIB);
    say(fd, "\r\n");
}

static void hear_large(int fd, int mebibytes)
{
    char head[64];
    (void)sprintf(head, "$%d\r\n", mebibytes * MIB);
    hear(fd, head);
    for (int i = 0; i < mebibytes; i++) {
        recv_all(fd, filler, MIB);
        EXPECT(filler[0] == 'a' + i && memcmp(filler, filler + 1, MIB - 1) == 0);
    }
    hear(fd, "\r\n");
}

static off_t size_of(const char *path)
{
    struct stat status;
    SYS(stat(path, &status));
    return status.st_size;
}

TEST_EACH(a_pipeline_is_answered_in_order_after_its_end_of_input, 2 * CHILD_BACKENDS)
{
    child kv = start_kv(child_backend(_i / 2), _i % 2 ? fresh_path() : NULL);
    converse(&kv, "PING\r\nset k 'a b'\n\n*2\r\n$3\r\nGET\r\n$1\r\nk\r\nKEYS *\nDEL k\nINCR k\n",
             "+PONG\r\n+OK\r\n$3\r\na b\r\n-ERR unknown command 'KEYS'\r\n:1\r\n:1\r\n");
    converse(&kv, "INCR k\nSET k 10",
             ":2\r\n-ERR Protocol error: input ended inside a request: end each line with a "
             "newline\r\n");
    converse(&kv, "GET k\n", "$1\r\n2\r\n");
    child_stop(&kv);
}

SERVER_TEST(a_request_over_the_limit_gets_its_error_even_if_it_is_sent_whole)
{
    child kv = start_kv(child_backend(_i), NULL);
    int fd = child_connect(&kv);
    say(fd, "PING\n");
    set_large(fd, 16);
    hear(fd, "+PONG\r\n-ERR Protocol error: request is over 16 MiB\r\n");
    expect_closed(fd);
    close(fd);
    expect_resident_under(&kv, 16);

    fd = close_at_end(child_connect(&kv));
    const int within = SANITIZED ? 2 : 15;
    set_large(fd, within);
    say(fd, "GET big\n");
    hear(fd, "+OK\r\n");
    hear_large(fd, within);
    child_stop(&kv);
}

SERVER_TEST(a_client_that_does_not_read_is_held_back_and_loses_nothing)
{
    enum {
        GETS = SANITIZED ? 24 : 96
    };
    child kv = start_kv(child_backend(_i), fresh_path());
    int fd = close_at_end(child_connect(&kv));
    set_large(fd, 1);
    hear(fd, "+OK\r\n");
    char *end = filler;
    for (int i = 0; i < GETS; i++)
        end = stpcpy(end, "GET big\n");
    stpcpy(end, "SET done yes\n");
    say(fd, filler);

    await_fd(fd, POLLIN);
    converse(&kv, "GET done\n", "$-1\r\n");
    for (int i = 0; i < GETS; i++)
        hear_large(fd, 1);
    hear(fd, "+OK\r\n");
    expect_resident_under(&kv, 64);
    child_stop(&kv);
}

TEST_EACH(a_stop_signal_closes_the_clients_and_keeps_the_data, 2 * CHILD_BACKENDS)
{
    const char *path = fresh_path();
    child kv = start_kv(child_backend(_i / 2), path);
    int fd = close_at_end(child_connect(&kv));
    say(fd, "SET k v\nSET gone 1\nDEL gone\n");
    hear(fd, "+OK\r\n+OK\r\n:1\r\n");
    ck_assert_int_eq(child_kill(&kv, _i % 2 ? SIGINT : SIGTERM), 0);
    expect_closed(fd);

    kv = start_kv(child_backend(_i / 2), path);
    converse(&kv, "GET k\nGET gone\n", "$1\r\nv\r\n$-1\r\n");
    child_stop(&kv);
}

/* The next integer reply, or 0 if the connection ends first. */
static long next_integer(FILE *replies)
{
    char line[32];
    return fgets(line, sizeof line, replies) && strchr(line, '\n') ? strtol(line + 1, NULL, 10) : 0;
}

/* Kills kv with requests under way on each connection, and returns the last count that it gave. */
static long count_until_killed(const child *kv, long count, int rounds)
{
    FILE *clients[8];
    for (int i = 0; i < COUNT_OF(clients); i++) {
        clients[i] = fdopen(child_connect(kv), "r");
        say(fileno(clients[i]), "INCR n\nINCR n\n");
    }
    for (int i = 0; i < rounds * COUNT_OF(clients); i++) {
        FILE *client = clients[i % COUNT_OF(clients)];
        long heard = next_integer(client);
        EXPECT(heard > 0);
        count = MAX(count, heard);
        say(fileno(client), "INCR n\n");
    }
    child_kill(kv, SIGKILL);
    for (int i = 0; i < COUNT_OF(clients); i++) {
        for (long heard; (heard = next_integer(clients[i])) > 0;)
            count = MAX(count, heard);
        (void)fclose(clients[i]);
    }
    return count;
}

SERVER_TEST(kill_9_loses_no_acknowledged_write)
{
    const char *path = fresh_path();
    child kv = start_kv(child_backend(_i), path);
    long acknowledged = 0;
    for (int rounds = 1; rounds < 16; rounds += 4) {
        acknowledged = count_until_killed(&kv, acknowledged, rounds);
        kv = start_kv(child_backend(_i), path);
        FILE *client = fdopen(child_connect(&kv), "r");
        say(fileno(client), "INCR n\n");
        ck_assert_int_gt(next_integer(client), acknowledged);
        (void)fclose(client);
    }
    child_stop(&kv);
}

TEST(a_lock_that_outlives_its_process_for_a_moment_is_waited_for)
{
    const char *path = fresh_path();
    int log = SYS(open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    SYS(flock(log, LOCK_EX));
    int opens = close_at_end(SYS(inotify_init1(IN_CLOEXEC)));
    SYS(inotify_add_watch(opens, path, IN_OPEN));
    pid_t holder = SYS(fork());
    if (holder == 0) {
        /* It lingers, as a dead process's ring does, past the moment that kv opens the log. */
        (void)poll(&(struct pollfd){.fd = opens, .events = POLLIN}, 1, 60000);
        (void)poll(NULL, 0, 50);
        _exit(0);
    }
    close(log);
    child kv = start_kv("epoll", path);
    SYS(waitpid(holder, NULL, 0));
    converse(&kv, "SET a 1\n", "+OK\r\n");
    child_stop(&kv);
}

SERVER_TEST(a_torn_tail_is_cut_off_and_the_log_goes_on)
{
    const char *path = fresh_path();
    child kv = start_kv(child_backend(_i), path);
    converse(&kv, "SET a 1\n", "+OK\r\n");
    child_stop(&kv);
    off_t intact = size_of(path);
    kv = start_kv(child_backend(_i), path);
    converse(&kv, "SET b 'longer than the next'\n", "+OK\r\n");
    child_stop(&kv);
    SYS(truncate(path, size_of(path) - (off_t)sizeof(log_mark) - 3));
    SYS(truncate(path, 4096));

    kv = start_kv(child_backend(_i), path);
    ck_assert_int_eq(size_of(path), intact);
    converse(&kv, "SET c 3\n", "+OK\r\n");
    child_stop(&kv);
    kv = start_kv(child_backend(_i), path);
    converse(&kv, "GET a\nGET b\nGET c\n", "$1\r\n1\r\n$-1\r\n$1\r\n3\r\n");
    child_stop(&kv);
}

SERVER_TEST(a_full_log_is_an_error_for_the_client_and_the_end_of_kv)
{
    const char *path = fresh_path();
    child kv = start_kv(child_backend(_i), path);
    converse(&kv, "SET a 1\n", "+OK\r\n");
    child_stop(&kv);
    kv = start_kv(child_backend(_i), path);
    const rlim_t room = (rlim_t)size_of(path) + 30; /* for one record and a bit */
    SYS(prlimit(kv.pid, RLIMIT_FSIZE, &(struct rlimit){room, room}, NULL));
    converse(&kv, "SET a 2\nSET a 3\n",
             "-ERR cannot write the log: File too large\r\n"
             "-ERR cannot write the log: File too large\r\n");
    int status = child_kill(&kv, 0);
    EXPECT(WIFEXITED(status) && WEXITSTATUS(status) == 1);

    kv = start_kv(child_backend(_i), path);
    converse(&kv, "GET a\n", "$1\r\n1\r\n");
    child_stop(&kv);
}

/* Files that kv finds at start-up. */

static char contents[512];

static size_t read_file(const char *path, char *to)
{
    return (size_t)SYS(read(close_at_end(SYS(open(path, O_RDONLY))), to, sizeof contents));
}

static const char *file_of(size_t size)
{
    const char *path = fresh_path();
    int fd = close_at_end(SYS(open(path, O_WRONLY | O_CREAT, 0600)));
    EXPECT(write(fd, contents, size) == (ssize_t)size);
    return path;
}

static size_t load_version_1(void)
{
    return read_file("tools/examples/kv/tests/version1.log", contents);
}

TEST(a_log_of_version_1_is_served_and_one_with_a_torn_header_is_new)
{
    const char *path = file_of(load_version_1());
    child kv = start_kv("epoll", path);
    converse(&kv, "GET name\nINCR hits\n", "$8\r\nthinloop\r\n:43\r\n");
    child_stop(&kv);
    kv = start_kv("epoll", path);
    converse(&kv, "GET name\nINCR hits\n", "$8\r\nthinloop\r\n:44\r\n");
    child_stop(&kv);

    path = file_of(5);
    kv = start_kv("epoll", path);
    converse(&kv, "INCR hits\n", ":1\r\n");
    child_stop(&kv);
    kv = start_kv("epoll", path);
    converse(&kv, "INCR hits\n", ":2\r\n");
    child_stop(&kv);
}

static void expect_refused_log(const char *path, const char *why)
{
    child_expect_refusal(ARGS(KV, "--port", "0", "--log", path), 1, why);
}

static const struct {
    size_t offset;
    const char *why;
} faults[] = {
    {0, "is not a kv log"},
    {8, "is a version 3 log"},
    {49, "is damaged in the record at byte 46"}, /* a length that now runs past the end */
    {64, "is damaged in the record at byte 46"},
    {186, "is damaged in the record at byte 163"}, /* the last */
};

TEST_EACH(a_log_that_cannot_be_trusted_is_refused_and_left_as_it_was, COUNT_OF(faults))
{
    size_t size = load_version_1();
    contents[faults[_i].offset] ^= 2;
    const char *path = file_of(size);
    expect_refused_log(path, faults[_i].why);
    char after[sizeof contents];
    ck_assert_uint_eq(read_file(path, after), size);
    ck_assert_mem_eq(after, contents, size);
}

/* The seal is written at a stop, or else soon after the last batch. */
TEST_EACH(damage_to_the_last_acknowledged_record_is_not_taken_for_a_torn_tail, 2)
{
    const char *path = fresh_path();
    child kv = start_kv("epoll", path);
    const off_t record = size_of(path), sealed = record + 24 + (off_t)sizeof(log_mark);
    converse(&kv, "SET a 1\n", "+OK\r\n");
    if (_i)
        WAIT_UNTIL(size_of(path) == sealed);
    child_kill(&kv, _i ? SIGKILL : SIGTERM);
    size_t size = read_file(path, contents);
    contents[record + 17] ^= 1;
    expect_refused_log(file_of(size), "is damaged in the record at byte 38");
}

TEST(an_upgrade_that_has_no_room_leaves_version_1)
{
    if (SANITIZED)
        not_applicable("a sanitizer's own start needs more room than the limit leaves");
    size_t size = load_version_1();
    const char *path = file_of(size);
    struct rlimit usual;
    SYS(getrlimit(RLIMIT_FSIZE, &usual));
    child kv;
    SYS(setrlimit(RLIMIT_FSIZE, &(struct rlimit){size, usual.rlim_max}));
    int output = close_at_end(child_open(ARGS(KV, "--port", "0", "--log", path), &kv));
    SYS(setrlimit(RLIMIT_FSIZE, &usual));
    char said[PATH_MAX] = "", after[sizeof contents];
    SYS(recv(output, said, sizeof said - 1, MSG_WAITALL));
    EXPECT(child_kill(&kv, 0) != 0 && strstr(said, "File too large") && !strstr(said, "upgraded"));
    EXPECT(read_file(path, after) == size && memcmp(after, contents, size) == 0);
}

TEST(a_long_tail_of_zeros_takes_no_memory)
{
    const char *path = file_of(load_version_1());
    SYS(truncate(path, (off_t)(SANITIZED ? 8 : 128) * MIB));
    child kv = start_kv("epoll", path);
    converse(&kv, "GET hits\n", "$2\r\n42\r\n");
    expect_resident_under(&kv, 16);
    child_stop(&kv);
}

TEST(a_log_that_cannot_be_had_is_an_error)
{
    expect_refused_log(".", "cannot open the log .: Is a directory");
    expect_refused_log("no/such/folder/log", "No such file or directory");

    const char *path = fresh_path();
    SYS(mkfifo(path, 0600));
    expect_refused_log(path, "is not a regular file");

    path = fresh_path();
    child kv = start_kv("epoll", path);
    expect_refused_log(path, "another kv is using it");
    child_expect_refusal(ARGS(KV, "--port", kv.port), 1, "Address already in use");
    child_stop(&kv);
}

TEST(a_bad_argument_gets_one_line_and_status_2)
{
    child_expect_refusal(ARGS(KV, "--port", "0", "--log"), 2, "--log");
    child_expect_refusal(ARGS(KV, "--port", "0", "data.log"), 2, "data.log");
    child_expect_refusal(ARGS(KV, "--log", "--port=0"), 2, "'--port=0' looks like an option");
    child_expect_refusal(ARGS(KV, "--port", "0", "--log", " "), 2, "--log needs a value");
    child_expect_refusal(ARGS(KV, "--client-memory", "0"), 2, "not a number from 1");
    child_expect_refusal(ARGS(KV, "--port", "65536"), 2, "--port");
}
