#include "tools/examples/common/child.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <glob.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thinloop/address.h>
#include <thinloop/loop.h>

#include "tests/support/test.h"

const char *child_backend(int index)
{
    tl_loop_opts opts = tl_loop_defaults();
    opts.backend = tl_backend_at((size_t)index);
    opts.flags = TL_SHARE_THREAD;
    ck_assert_ptr_nonnull(opts.backend);
    const char *name = tl_backend_name(opts.backend);
    tl_loop *loop = NULL;
    if (strcmp(name, "io_uring") == 0)
        skip_if_no_io_uring(tl_loop_new(&opts, &loop));
    MUST(tl_loop_free(loop));
    return name;
}

const char *child_path_of(int fd)
{
    static char path[64];
    (void)snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), fd);
    return path;
}

enum {
    NO_FD = -1,
    GIVEN_FD = 3,
};

/* `fd` may have the right number already, and then dup2 leaves it close-on-exec. */
static void give(int fd)
{
    char pid[16];
    (void)snprintf(pid, sizeof pid, "%d", getpid());
    dup2(fd, GIVEN_FD);
    fcntl(GIVEN_FD, F_SETFD, 0);
    setenv("LISTEN_PID", pid, true);
    setenv("LISTEN_FDS", "1", true);
}

static _Noreturn void become(const char *const *args)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execvp(args[0], (char *const *)args);
    perror(args[0]);
    _exit(127);
}

/* Returns the child's standard output, with its standard error if `both`. */
static FILE *spawn(const char *const *args, int given, bool both, pid_t *pid)
{
    int ends[2];
    SYS(pipe2(ends, O_CLOEXEC));
    *pid = SYS(fork());
    if (*pid == 0) {
        dup2(ends[1], STDOUT_FILENO);
        if (both)
            dup2(ends[1], STDERR_FILENO);
        if (given != NO_FD)
            give(given);
        become(args);
    }
    close(ends[1]);
    FILE *output = fdopen(ends[0], "r");
    ck_assert_ptr_nonnull(output);
    return output;
}

int child_open(const char *const *args, child *started)
{
    int ends[2];
    SYS(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends));
    *started = (child){.pid = SYS(fork())};
    if (started->pid == 0) {
        for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
            dup2(ends[1], fd);
        become(args);
    }
    close(ends[1]);
    return ends[0];
}

static int reap(pid_t pid)
{
    int status = 0;
    SYS(TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)));
    return status;
}

typedef struct {
    char text[256];
} announcement;

static child launch(int given, const char *backend, const char *const *args, announcement *line)
{
    const char *all[32] = {args[0], "--backend", backend, "--port", "0"};
    for (int i = 1; args[i]; i++) {
        ck_assert_int_lt(i + 5, COUNT_OF(all));
        all[i + 4] = args[i];
    }
    child server = {.address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)}};
    FILE *output = spawn(all, given, false, &server.pid);
    ck_assert_msg(fgets(line->text, sizeof line->text, output), "%s ended before it listened",
                  args[0]);
    (void)fclose(output);

    const char *colon = strrchr(line->text, ':');
    (void)sscanf(colon ? colon : "", ":%7[0-9]", server.port);
    server.address.sin_port = htons((uint16_t)strtoul(server.port, NULL, 10));
    return server;
}

static void expect_announcement(const announcement *line, const char *address, const char *backend)
{
    announcement expected;
    (void)snprintf(expected.text, sizeof expected.text, "listening on %s (%s)\n", address, backend);
    ck_assert_str_eq(line->text, expected.text);
}

child child_start_at(const char *host, const char *backend, const char *const *args)
{
    announcement line;
    child server = launch(NO_FD, backend, args, &line);
    tl_address_text name;
    (void)snprintf(name.text, sizeof name.text, "%s:%s", host, server.port);
    expect_announcement(&line, name.text, backend);
    return server;
}

child child_start(const char *backend, const char *const *args)
{
    return child_start_at("127.0.0.1", backend, args);
}

child child_start_on(int fd, const char *backend, const char *const *args)
{
    announcement line;
    child server = launch(fd, backend, args, &line);
    tl_address address = {.size = sizeof address.as};
    SYS(getsockname(fd, &address.as.any, &address.size));
    expect_announcement(&line, tl_address_name(&address, &(tl_address_text){0}), backend);
    return server;
}

int child_kill(const child *server, int signo)
{
    SYS(kill(server->pid, signo));
    return reap(server->pid);
}

void child_stop(const child *server)
{
    ck_assert_int_eq(child_kill(server, SIGTERM), 0);
}

int socket_at(const char *address, int type)
{
    tl_address at;
    MUST(tl_address_parse(address, &at, NULL));
    int fd = socket(at.as.any.sa_family, type | SOCK_CLOEXEC, 0);
    int result = fd < 0 ? fd : bind(fd, &at.as.any, at.size);
    if (result < 0 && at.as.any.sa_family == AF_INET6)
        skip("no IPv6: %s", strerror(errno));
    SYS(result);
    if (type == SOCK_STREAM)
        SYS(listen(fd, SOMAXCONN));
    return fd;
}

int socket_to(int bound)
{
    int type = 0;
    tl_address to = {.size = sizeof to.as};
    SYS(getsockname(bound, &to.as.any, &to.size));
    SYS(getsockopt(bound, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}));
    int fd = SYS(socket(to.as.any.sa_family, type | SOCK_CLOEXEC, 0));
    SYS(TEMP_FAILURE_RETRY(connect(fd, &to.as.any, to.size)));
    return fd;
}

int child_connect(const child *server)
{
    const int on = 1;
    int fd = SYS(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    SYS(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on));
    SYS(TEMP_FAILURE_RETRY(
        connect(fd, (const struct sockaddr *)&server->address, sizeof server->address)));
    return fd;
}

void send_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;)
        done += (size_t)SYS(
            TEMP_FAILURE_RETRY(send(fd, (const char *)data + done, size - done, MSG_NOSIGNAL)));
}

void recv_all(int fd, void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        int received = SYS(TEMP_FAILURE_RETRY(recv(fd, (char *)data + done, size - done, 0)));
        EXPECT(received > 0);
        done += (size_t)received;
    }
}

void expect_closed(int fd)
{
    char byte;
    ssize_t received = TEMP_FAILURE_RETRY(recv(fd, &byte, 1, 0));
    EXPECT(received == 0 || (received < 0 && errno == ECONNRESET));
}

static glob_t list_fds(const child *server)
{
    char pattern[64];
    glob_t found;
    (void)snprintf(pattern, sizeof pattern, "/proc/%d/fd/*", server->pid);
    EXPECT(glob(pattern, GLOB_NOSORT, NULL, &found) == 0);
    return found;
}

int child_fd_count(const child *server)
{
    glob_t found = list_fds(server);
    int count = (int)found.gl_pathc;
    globfree(&found);
    return count;
}

int child_socket_count(const child *server)
{
    glob_t found = list_fds(server);
    int count = 0;
    struct stat file;
    for (size_t i = 0; i < found.gl_pathc; i++)
        count += stat(found.gl_pathv[i], &file) == 0 && S_ISSOCK(file.st_mode);
    globfree(&found);
    return count;
}

/* What follows "FIELD:\t" in the server's status, until the next call. */
static const char *status_field(const child *server, const char *field)
{
    static char text[8192];
    (void)snprintf(text, sizeof text, "/proc/%d/status", server->pid);
    int fd = SYS(open(text, O_RDONLY | O_CLOEXEC));
    text[SYS(read(fd, text, sizeof text - 1))] = '\0';
    close(fd);
    const char *found = strstr(text, field);
    EXPECT(found != NULL);
    return found + strlen(field) + strlen(":\t");
}

long child_status(const child *server, const char *field)
{
    return strtol(status_field(server, field), NULL, 10);
}

void child_await_sleep(const child *server)
{
    WAIT_UNTIL(*status_field(server, "State") == 'S');
}

static child_outcome run_with(int given, const char *const *args)
{
    child_outcome outcome = {0};
    pid_t pid;
    FILE *output = spawn(args, given, true, &pid);
    outcome.output[fread(outcome.output, 1, sizeof outcome.output - 1, output)] = '\0';
    while (fgetc(output) != EOF)
        continue;
    (void)fclose(output);
    int status = reap(pid);
    outcome.exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    return outcome;
}

child_outcome child_run(const char *const *args)
{
    return run_with(NO_FD, args);
}

void child_expect_refusal(const char *const *args, int exit_code, const char *text)
{
    child_expect_refusal_of(NO_FD, args, exit_code, text);
}

void child_expect_refusal_of(int fd, const char *const *args, int exit_code, const char *text)
{
    child_outcome outcome = run_with(fd, args);
    const char *newline = strchr(outcome.output, '\n');
    ck_assert_msg(outcome.exit_code == exit_code && newline && !newline[1] &&
                      strstr(outcome.output, text),
                  "expected status %d and one line with \"%s\", not %d and: %.500s", exit_code,
                  text, outcome.exit_code, outcome.output);
}
