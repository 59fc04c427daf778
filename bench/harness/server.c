#include "bench/harness/server.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static const char LISTENING[] = "listening on 127.0.0.1:";

/* A process, and its standard output and error. */
typedef struct {
    pid_t pid;
    FILE *output;
} child;

static child fork_child(void)
{
    int ends[2];
    SYS(pipe2(ends, O_CLOEXEC));
    child c = {.pid = fork_bound()};
    if (c.pid == 0) {
        SYS(dup2(ends[1], STDOUT_FILENO));
        SYS(dup2(ends[1], STDERR_FILENO));
    } else if (!(c.output = fdopen(ends[0], "r"))) {
        fail("out of memory");
    }
    close(ends[1]);
    return c;
}

static child spawn(const char *const *argv)
{
    child c = fork_child();
    if (c.pid != 0)
        return c;
    execvp(argv[0], (char *const *)argv);
    if (errno == ENOENT)
        leave_out("there is no %s", argv[0]);
    fail("%s: %s", argv[0], strerror(errno));
}

/* Reads up to a line with `wanted` in it, unless that is NULL, and keeps the last line read. */
static bool read_until(child c, const char *wanted, label *last)
{
    for (label line; fgets(line.text, sizeof line.text, c.output);) {
        *last = labelled("%.*s", (int)strcspn(line.text, "\n"), line.text);
        if (wanted && strstr(line.text, wanted))
            return true;
    }
    return false;
}

static label await_ready(child c, const char *ready)
{
    pin_to(DRIVER_CPU);
    label line = {""};
    if (!read_until(c, ready, &line))
        fail("its server did not start: %s", line.text);
    return line;
}

static server await_listening(child c)
{
    label line = await_ready(c, LISTENING);
    const char *port = strstr(line.text, LISTENING) + strlen(LISTENING);
    return (server){.pid = c.pid, .port = (uint16_t)strtoul(port, NULL, 10)};
}

void announce(uint16_t port)
{
    SYS(dprintf(STDOUT_FILENO, "%s%u\n", LISTENING, port));
}

server start_server(subject_fn *serve, const subject *self)
{
    child c = fork_child();
    if (c.pid != 0)
        return await_listening(c);
    serve(self);
    fail("its server's loop ended");
}

static char *path_of_example(const char *name)
{
    char *path = NULL;
    if (settings.examples) {
        SYS(asprintf(&path, "%s/%s", settings.examples, name));
        return path;
    }
    char *program = realpath("/proc/self/exe", NULL);
    if (!program)
        fail("/proc/self/exe: %s", strerror(errno));
    SYS(asprintf(&path, "%s/../tools/examples/%s", dirname(program), name));
    free(program);
    return path;
}

server start_example(const char *name, const subject *self, const char *option, const char *value)
{
    if (self->backend == settings.outside)
        leave_out("the examples are not linked with this backend");
    need_loop(self);
    char *path = path_of_example(name);
    if (access(path, X_OK) != 0)
        leave_out("the example %s was not found: see --examples", name);
    const char *backend = tl_backend_name(self->backend);
    child c =
        spawn((const char *[]){path, "--backend", backend, "--port", "0", option, value, NULL});
    free(path);
    return await_listening(c);
}

server start_program(const char *const *argv, uint16_t port, const char *ready)
{
    child c = spawn(argv);
    await_ready(c, ready);
    return (server){.pid = c.pid, .port = port};
}

label run_program(const char *const *argv)
{
    child c = spawn(argv);
    label line = {""};
    read_until(c, NULL, &line);
    (void)fclose(c.output);
    int status = 0;
    SYS(waitpid(c.pid, &status, 0));
    if (status != 0)
        fail("%s failed: %s", argv[0], line.text);
    return line;
}

/* A thread's time is brought up to date only by a tick or by its leaving the CPU, so the server is
 * stopped for the reading. */
int64_t server_cpu_ns(server s)
{
    clockid_t clock = 0;
    MUST(-clock_getcpuclockid(s.pid, &clock));
    int status = 0;
    SYS(kill(s.pid, SIGSTOP));
    SYS(waitpid(s.pid, &status, WUNTRACED));
    if (!WIFSTOPPED(status))
        fail("its server ended");
    struct timespec used;
    SYS(clock_gettime(clock, &used));
    SYS(kill(s.pid, SIGCONT));
    return used.tv_sec * TL_SEC + used.tv_nsec;
}

int64_t server_bytes(server s)
{
    static const char FIELD[] = "Anonymous:";
    label path = labelled("/proc/%d/smaps_rollup", s.pid);
    child reader = {s.pid, fopen(path.text, "re")};
    label line;
    if (!reader.output || !read_until(reader, FIELD, &line))
        fail("cannot read %s", path.text);
    (void)fclose(reader.output);
    return 1024 * strtol(line.text + strlen(FIELD), NULL, 10);
}

struct sockaddr_in loopback(uint16_t port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

uint16_t port_of(int fd)
{
    struct sockaddr_in address = {0};
    SYS(getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}));
    return ntohs(address.sin_port);
}

void connect_to_port(int fd, uint16_t port)
{
    struct sockaddr_in address = loopback(port);
    SYS(connect(fd, (struct sockaddr *)&address, sizeof address));
}

void set_option(int fd, int level, int name, int value)
{
    SYS(setsockopt(fd, level, name, &value, sizeof value));
}

/* With SO_REUSEADDR, two UDP sockets could be given the same port. */
static int open_bound(int type)
{
    int fd = SYS(socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, type == SOCK_STREAM);
    struct sockaddr_in address = loopback(0);
    SYS(bind(fd, (struct sockaddr *)&address, sizeof address));
    return fd;
}

int bind_free_port(uint16_t *port)
{
    int fd = open_bound(SOCK_STREAM);
    *port = port_of(fd);
    return fd;
}

int open_listener(void)
{
    int fd = open_bound(SOCK_STREAM);
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    SYS(listen(fd, SOMAXCONN));
    return fd;
}

int open_udp_socket(void)
{
    return open_bound(SOCK_DGRAM);
}
