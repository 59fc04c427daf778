/* Whether a loop polls the network device, on a veth pair between two namespaces of the test's own.
 *
 * The kernel counts, for each namespace, the packets that a busy-polling thread has taken from a
 * device. So another thread sends, on another CPU, until that count has risen. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/support/cpus.h"
#include "tests/support/fixture.h"

static fd_pair ends;
static _Atomic int received;
static _Atomic bool is_over;

static void shell(const char *command)
{
    char line[1024];
    SYS(snprintf(line, sizeof line, "PATH=$PATH:/usr/sbin:/sbin; set -e; { %s; } >/dev/null",
                 command));
    /* NOLINTNEXTLINE(cert-env33-c): the commands are the test's own */
    ck_assert_msg(system(line) == 0, "failed: %s", command);
}

/* The test ends up in the near namespace. A packet that could be segmented would pass NAPI by. */
static void make_network(int type)
{
    if (!unshare_as_root(CLONE_NEWNET))
        skip("no network namespace can be made: %s", strerror(errno));
    int near = SYS(open("/proc/self/ns/net", O_RDONLY));
    SYS(unshare(CLONE_NEWNET));
    char command[512];
    SYS(snprintf(command, sizeof command,
                 "ip link add name far type veth peer name near netns /proc/self/fd/%d; "
                 "ip address add 192.0.2.2/24 dev far; ethtool -K far tso off; "
                 "ip link set far addrgenmode none up",
                 near));
    shell(command);
    ends.far = close_at_end(SYS(socket(AF_INET, type | SOCK_CLOEXEC, 0)));
    SYS(setns(near, CLONE_NEWNET));
    SYS(close(near));
    shell("ip address add 192.0.2.1/24 dev near; ethtool -K near gro on; ip link set near "
          "addrgenmode none up");
}

static void connect_ends(int type)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {inet_addr("192.0.2.1")}};
    ends.near = close_at_end(SYS(socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)));
    SYS(bind(ends.near, (struct sockaddr *)&address, sizeof address));
    address = address_of(ends.near);
    if (type == SOCK_STREAM)
        SYS(listen(ends.near, 1));
    SYS(connect(ends.far, (struct sockaddr *)&address, sizeof address));
    if (type != SOCK_STREAM)
        return;
    SYS(setsockopt(ends.far, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)));
    await_fd(ends.near, POLLIN);
    ends.near = close_at_end(SYS(accept4(ends.near, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)));
}

static void on_input(tl_ctx *ctx UNUSED, void *self UNUSED, const tl_event *event)
{
    received += (int)drain(event->fd);
}

static void open_polling_loop(uint32_t napi_us, bool prefers, int64_t spin_ns)
{
    tl_epoll_opts epoll = tl_epoll_defaults();
    epoll.busy_poll_us = fx.ring.napi_us = napi_us;
    epoll.busy_poll_budget = 16;
    epoll.prefer_busy_poll = prefers;
    fx.ring.flags = prefers ? TL_IO_URING_PREFER_NAPI : 0;
    tl_loop_opts opts = fixture_opts();
    opts.backend_opts = backend_is("epoll") ? &epoll.base : &fx.ring.base;
    opts.spin_ns = spin_ns;
    int error = new_loop(&opts, &fx.loop);
    if (error == -EOPNOTSUPP)
        not_applicable("NAPI needs Linux 6.9");
    MUST(error);
    fx.ctx = tl_loop_ctx(fx.loop);
    tl_sub_opts sub = tl_sub_make(ends.near, TL_READ, on_input);
    MUST(tl_add(fx.ctx, &sub, NULL, NULL));
}

static void expect_arrival(void)
{
    int before = received;
    put(ends.far, "x");
    RUN_UNTIL(received > before);
}

/* The first packets teach the socket, and then the loop, their device. */
static void begin(int type, uint32_t napi_us, bool prefers, int64_t spin_ns)
{
    make_network(type);
    connect_ends(type);
    open_polling_loop(napi_us, prefers, spin_ns);
    expect_arrival();
    expect_arrival();
}

/* The file has a line of names, and then a line of their values. */
static long polled_packets(void)
{
    static char names[8192], values[8192];
    FILE *file = fopen("/proc/self/net/netstat", "re");
    EXPECT(file && fgets(names, sizeof names, file) && fgets(values, sizeof values, file));
    SYS(fclose(file));
    char *name = names, *value = values;
    while (strcmp(strsep(&name, " "), "BusyPollRxPackets") != 0)
        EXPECT(name && strsep(&value, " "));
    return strtol(value, NULL, 10);
}

/* Each packet follows a millisecond in which the loop has had nothing to do. */
static void *send_after_silences(void *arg UNUSED)
{
    while (!is_over) {
        int before = received;
        int64_t start = monotonic_ns();
        WAIT_UNTIL(monotonic_ns() > start + TL_MSEC);
        put(ends.far, "x");
        WAIT_UNTIL(received > before || is_over);
    }
    return NULL;
}

/* Runs the loop until it has polled so many packets, or has received so many. */
static void run_with_sender(long polled, int packets)
{
    cpu_set_t allowed;
    SYS(sched_getaffinity(0, sizeof allowed, &allowed));
    if (CPU_COUNT(&allowed) < 2)
        skip("it needs 2 CPUs");
    pthread_t sender;
    MUST(-pthread_create(&sender, NULL, send_after_silences, NULL));
    pin_thread(pthread_self(), nth_cpu(&allowed, 0));
    pin_thread(sender, nth_cpu(&allowed, 1));
    REPEAT_UNTIL(polled_packets() >= polled || received >= packets, turn(TL_SEC));
    is_over = true;
    MUST(-pthread_join(sender, NULL));
}

/* The silences are many times the kernel's own time. */
TEST_EACH(a_spin_polls_the_device_for_as_long_as_it_lasts, 4)
{
    begin(_i % 2 ? SOCK_DGRAM : SOCK_STREAM, 100, _i / 2, TL_FOREVER);
    run_with_sender(20, INT_MAX);
    printf("%ld of %d packets were polled\n", polled_packets(), received);
    (void)fflush(stdout);
    ck_assert_int_ge(polled_packets(), 20);
}

TEST_EACH(a_sleep_polls_the_device_first, 2)
{
    begin(_i ? SOCK_DGRAM : SOCK_STREAM, 10000, false, 0);
    run_with_sender(20, INT_MAX);
    ck_assert_int_ge(polled_packets(), 20);
}

/* This also shows that the tests above can fail. */
TEST_EACH(without_a_time_a_spin_does_not_poll, 2)
{
    begin(SOCK_STREAM, 0, _i, TL_FOREVER);
    run_with_sender(1, 50);
    ck_assert_int_eq(polled_packets(), 0);
}

static int polls;
static bool has_run;

static bool count_poll(tl_ctx *ctx UNUSED, void *arg UNUSED, tl_phase phase UNUSED)
{
    return ++polls == 100;
}

static void note_run(tl_ctx *ctx UNUSED, tl_task *task UNUSED, int status UNUSED)
{
    has_run = true;
}

static void *post(void *remote)
{
    static tl_task task = {.on_run = note_run};
    MUST(tl_remote_post(remote, &task));
    return NULL;
}

TEST(posts_and_poll_hooks_are_served_while_it_polls)
{
    begin(SOCK_STREAM, 10000, false, TL_FOREVER);
    tl_remote *remote;
    pthread_t poster;
    MUST(tl_remote_acquire(fx.ctx, &remote));
    MUST(-pthread_create(&poster, NULL, post, remote));
    while (!has_run)
        turn(TL_FOREVER);
    MUST(-pthread_join(poster, NULL));
    tl_remote_release(remote);
    tl_hook_opts hook = tl_hook_make(TL_PHASE_POLL, count_poll, NULL);
    MUST(tl_hook_add(fx.ctx, &hook, NULL));
    turn(TL_FOREVER);
    ck_assert_int_eq(polls, 100);
    expect_arrival();
}

static long times_asleep(void)
{
    struct rusage usage;
    SYS(getrusage(RUSAGE_THREAD, &usage));
    return usage.ru_nvcsw;
}

TEST(a_loop_that_has_no_device_to_poll_still_spins)
{
    ends = make_tcp_pair();
    open_polling_loop(10000, false, TL_FOREVER);
    expect_arrival();
    uint64_t before = loop_stats().spins;
    /* Were it to sleep in place of polling, each turn would have two rounds. */
    REPEAT_UNTIL(loop_stats().spins - before > 50,
                 (before = loop_stats().spins, turn(5 * TL_MSEC)));
}

TEST(a_loop_that_stops_spinning_sleeps_again)
{
    begin(SOCK_STREAM, 50, false, TL_FOREVER);
    turn(2 * TL_MSEC);
    MUST(tl_spin_fixed(fx.ctx, 0));
    long before = times_asleep();
    REPEAT_UNTIL(times_asleep() > before, turn(5 * TL_MSEC));
}
