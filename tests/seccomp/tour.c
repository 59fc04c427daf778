/* Uses one feature of the library, for seccomp_test.py to trace. `tour` lists the stops, and
 * `tour N` makes stop N in the current directory, which must be empty. Between the marks "start"
 * and "end", only the library makes system calls. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <thinloop/thinloop.h>

#define CHECK(condition) check((condition), #condition, __LINE__)
#define OK(call) CHECK((call) >= 0)

/* These start something, and run the loop until a callback quits it. */
#define AWAIT(call) (OK(call), OK(tl_loop_run(loop)))
#define RUN(operation, sub, ...) AWAIT(operation(ctx, sub, &op, ##__VA_ARGS__))

enum {
    NO_BACKEND = 77
};

static tl_loop *loop;
static tl_ctx *ctx;
static tl_op op;
static tl_result last;      /* the result of `op` */
static tl_sub owner;        /* for operations that need no fd */
static tl_address loopback; /* with port 0 */
static char bytes[4096];
static struct iovec halves[] = {{bytes, 4}, {bytes + 4, 4}};

/* Made before the start. pair[0] has input, and lone_socket has no peer. */
static int pipe_ends[2], pair[2], lone_socket, data_file;

static void check(bool holds, const char *condition, int line)
{
    if (holds)
        return;
    (void)fprintf(stderr, "%s:%d: %s is false\n", __FILE__, line, condition);
    exit(EXIT_FAILURE);
}

static tl_sub add_paused(int fd)
{
    tl_sub_opts opts = tl_sub_make(fd, 0, NULL);
    tl_sub sub;
    OK(tl_add(ctx, &opts, &sub, NULL));
    return sub;
}

static void on_done(tl_ctx *here, void *self, tl_op *done, const tl_result *result)
{
    (void)self, (void)done;
    OK(result->error);
    last = *result;
    if (!result->more)
        tl_quit(here);
}

static void on_tick(tl_ctx *here, void *arg, const tl_tick *tick)
{
    (void)arg, (void)tick;
    tl_quit(here);
}

static void wait_for_a_timer(void)
{
    tl_timer_opts opts = tl_timer_make(on_tick, NULL);
    AWAIT(tl_timer_after(ctx, &opts, TL_MSEC, NULL));
}

static void on_ready(tl_ctx *here, void *self, const tl_event *event)
{
    (void)self;
    OK(tl_delete(here, event->sub));
    tl_quit(here);
}

static void on_hangup(tl_ctx *here, void *arg, tl_channel channel)
{
    (void)arg;
    OK(tl_delete(here, channel.sub));
    tl_quit(here);
}

static void plain_loop(void)
{
    const int fds[] = {pair[0], lone_socket};
    for (size_t i = 0; i < 2; i++) {
        tl_sub_opts opts = tl_sub_make(fds[i], TL_READ, on_ready);
        opts.flags = TL_OWN_FD;
        tl_sub sub;
        OK(tl_add(ctx, &opts, &sub, NULL));
        AWAIT(tl_modify(ctx, sub, TL_READ | TL_WRITE));
    }
    tl_channel_opts opts = tl_channel_make(pipe_ends[0], NULL);
    opts.on_close = on_hangup;
    tl_channel channel;
    OK(tl_channel_add(ctx, &opts, &channel));
    OK(tl_channel_set_reading(ctx, channel, true));
    AWAIT(tl_fd_close(ctx, pipe_ends[1]));
    wait_for_a_timer();
}

static tl_remote *_Atomic shared_remote;
static atomic_bool has_waker;

/* Only a loop that sleeps is woken by a system call. So this thread leaves ever longer gaps, until
 * the loop has time to fall asleep. It spins and never ends, so as to make no call of its own. */
static void *keep_waking(void *arg)
{
    has_waker = true;
    while (!shared_remote)
        continue;
    for (uint64_t gap = 1024;; gap *= 2) {
        for (volatile uint64_t i = 0; i < gap; i++)
            continue;
        (void)tl_remote_wake(shared_remote);
    }
    return arg;
}

static void start_waker(void)
{
    CHECK(pthread_create(&(pthread_t){0}, NULL, keep_waking, NULL) == 0);
    while (!has_waker)
        continue;
}

static void remotes(void)
{
    tl_remote *remote;
    OK(tl_remote_acquire(ctx, &remote));
    shared_remote = remote;
    for (tl_stats stats = tl_stats_make(); stats.wakeups < 2; OK(tl_stats_get(ctx, &stats)))
        OK(tl_loop_run_once(loop, TL_FOREVER));
}

static int on_each_loop(tl_ctx *here, void *arg, size_t index)
{
    (void)here, (void)arg, (void)index;
    return 0;
}

static int64_t work(void *arg)
{
    (void)arg;
    return 0;
}

static void threads(void)
{
    tl_thread_opts opts = tl_thread_make(NULL, NULL);
    opts.name = "tour";
    opts.flags = TL_THREAD_SPREAD;
    tl_pool *pool;
    OK(tl_pool_start(ctx, 10, &opts, &pool)); /* so many that malloc counts the CPUs */
    OK(tl_pool_call(pool, on_each_loop, NULL));
    OK(tl_pool_stop(pool));
    RUN(tl_work, owner, work, NULL);
    op.flags = TL_OP_BACKGROUND;
    RUN(tl_work, owner, work, NULL);
}

static void socket_operations(void)
{
    tl_sub reader = add_paused(pair[0]), writer = add_paused(pair[1]);
    struct msghdr message = {.msg_iov = halves, .msg_iovlen = 2};
    RUN(tl_write, writer, bytes, sizeof bytes);
    RUN(tl_send, writer, bytes, 8, 0);
    RUN(tl_sendmsg, writer, &message, 0);
    RUN(tl_shutdown, writer, SHUT_WR);
    RUN(tl_read, reader, bytes, 1);
    RUN(tl_recv, reader, bytes, 1, 0);
    RUN(tl_recvmsg, reader, &message, 0);
    tl_bufpool *pool;
    OK(tl_bufpool_new(ctx, 16, 512, &pool));
    RUN(tl_recv_stream, reader, pool);
    RUN(tl_write, add_paused(pipe_ends[1]), bytes, 1);
}

static void direct_calls(void)
{
    tl_address address;
    struct stat status;
    OK(tl_address_parse("[fe80::1%lo]:1", &address, NULL));
    CHECK(strstr(tl_address_name(&address, &(tl_address_text){0}), "%lo"));
    OK(tl_socket_pair(ctx, (int[2]){0}));
    OK(tl_socket_bind(ctx, lone_socket, &loopback));
    OK(tl_socket_local(ctx, lone_socket, &address));
    OK(tl_socket_connect(ctx, lone_socket, &address));
    OK(tl_socket_sendv(ctx, lone_socket, halves, 2));
    OK(tl_socket_recv(ctx, pair[0], bytes, 1, 0));
    OK(tl_socket_unacknowledged(ctx, pair[0]));
    OK(tl_fd_readiness(ctx, pair[0], TL_READ));
    OK(tl_path_status(ctx, "data", &status));
    OK(tl_path_unlink(ctx, "data"));
}

static void echo(tl_ctx *here, void *self, tl_conn conn, tl_buffer *input)
{
    (void)self;
    OK(tl_conn_send(here, conn, input->data, input->size));
    OK(tl_conn_flush(here, conn));
    tl_buffer_consume(input, input->size);
}

static void on_closed(tl_ctx *here, void *self, tl_conn conn, int reason)
{
    (void)self, (void)conn;
    OK(reason);
    tl_quit(here);
}

static void on_dropped(tl_ctx *here, void *arg)
{
    (void)arg;
    tl_quit(here);
}

static void echo_at(const char *text, tl_piece piece)
{
    tl_address address;
    OK(tl_address_parse(text, &address, NULL));
    tl_conn_opts served = tl_conn_make(echo, NULL), calling = tl_conn_make(NULL, NULL);
    served.idle_ns = served.receive_ns = served.keepalive_ns = 60 * TL_SEC;
    calling.on_close = on_closed;
    tl_server_opts server_opts = tl_server_make(&address, &served);
    server_opts.on_drop = on_dropped;
    tl_server server;
    OK(tl_server_start(ctx, &server_opts, &server));
    OK(tl_server_address(ctx, server, &address));

    tl_address_text name;
    tl_client_opts client_opts = tl_client_make(tl_address_name(&address, &name), &calling);
    tl_conn conn;
    OK(tl_client_connect(ctx, &client_opts, &conn, NULL));
    OK(tl_conn_sendv(ctx, conn, &piece, 1));
    AWAIT(tl_conn_shutdown(ctx, conn));
    AWAIT(tl_server_stop(ctx, server, 0));
}

static void tcp(void)
{
    echo_at("127.0.0.1:0", tl_piece_copied(bytes, 8));
    echo_at("./socket", tl_piece_copied(bytes, 8));
}

static void sending_files(void)
{
    RUN(tl_sendfile, add_paused(pair[1]), data_file, 0, 8);
    RUN(tl_pread_fd, owner, data_file, bytes, 8, 0);
}

static void files_on_connections(void)
{
    tl_loan loan = tl_loan_make(NULL, NULL);
    echo_at("127.0.0.1:0", tl_piece_of_file(data_file, 0, 8, &loan));
}

static void reply(tl_ctx *here, void *arg, tl_udp udp, const tl_datagram *datagram)
{
    (void)arg;
    OK(tl_udp_reply(here, udp, bytes, 1, datagram));
    OK(tl_udp_reply(here, udp, bytes, 8, datagram));
}

static void on_reply(tl_ctx *here, void *arg, tl_udp udp, const tl_datagram *datagram)
{
    (void)arg, (void)datagram;
    OK(tl_udp_close(here, udp));
    tl_quit(here);
}

static void udp(void)
{
    tl_udp_opts serving = tl_udp_make(&loopback, reply, NULL);
    tl_udp_opts calling = tl_udp_make(NULL, on_reply, NULL);
    tl_udp server, client;
    tl_address address;
    OK(tl_udp_open(ctx, &serving, &server));
    OK(tl_udp_address(ctx, server, &address));
    calling.peer = &address;
    OK(tl_udp_open(ctx, &calling, &client));
    AWAIT(tl_udp_send(ctx, client, bytes, 8));
}

static void use_a_file(void)
{
    RUN(tl_open, owner, AT_FDCWD, "file", O_RDWR | O_CREAT, 0600, NULL);
    tl_sub file = last.sub;
    RUN(tl_pwrite_sync, file, bytes, 8, 0);
    RUN(tl_pwritev, file, halves, 2, 8);
    RUN(tl_pread, file, bytes, sizeof bytes, 0);
    RUN(tl_preadv, file, halves, 2, 0);
    op.flags |= TL_OP_DSYNC;
    RUN(tl_pwrite, file, bytes, 8, 0);
    op.flags &= ~(uint64_t)TL_OP_DSYNC;
    RUN(tl_fsync, file);
    RUN(tl_sync_file_range, file, 0, 8, SYNC_FILE_RANGE_WRITE);
    RUN(tl_fallocate, file, 0, 0, 8);
    RUN(tl_ftruncate, file, 8);
    RUN(tl_fadvise, file, 0, 8, POSIX_FADV_DONTNEED);
    RUN(tl_flock, file, LOCK_EX);
    RUN(tl_close, file);
}

static void use_paths(void)
{
    RUN(tl_mkdir, owner, AT_FDCWD, "folder", 0700);
    RUN(tl_link, owner, AT_FDCWD, "data", AT_FDCWD, "link", 0);
    RUN(tl_replace_file, owner, AT_FDCWD, "link", bytes, 8, 0600);
    RUN(tl_stat, owner, AT_FDCWD, "link", 0, &(struct statx){0});
    RUN(tl_unlink, owner, AT_FDCWD, "link", 0);
    RUN(tl_open, owner, AT_FDCWD, "folder", O_RDONLY | O_DIRECTORY, 0, NULL);
    tl_sub folder = last.sub;
    RUN(tl_readdir, folder, &(tl_listing){0});
    RUN(tl_close, folder);
}

static void files(void)
{
    OK(tl_register_region(ctx, bytes, sizeof bytes));
    use_a_file();
    use_paths();
}

static void files_in_background(void)
{
    op.flags = TL_OP_BACKGROUND;
    files();
}

static void on_signal(tl_ctx *here, void *arg, const tl_signal_event *event)
{
    (void)arg, (void)event;
    tl_quit(here);
}

static void signals(void)
{
    tl_signal_opts opts = tl_signal_make(SIGUSR1, on_signal, NULL);
    AWAIT(tl_signal_add(ctx, &opts, NULL));
}

static void on_child_exit(tl_ctx *here, void *arg, const tl_child_event *event)
{
    (void)arg;
    CHECK(event->exit_code == 0);
    tl_quit(here);
}

static void spawn_with(const tl_conn_opts *output)
{
    tl_command command = tl_command_make((const char *[]){"/bin/true", NULL});
    command.stdio[0] = -1;
    command.directory = ".";
    command.flags = TL_COMMAND_NEW_GROUP | TL_COMMAND_MERGE_ERRORS;
    tl_spawn_opts opts = tl_spawn_make(&command, on_child_exit, NULL);
    opts.stdio[1] = output;
    AWAIT(tl_spawn(ctx, &opts, NULL));
    OK(tl_process_abort(ctx, tl_process_start(ctx, &command)));
}

static void children(void)
{
    spawn_with(NULL);
}

static void children_with_connections(void)
{
    tl_conn_opts output = tl_conn_make(NULL, NULL);
    spawn_with(&output);
}

static void look_ups(void)
{
    static tl_resolved resolved;
    RUN(tl_resolve, owner, "localhost:1", &resolved);
}

/* Replaces the loop with one that polls in the kernel, if the backend and the kernel can. */
static void spinning(void)
{
    tl_io_uring_opts ring = tl_io_uring_defaults();
    ring.napi_us = 50;
    tl_epoll_opts set = tl_epoll_defaults();
    set.busy_poll_us = 50;
    tl_loop_opts opts = tl_loop_defaults();
    opts.backend = tl_backend_of(ctx);
    opts.backend_opts = opts.backend == tl_backend_find("epoll") ? &set.base : &ring.base;
    OK(tl_loop_free(loop));
    if (tl_loop_new(&opts, &loop) < 0)
        OK(tl_loop_new(NULL, &loop));
    ctx = tl_loop_ctx(loop);
    OK(tl_spin_fixed(ctx, 100 * TL_USEC));
    plain_loop();
}

static void on_slow_turn(tl_ctx *here, void *arg, const tl_turn_report *report)
{
    (void)here, (void)arg, (void)report;
}

static void observing(void)
{
    tl_metrics *metrics;
    tl_trace *trace;
    OK(tl_report_slow_turns(ctx, 1, on_slow_turn, NULL));
    OK(tl_metrics_start(ctx, &metrics));
    OK(tl_trace_new(0, &trace));
    OK(tl_trace_join(ctx, trace, "tour"));
    wait_for_a_timer();
    OK(tl_trace_write(trace, stdout));
    tl_trace_release(trace);
    tl_metrics_release(metrics);
}

static void on_saved(tl_ctx *here, void *arg, int error)
{
    (void)arg;
    OK(error);
    tl_quit(here);
}

static void saving_a_trace(void)
{
    observing();
    AWAIT(tl_trace_save(ctx, "trace.json", on_saved, NULL));
}

/* Each stop has the headings in docs/seccomp.md of the features that it uses. */
static const struct {
    void (*visit)(void);
    const char *sections;
} stops[] = {
    {plain_loop, "A plain loop"},
    {remotes, "Remotes"},
    {threads, "Threads, pools and workers"},
    {socket_operations, "Socket operations"},
    {direct_calls, "Direct calls"},
    {tcp, "The TCP layer"},
    {sending_files, "Sending files"},
    {files_on_connections, "Sending files + The TCP layer"},
    {udp, "UDP"},
    {files, "Files and paths"},
    {files_in_background, "Files and paths"},
    {signals, "Signals"},
    {children, "Children"},
    {children_with_connections, "Children + The TCP layer"},
    {look_ups, "Look-ups"},
    {spinning, "Spinning and NAPI"},
    {observing, "Reports, metrics and traces"},
    {saving_a_trace, "Reports, metrics and traces + Threads, pools and workers"},
};

static void prepare(void)
{
    OK(pipe2(pipe_ends, O_NONBLOCK));
    OK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair));
    OK(write(pair[1], bytes, 8));
    OK(lone_socket = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0));
    OK(data_file = open("data", O_RDWR | O_CREAT | O_EXCL, 0600));
    OK(write(data_file, bytes, 8));
    sigset_t set;
    CHECK(!sigemptyset(&set) && !sigaddset(&set, SIGUSR1) && !sigprocmask(SIG_BLOCK, &set, NULL));
    OK(kill(getpid(), SIGUSR1));
}

static void mark(const char *text)
{
    OK(write(STDOUT_FILENO, text, strlen(text)));
}

int main(int argc, char **argv)
{
    const size_t count = sizeof stops / sizeof *stops;
    if (argc < 2) {
        for (size_t i = 0; i < count; i++)
            OK(puts(stops[i].sections));
        return EXIT_SUCCESS;
    }
    size_t stop = strtoul(argv[1], NULL, 10);
    CHECK(stop < count);
    prepare();
    if (stops[stop].visit == remotes)
        start_waker();
    mark("start");
    int error = tl_loop_new(NULL, &loop);
    if (error == -EPERM || error == -EACCES || error == -ENOSYS || error == -EOPNOTSUPP)
        return NO_BACKEND;
    OK(error);
    ctx = tl_loop_ctx(loop);
    op = tl_op_make(on_done);
    owner = add_paused(-1);
    OK(tl_address_parse("127.0.0.1:0", &loopback, NULL));
    stops[stop].visit();
    OK(tl_loop_free(loop));
    mark("end");
    return EXIT_SUCCESS;
}
