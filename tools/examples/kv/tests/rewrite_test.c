/* Rewriting the log of a real kv. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/support/fds.h"
#include "tests/support/folder.h"
#include "tools/examples/kv/record.h"
#include "tools/examples/kv/rewrite.h"
#include "tools/examples/kv/tests/talk.h"

#define STARTED "+Background append only file rewriting started\r\n"
#define MIB ((size_t)1 << 20)

static test_folder home;
static char path[PATH_MAX];

static void live_in(test_folder chosen)
{
    home = chosen;
    SYS(snprintf(path, sizeof path, "%s/log", home.path));
}

static struct stat status_of_log(void)
{
    struct stat status;
    SYS(stat(path, &status));
    return status;
}

static bool info_has(const child *kv, const char *text)
{
    char info[512] = "";
    int fd = child_connect(kv);
    say(fd, "INFO\nQUIT\n");
    SYS(recv(fd, info, sizeof info - 1, MSG_WAITALL));
    close(fd);
    return strstr(info, text) != NULL;
}

static void await_rewrite(const child *kv, const char *outcome)
{
    WAIT_UNTIL(info_has(kv, "aof_rewrite_in_progress:0"));
    EXPECT(info_has(kv, outcome));
}

static void set_large(const child *kv, const char *key, size_t size)
{
    char *request = calloc(1, size + 100);
    int head =
        sprintf(request, "*3\r\n$3\r\nSET\r\n$%zu\r\n%s\r\n$%zu\r\n", strlen(key), key, size);
    stpcpy((char *)memset(request + head, 'v', size) + size, "\r\n");
    converse(kv, request, "+OK\r\n");
    free(request);
}

/* Of a log that has been rewritten, and then sealed. */
static void await_size(size_t of_records)
{
    WAIT_UNTIL((size_t)status_of_log().st_size ==
               record_file_header().size + of_records + 2 * sizeof(log_mark));
}

TEST_EACH(a_rewrite_leaves_one_record_for_each_key_in_the_same_place, CHILD_BACKENDS)
{
    live_in(make_folder());
    char link[PATH_MAX];
    SYS(snprintf(link, sizeof link, "%s", fresh_path()));
    SYS(symlink(path, link));
    child kv = start_kv(child_backend(_i), link);
    converse(&kv, "BGREWRITEAOF\n", STARTED);
    await_rewrite(&kv, "status:ok\r\naof_rewrites:1");
    await_size(0);
    converse(&kv, "INCR n\n", ":1\r\n");

    SYS(chmod(path, 0664));
    gid_t group = chown(path, (uid_t)-1, 77) == 0 ? 77 : status_of_log().st_gid;
    converse(&kv, "INCR n\nSET gone 1\nDEL gone\n", ":2\r\n+OK\r\n:1\r\n");
    converse(&kv, "bgrewriteaof\nBGREWRITEAOF\n",
             STARTED "-ERR Background append only file rewriting already in progress\r\n");
    await_rewrite(&kv, "status:ok\r\naof_rewrites:2");
    tl_buffer one_record = {0};
    record_set(&one_record, span_of("n"), span_of("2"));
    await_size(one_record.size);
    tl_buffer_free(&one_record);
    EXPECT(status_of_log().st_mode == (S_IFREG | 0664));
    EXPECT(status_of_log().st_gid == group);
    converse(&kv, "INCR n\n", ":3\r\n");
    child_stop(&kv);

    EXPECT(entry_count(home.fd) == 1);
    kv = start_kv(child_backend(_i), path);
    converse(&kv, "GET n\nGET gone\n", BULK(1, "3") "$-1\r\n");
    child_stop(&kv);
}

TEST(a_rewrite_stays_in_its_directory_when_a_link_to_that_is_changed)
{
    live_in(make_folder());
    char link[PATH_MAX], through[PATH_MAX + 8];
    SYS(snprintf(link, sizeof link, "%s", fresh_path()));
    SYS(symlink(home.path, link));
    SYS(snprintf(through, sizeof through, "%s/log", link));
    child kv = start_kv("epoll", through);
    SYS(unlink(link));
    converse(&kv, "BGREWRITEAOF\n", STARTED);
    await_rewrite(&kv, "status:ok\r\naof_rewrites:1");
    child_stop(&kv);
}

TEST(there_is_no_rewrite_without_a_log)
{
    child kv = start_kv("epoll", NULL);
    converse(&kv, "BGREWRITEAOF\n", "-ERR there is no log to rewrite: start kv with --log\r\n");
    child_stop(&kv);
}

/* The log starts empty, or at 60 MiB. */
TEST_EACH(a_log_is_rewritten_unasked_once_it_has_doubled_and_passed_64_mib, 2)
{
    static const int64_t starts[] = {0, REWRITE_LEAST_SIZE * 15 / 16};
    static const int64_t dues[] = {REWRITE_LEAST_SIZE + 1, REWRITE_LEAST_SIZE * 15 / 8};
    static commit_log log = {.file.real = "/no such directory/log"};
    static rewriter self;
    tl_loop *loop;
    MUST(tl_loop_new(NULL, &loop));
    log.file.size = starts[_i];
    log.file.path = log.file.real;
    MUST(rewriter_init(tl_loop_ctx(loop), &self, &log, &(table){0}));
    for (log.file.size = dues[_i] - 1; log.file.size <= dues[_i]; log.file.size++) {
        log.watcher->on_batch(tl_loop_ctx(loop), log.watcher);
        EXPECT(self.control.running == (log.file.size == dues[_i]));
    }
    REPEAT_UNTIL(!self.control.running, tl_loop_run_once(loop, TL_MSEC));
    EXPECT(self.control.last_failed && self.due_at == log.file.size * 5 / 4);
    MUST(tl_loop_free(loop));
}

static int directory_syncs, directory_error;

/* In place of libc's. */
int fsync(int fd)
{
    struct stat file;
    if (fstat(fd, &file) < 0 || !S_ISDIR(file.st_mode))
        return (int)syscall(SYS_fsync, fd);
    directory_syncs++;
    errno = directory_error;
    return directory_error ? -1 : 0;
}

TEST(every_start_syncs_the_directory_unless_that_cannot_be_done_at_all)
{
    static const int errors[] = {EINVAL, 0, 0, EINVAL, EROFS, EIO};
    live_in(make_folder());
    for (int i = 0; i < COUNT_OF(errors); i++) {
        log_file file;
        directory_error = errors[i];
        bool opened = recover_log(path, &(table){0}, &file);
        EXPECT(opened == (i > 0 && errors[i] != EIO) && directory_syncs == i + 1);
        if (opened)
            SYS(close(file.fd));
    }
}

TEST(a_log_that_keeps_growing_shrinks_by_itself)
{
    live_in(make_folder());
    child kv = start_kv(child_backend(0), path);
    for (int i = 0; i < 64; i++) {
        EXPECT(info_has(&kv, "progress:0\r\naof_last_bgrewrite_status:ok\r\naof_rewrites:0"));
        set_large(&kv, "k", MIB);
    }
    await_rewrite(&kv, "status:ok\r\naof_rewrites:1");
    EXPECT((size_t)status_of_log().st_size < 2 * MIB);
    child_stop(&kv);
}

TEST_EACH(a_full_disk_abandons_the_rewrite_and_kv_says_so, CHILD_BACKENDS)
{
    live_in(make_small_disk(MIB));
    fd_pair errors = make_pipe();
    int standard_error = make_dup(STDERR_FILENO);
    SYS(dup2(errors.far, STDERR_FILENO));
    child kv = start_kv(child_backend(_i), path);
    SYS(dup2(standard_error, STDERR_FILENO));
    set_large(&kv, "large", 600000);
    ino_t before = status_of_log().st_ino;
    converse(&kv, "BGREWRITEAOF\n", STARTED);
    set_large(&kv, "more", 20000);
    await_rewrite(&kv, "status:err\r\naof_rewrites:0");
    char said[PATH_MAX] = "";
    SYS(read(errors.near, said, sizeof said - 1));
    EXPECT(strstr(said, "gave up rewriting") && strstr(said, strerror(ENOSPC)));
    EXPECT(status_of_log().st_ino == before && entry_count(home.fd) == 1);

    converse(&kv, "DEL large\nBGREWRITEAOF\n", ":1\r\n" STARTED);
    await_rewrite(&kv, "status:ok\r\naof_rewrites:1");
    child_stop(&kv);
    kv = start_kv(child_backend(_i), path);
    converse(&kv, "DEL large more\n", ":1\r\n");
    child_stop(&kv);
}

static long ask_number(FILE *client, const char *request)
{
    char line[128];
    say(fileno(client), request);
    while (fgets(line, sizeof line, client) && line[0] != ':')
        continue;
    return strtol(line + 1, NULL, 10);
}

TEST_EACH(kills_among_constant_rewrites_lose_no_acknowledged_write, CHILD_BACKENDS)
{
    live_in(make_folder());
    long count = 0;
    for (int requests = 1; requests < 40; requests += 5) {
        child kv = start_kv(child_backend(_i), path);
        EXPECT(entry_count(home.fd) == 1);
        FILE *client = fdopen(child_connect(&kv), "r");
        for (int i = 0; i < requests; i++)
            ck_assert_int_eq(ask_number(client, "BGREWRITEAOF\nINCR n\n"), ++count);
        child_kill(&kv, SIGKILL);
        (void)fclose(client);
    }
}

/* A lease stops the second kv inside its open of the old file, for as long as a rename takes. */
TEST(a_second_kv_that_opened_the_log_before_the_rename_is_locked_out)
{
    live_in(make_folder());
    put_file(home.fd, "log", "");
    put_file(home.fd, "new", "");
    int old = close_at_end(SYS(open(path, O_RDONLY | O_CLOEXEC)));
    int new = close_at_end(SYS(openat(home.fd, "new", O_RDONLY | O_CLOEXEC)));
    EXPECT(signal(SIGIO, SIG_IGN) != SIG_ERR);
    if (fcntl(old, F_SETLEASE, F_RDLCK) < 0)
        skip("no lease can be taken: %s", strerror(errno));
    child second;
    int output = close_at_end(child_open(ARGS(KV, "--port", "0", "--log", path), &second));
    WAIT_UNTIL(fcntl(old, F_GETLEASE) == F_UNLCK);
    SYS(flock(new, LOCK_EX));
    SYS(renameat(home.fd, "new", home.fd, "log"));
    put_file(home.fd, "log" REWRITE_SUFFIX, "the first kv's next");
    SYS(fcntl(old, F_SETLEASE, F_UNLCK));

    FILE *lines = fdopen(SYS(dup(output)), "r");
    char said[PATH_MAX] = "";
    EXPECT(fgets(said, sizeof said, lines) && strstr(said, "another kv is using it"));
    (void)fclose(lines);
    EXPECT(child_kill(&second, 0) != 0 && entry_count(home.fd) == 2);
}
