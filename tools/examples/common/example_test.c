/* What every example server does alike, shown on echo and nbd. */
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/support/fds.h"
#include "tests/support/folder.h"
#include "tests/support/test.h"
#include "tools/examples/common/child.h"

#define ECHO "tools/examples/echo"
#define NBD "tools/examples/nbd"

static const struct {
    const char *const *args;
    const char *complaint;
} refusals[] = {
    {ARGS(ECHO, "--backend", "kqueue"), "--backend: 'kqueue' is not"},
    {ARGS(ECHO, "--port", "65536"), "--port: '65536' is not a number from 0 to 65535"},
    {ARGS(ECHO, "--port=-1"), "--port: '-1' is not"},
    {ARGS(ECHO, "--port", "80x"), "--port: '80x' is not"},
    {ARGS(ECHO, "--port", "99999999999999999999999"), "is not a number"},
    {ARGS(ECHO, "--port", ""), "--port needs a value"},
    {ARGS(ECHO, "--port"), "--port needs a value"},
    {ARGS(ECHO, "--bind", "127.0.0.1:80"), "--bind: '127.0.0.1:80' is not an IP address"},
    {ARGS(ECHO, "--bind", "./echo.sock"), "is not an IP address"},
    {ARGS(ECHO, "--bind", " "), "--bind needs a value, but is blank"},
    {ARGS(ECHO, "--bind=\t\r\n"), "--bind needs a value, but is blank"},
    {ARGS(ECHO, "--bind", "--port=0"), "--bind needs a value, but '--port=0' looks like an option"},
    {ARGS(ECHO, "--bind", "127.0.0.1\n::1"), "--bind has a line break"},
    {ARGS(ECHO, "--port", " "), "--port needs a value, but is blank"},
    {ARGS(ECHO, "--port", "=", "0"), "stray '='"},
    {ARGS(ECHO, "--backend", "-h"), "--backend needs a value, but '-h' looks like an option"},
    {ARGS(NBD, "--file", "--port", "0"), "--file needs a value, but '--port' looks like"},
    {ARGS(ECHO, "--udp=yes"), "--udp takes no value"},
    {ARGS(ECHO, "--colour"), "unknown option '--colour'"},
    {ARGS(ECHO, "-p80"), "unknown option '-p'"},
    {ARGS(ECHO, "7007"), "unexpected argument '7007'"},
    {ARGS("env", "THINLOOP_BACKEND=kqueue", ECHO), "THINLOOP_BACKEND is not"},
    {ARGS(NBD), "--file PATH is required"},
    {ARGS(NBD, "--file", "no/such/file"), "no/such/file: No such file"},
    {ARGS(NBD, "--file", "."), "is not a regular file"},
};

TEST_EACH(a_bad_argument_gets_one_line_and_status_2, COUNT_OF(refusals))
{
    child_expect_refusal(refusals[_i].args, 2, refusals[_i].complaint);
}

TEST(help_names_every_option)
{
    child_outcome outcome = child_run(ARGS(NBD, "--port", "1", "--help"));
    ck_assert_int_eq(outcome.exit_code, 0);
    const char *const *words =
        ARGS("--backend NAME", "--bind", "--port N", "--file PATH", "10809", "LISTEN_FDS");
    for (; *words; words++)
        ck_assert_msg(strstr(outcome.output, *words), "no %s in: %s", *words, outcome.output);
}

TEST(a_value_means_the_same_as_people_type_it)
{
    child server = child_start(
        "epoll", ARGS(ECHO, "--backend", " EPOLL\r", "--bind", "localhost ", "--port", " 0\r\n"));
    child_stop(&server);
    int file = make_file();
    put(file, "a very small disk");
    char path[80];
    (void)snprintf(path, sizeof path, " %s\r", child_path_of(file));
    server = child_start("epoll", ARGS(NBD, "--file", path));
    child_stop(&server);
}

static const char *const odd_names[] = {" disk", "disk ", "\xc3\xa9 ", "-disk"};

TEST_EACH(a_file_that_exists_keeps_its_odd_name, COUNT_OF(odd_names))
{
    char nbd[PATH_MAX];
    EXPECT(realpath(NBD, nbd));
    test_folder folder = make_folder();
    SYS(fchdir(folder.fd));
    int file = make_file();
    put(file, "a very small disk");
    SYS(symlink(child_path_of(file), odd_names[_i]));
    child server = child_start("epoll", ARGS(nbd, "--file", odd_names[_i]));
    child_stop(&server);
    SYS(unlink(odd_names[_i]));
    SYS(rmdir(folder.path));
}

TEST(a_port_in_use_is_named)
{
    child first = child_start("epoll", ARGS(ECHO, "--bind", "127.0.0.1"));
    char complaint[64];
    (void)snprintf(complaint, sizeof complaint, "127.0.0.1:%s: Address already in use", first.port);
    child_expect_refusal(ARGS(ECHO, "--port", first.port), 1, complaint);
    child_stop(&first);
}

/* Either server on each backend. */
#define SERVERS (2 * CHILD_BACKENDS)

static child start(int index)
{
    const char *backend = child_backend(index / 2);
    if (index % 2)
        return child_start(backend, ARGS(ECHO));
    int file = make_file();
    put(file, "a very small disk");
    return child_start(backend, ARGS(NBD, "--file", child_path_of(file)));
}

/* This is echoed, and is also how the NBD greeting begins. */
static void expect_service(int fd)
{
    char byte = 'N';
    send_all(fd, &byte, 1);
    recv_all(fd, &byte, 1);
    EXPECT(byte == 'N');
}

TEST_EACH(a_signal_stops_it_cleanly_and_frees_the_port, 2 * SERVERS)
{
    child server = start(_i / 2);
    int client = child_connect(&server);
    expect_service(client);
    ck_assert_int_eq(child_kill(&server, _i % 2 ? SIGINT : SIGTERM), 0);
    reset_connection(client);
    child heir = child_start("epoll", ARGS(ECHO, "--port", server.port));
    child_stop(&heir);
}

TEST_EACH(out_of_fds_it_sleeps_and_then_resumes, SERVERS)
{
    enum {
        LIMIT = 32
    };
    struct rlimit usual;
    SYS(getrlimit(RLIMIT_NOFILE, &usual));
    SYS(setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, usual.rlim_max}));
    child server = start(_i);
    SYS(setrlimit(RLIMIT_NOFILE, &usual));

    int clients[LIMIT];
    for (int i = 0; i < LIMIT; i++)
        clients[i] = child_connect(&server);
    WAIT_UNTIL(child_fd_count(&server) >= LIMIT);
    child_await_sleep(&server);
    expect_service(clients[0]);
    for (int i = 0; i < LIMIT - 1; i++)
        close(clients[i]);
    expect_service(close_at_end(clients[LIMIT - 1]));
    child_stop(&server);
}
