/* The calls of <thinloop/system.h>, and a backend that takes them over. */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <thinloop/extension.h>

#include "tests/support/fixture.h"

static tl_address parsed(const char *text)
{
    tl_address address;
    MUST(tl_address_parse(text, &address, NULL));
    return address;
}

static bool is_set_up(int fd)
{
    return SYS(fcntl(fd, F_GETFL)) & O_NONBLOCK && SYS(fcntl(fd, F_GETFD)) & FD_CLOEXEC;
}

LOOP_TEST(a_listener_is_made_configured_and_closed_through_the_loop)
{
    int fd = MUST(tl_socket_open(fx.ctx, AF_INET, SOCK_STREAM, 0));
    EXPECT(is_set_up(fd));
    int value = 0;
    socklen_t size = sizeof value;
    MUST(tl_socket_set_option(fx.ctx, fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int)));
    MUST(tl_socket_get_option(fx.ctx, fd, SOL_SOCKET, SO_KEEPALIVE, &value, &size));
    EXPECT(value == 1 && size == sizeof value);

    tl_address address = parsed("127.0.0.1:0"), peer;
    MUST(tl_socket_bind(fx.ctx, fd, &address));
    MUST(tl_socket_listen(fx.ctx, fd, 1));
    MUST(tl_socket_local(fx.ctx, fd, &address));
    ck_assert_int_eq(tl_socket_peer(fx.ctx, fd, &peer), -ENOTCONN);
    int client = connect_to(address.as.ipv4);
    await_fd(client, POLLOUT);
    MUST(tl_socket_peer(fx.ctx, client, &peer));
    EXPECT(peer.size == address.size && memcmp(&peer.as, &address.as, peer.size) == 0);

    MUST(tl_fd_close(fx.ctx, fd));
    EXPECT(!is_open(fd));
}

LOOP_TEST(a_socket_is_read_and_shut_down_without_waiting)
{
    char bytes[8];
    fd_pair pair = make_tcp_pair();
    SYS(fcntl(pair.near, F_SETFL, 0));
    ck_assert_int_eq(tl_socket_recv(fx.ctx, pair.near, bytes, sizeof bytes, 0), -EAGAIN);
    put(pair.far, "hello");
    WAIT_UNTIL(tl_fd_unread(fx.ctx, pair.near) == 5);
    ck_assert_int_eq(tl_socket_recv(fx.ctx, pair.near, bytes, 2, MSG_PEEK), 2);
    ck_assert_int_eq(tl_socket_recv(fx.ctx, pair.near, bytes, sizeof bytes, 0), 5);
    ck_assert_mem_eq(bytes, "hello", 5);
    MUST(tl_socket_shutdown(fx.ctx, pair.far, SHUT_WR));
    WAIT_UNTIL(tl_socket_recv(fx.ctx, pair.near, bytes, sizeof bytes, 0) == 0);

    SYS(fcntl(pair.near, F_SETFD, 0));
    MUST(tl_fd_prepare(fx.ctx, pair.near));
    EXPECT(is_set_up(pair.near));
    ck_assert_int_eq(tl_socket_unacknowledged(fx.ctx, pair.near), 0);
    fill(pair.near);
    ck_assert_int_gt(tl_socket_unacknowledged(fx.ctx, pair.near), 0);
}

LOOP_TEST(the_file_of_a_unix_socket_is_found_and_removed)
{
    char folder[] = "/tmp/thinloop-XXXXXX", path[64];
    EXPECT(mkdtemp(folder));
    SYS(snprintf(path, sizeof path, "%s/socket", folder));
    tl_address address = parsed(path);
    int fd = close_at_end(MUST(tl_socket_open(fx.ctx, AF_UNIX, SOCK_STREAM, 0)));
    MUST(tl_socket_bind(fx.ctx, fd, &address));
    struct stat status;
    MUST(tl_path_status(fx.ctx, path, &status));
    EXPECT(S_ISSOCK(status.st_mode));
    MUST(tl_path_unlink(fx.ctx, path));
    ck_assert_int_eq(tl_path_status(fx.ctx, path, &status), -ENOENT);
    SYS(rmdir(folder));
}

static void *call_from_elsewhere(void *arg)
{
    int fd = *(int *)arg;
    ck_assert_int_eq(tl_socket_open(fx.ctx, AF_INET, SOCK_STREAM, 0), -EPERM);
    ck_assert_int_eq(tl_fd_close(fx.ctx, fd), -EPERM);
    return NULL;
}

LOOP_TEST(system_calls_give_negative_errors)
{
    int fd = close_at_end(MUST(tl_socket_open(fx.ctx, AF_INET, SOCK_STREAM, 0)));
    tl_address address = parsed("127.0.0.1:0");
    ck_assert_int_eq(tl_socket_open(fx.ctx, -1, SOCK_STREAM, 0), -EAFNOSUPPORT);
    ck_assert_int_eq(tl_socket_bind(fx.ctx, -1, &address), -EBADF);
    ck_assert_int_eq(tl_socket_listen(fx.ctx, make_eventfd(), 1), -ENOTSOCK);
    ck_assert_int_eq(tl_fd_close(fx.ctx, -1), -EBADF);
    address.size = sizeof address.as + 1;
    ck_assert_int_eq(tl_socket_bind(fx.ctx, fd, &address), -EINVAL);
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, call_from_elsewhere, &fd) == 0);
    EXPECT(pthread_join(thread, NULL) == 0 && is_open(fd));
}

static tl_backend table;
static tl_system entries = {.struct_size = sizeof entries};
static tl_driver *its_driver;
static int (*own_wait)(tl_driver *, tl_ready *, int, int64_t);

static int open_with_entries(tl_host *host, const tl_backend_opts *opts, tl_driver **out)
{
    tl_extension extension = tl_extension_make(&table);
    extension.system = &entries;
    int error = bare_backend()->open(host, opts, out);
    its_driver = *out;
    return error ? error : tl_host_extend(host, &extension);
}

static void take_over(void)
{
    MUST(tl_opts_read(&table, sizeof table, bare_backend()));
    table.struct_size = sizeof table;
    table.open = open_with_entries;
    table.wait = own_wait ? own_wait : table.wait;
    tl_loop_opts opts = fixture_opts();
    opts.backend = &table;
    open_loop(opts);
}

static int opens, binds, closes;
static tl_address stand_in;

static int count_open(tl_driver *driver, int family, int type, int protocol)
{
    EXPECT(driver == its_driver);
    opens++;
    return tl_system_defaults()->socket_open(driver, family, type, protocol);
}

static int bind_elsewhere(tl_driver *driver, int fd, const tl_address *address)
{
    EXPECT(tl_address_port(address) == 1);
    binds++;
    return tl_system_defaults()->socket_bind(driver, fd, &stand_in);
}

static int count_close(tl_driver *driver, int fd)
{
    closes++;
    return tl_system_defaults()->fd_close(driver, fd);
}

static void close_at_once(tl_ctx *ctx, void *self UNUSED, tl_conn conn, void *arg UNUSED)
{
    MUST(tl_conn_close(ctx, conn));
}

TEST(the_tcp_layer_makes_and_closes_its_sockets_through_the_backend)
{
    entries.socket_open = count_open;
    entries.socket_bind = bind_elsewhere;
    entries.fd_close = count_close;
    take_over();
    stand_in = parsed("127.0.0.1:0");
    tl_address address = parsed("127.0.0.1:1");
    tl_conn_opts conn = tl_conn_make(NULL, NULL);
    conn.on_open = close_at_once;
    tl_server_opts opts = tl_server_make(&address, &conn);
    tl_server server;
    MUST(tl_server_start(fx.ctx, &opts, &server));
    MUST(tl_server_address(fx.ctx, server, &address));
    EXPECT(opens == 1 && binds == 1 && tl_address_port(&address) != 1);

    tl_address_text text;
    tl_client_opts client = tl_client_make(tl_address_name(&address, &text), &conn);
    MUST(tl_client_connect(fx.ctx, &client, NULL, NULL));
    RUN_UNTIL(closes == 2);
    close_loop();
    EXPECT(opens == 2 && closes == 3);
}

static tl_backend outer;

static int open_and_pass_on(tl_host *host, const tl_backend_opts *opts, tl_driver **out)
{
    EXPECT(!tl_host_inner_extension(host));
    MUST(table.open(host, opts, out));
    tl_extension extension = *tl_host_inner_extension(host);
    extension.backend = &outer;
    return tl_host_extend(host, &extension);
}

TEST(a_wrapper_has_to_pass_on_the_system_calls_of_the_backend_inside_it)
{
    entries.socket_open = count_open;
    take_over();
    close_loop();
    outer = table;
    tl_loop_opts opts = fixture_opts();
    opts.backend = &outer;
    tl_loop *loop = NULL;
    ck_assert_int_eq(new_loop(&opts, &loop), -EOPNOTSUPP);

    outer.open = open_and_pass_on;
    open_loop(opts);
    close_at_end(MUST(tl_socket_open(fx.ctx, AF_INET, SOCK_STREAM, 0)));
    ck_assert_int_eq(opens, 1);
}

static uint32_t fixed_seed(tl_driver *driver UNUSED)
{
    return 12345;
}

TEST(a_backend_can_make_the_ids_of_two_loops_the_same)
{
    entries.id_seed = fixed_seed;
    take_over();
    tl_sub first = add_paused(-1);
    close_loop();
    take_over();
    ck_assert_uint_eq(add_paused(-1).bits, first.bits);
}

static int wake_fd, waker_closes;
static _Atomic int wakes;

static void wake_by_own_fd(const tl_waker *waker)
{
    wakes++;
    fire(*(int *)waker->arg);
}

static void count_waker_close(const tl_waker *waker UNUSED)
{
    waker_closes++;
}

static int open_own_waker(tl_driver *driver UNUSED, tl_waker *out)
{
    *out = (tl_waker){
        .wake = wake_by_own_fd, .close = count_waker_close, .arg = &wake_fd, .fd = wake_fd};
    return 0;
}

static void *wake_until_asleep(void *remote)
{
    REPEAT_UNTIL(wakes > 0, (MUST(tl_remote_wake(remote)), usleep(1000)));
    MUST(tl_remote_quit(remote));
    return NULL;
}

static void run_until_woken(tl_remote *remote)
{
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, wake_until_asleep, remote) == 0);
    MUST(tl_loop_run(fx.loop));
    EXPECT(pthread_join(thread, NULL) == 0);
}

TEST(a_backend_can_supply_the_waker_which_lasts_as_long_as_the_remote)
{
    wake_fd = make_eventfd();
    entries.waker_open = open_own_waker;
    take_over();
    tl_remote *remote = NULL;
    MUST(tl_remote_acquire(fx.ctx, &remote));
    run_until_woken(remote);
    close_loop();
    ck_assert_int_eq(waker_closes, 0);
    tl_remote_release(remote);
    EXPECT(waker_closes == 1 && is_open(wake_fd));
}

static int wait_and_drain(tl_driver *driver, tl_ready *records, int capacity, int64_t deadline)
{
    if (deadline != TL_DEADLINE_NOW)
        await_fd(wake_fd, POLLIN);
    drain(wake_fd);
    return bare_backend()->wait(driver, records, capacity, TL_DEADLINE_NOW);
}

static int open_unwatched_waker(tl_driver *driver, tl_waker *out)
{
    MUST(open_own_waker(driver, out));
    out->fd = -1;
    return 0;
}

TEST(a_backend_can_see_to_its_own_waking)
{
    wake_fd = make_eventfd();
    entries.waker_open = open_unwatched_waker;
    own_wait = wait_and_drain;
    take_over();
    tl_remote *remote = NULL;
    int fds = open_fd_count();
    MUST(tl_remote_acquire(fx.ctx, &remote));
    ck_assert_int_eq(open_fd_count(), fds);
    run_until_woken(remote);
    tl_remote_release(remote);
}

static bool has_no_position(tl_driver *driver UNUSED, int fd UNUSED, bool for_writing UNUSED)
{
    return false;
}

static void note_error(tl_ctx *ctx UNUSED, void *self UNUSED, tl_op *op, const tl_result *result)
{
    *(int *)op->arg = result->error;
}

TEST(a_backend_can_say_what_kind_of_file_an_fd_is)
{
    entries.fd_has_position = has_no_position;
    take_over();
    int error = 0;
    char byte;
    tl_op op = {.on_done = note_error, .arg = &error};
    MUST(tl_pread(fx.ctx, add_paused(make_file()), &op, &byte, 1, 0));
    RUN_UNTIL(!tl_op_in_flight(&op));
    ck_assert_int_eq(error, -ESPIPE);
}

static int child_fd, exit_code;

static int open_played_child(tl_driver *driver UNUSED, pid_t pid UNUSED)
{
    return child_fd = make_eventfd();
}

static int reap_played_child(tl_driver *driver UNUSED, int fd, tl_child_event *event)
{
    if (event)
        event->exit_code = 42;
    return poll_now(fd, POLLIN) != 0;
}

static void on_child(tl_ctx *ctx UNUSED, void *arg UNUSED, const tl_child_event *event)
{
    exit_code = event->exit_code;
}

TEST(a_backend_can_play_a_child)
{
    entries.child_open = open_played_child;
    entries.child_reap = reap_played_child;
    take_over();
    tl_child_opts opts = tl_child_make(getpid(), on_child, NULL);
    MUST(tl_child_add(fx.ctx, &opts, NULL));
    fire(child_fd);
    RUN_UNTIL(exit_code == 42);
}

static int signal_fd, signals;

static int open_played_signal(tl_driver *driver UNUSED, int signo UNUSED)
{
    return signal_fd = make_eventfd();
}

static int take_played_signal(tl_driver *driver UNUSED, int fd, tl_signal_event *event)
{
    event->signo = SIGTERM;
    event->value = 7;
    return drain(fd) ? 0 : -EAGAIN;
}

static void on_signal(tl_ctx *ctx UNUSED, void *arg UNUSED, const tl_signal_event *event)
{
    EXPECT(event->signo == SIGTERM && event->value == 7);
    signals++;
}

TEST(a_backend_can_play_a_signal)
{
    entries.signal_open = open_played_signal;
    entries.signal_take = take_played_signal;
    take_over();
    tl_signal_opts opts = tl_signal_make(SIGTERM, on_signal, NULL);
    MUST(tl_signal_add(fx.ctx, &opts, NULL));
    fire(signal_fd);
    RUN_UNTIL(signals == 1);
}
