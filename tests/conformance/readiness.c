/* What a level-triggered subscriber is told, and what it is not. */
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "tests/conformance/other_thread.h"
#include "tests/conformance/probe.h"

static probe a, b;

static void read_one_byte(probe *self)
{
    char byte = 0;
    EXPECT(read(self->fd, &byte, 1) == 1);
}

LOOP_TEST(ten_bytes_read_one_at_a_time_give_ten_calls)
{
    fd_pair pair = make_socket_pair();
    a.on_event = read_one_byte;
    probe_add(&a, pair.near, TL_READ);
    put(pair.far, "0123456789");
    RUN_UNTIL(a.calls == 10);
    probe_expect_silence(&a);
}

LOOP_TEST(adding_or_modifying_calls_nothing_inline)
{
    probe_add(&a, make_fired_eventfd(), TL_READ);
    MUST(tl_modify(fx.ctx, a.sub, TL_READ | TL_WRITE));
    MUST(tl_call_again(fx.ctx, a.sub, TL_READ));
    ck_assert_int_eq(a.calls, 0);
}

static void fire_a(void)
{
    fire(a.fd);
}

LOOP_TEST(an_event_wakes_a_sleeping_loop)
{
    probe_add(&a, make_eventfd(), TL_READ);
    pthread_t thread = other_thread_once_asleep(fire_a);
    while (a.calls == 0)
        turn(TL_FOREVER);
    other_thread_join(thread);
    ck_assert_uint_eq(a.ready, TL_READ);
}

LOOP_TEST(turns_that_never_wait_still_see_events)
{
    probe_add(&a, make_eventfd(), TL_READ);
    settle();
    fire(a.fd);
    WAIT_UNTIL(turn(0) == 1);
}

LOOP_TEST(many_writes_give_one_call_a_turn)
{
    fd_pair pair = make_socket_pair();
    a.drains = true;
    probe_add(&a, pair.near, TL_READ | (tl_modes(fx.ctx) & TL_EDGE));
    settle();
    for (int i = 0; i < 5; i++)
        put(pair.far, "x");
    probe_next(&a);
    ck_assert_int_eq(a.calls, 1);
}

LOOP_TEST(writability_comes_and_goes_with_room)
{
    fd_pair pair = make_socket_pair();
    fill(pair.near);
    probe_add(&a, pair.near, TL_WRITE);
    probe_expect_silence(&a);
    drain(pair.far);
    ck_assert_uint_eq(probe_next(&a), TL_WRITE);
    ck_assert_uint_eq(probe_next(&a), TL_WRITE);
}

LOOP_TEST(neither_of_two_lasting_conditions_is_hidden_by_the_other)
{
    fd_pair pair = make_socket_pair();
    probe_add(&a, pair.near, TL_READ | TL_WRITE);
    ck_assert_uint_eq(probe_next(&a), TL_WRITE);
    put(pair.far, "x");
    RUN_UNTIL(a.ready & TL_READ);
    a.ready = 0;
    RUN_UNTIL(a.ready & TL_WRITE);
}

LOOP_TEST(modify_replaces_the_interest)
{
    probe_add(&a, make_eventfd(), TL_READ);
    probe_expect_silence(&a);
    MUST(tl_modify(fx.ctx, a.sub, TL_WRITE));
    ck_assert_uint_eq(probe_next(&a), TL_WRITE);
    MUST(tl_modify(fx.ctx, a.sub, TL_READ));
    probe_expect_silence(&a);
    fire(a.fd);
    ck_assert_uint_eq(probe_next(&a), TL_READ);
}

LOOP_TEST(only_the_last_of_many_modifies_counts)
{
    static const uint32_t interests[] = {TL_WRITE, 0, TL_READ | TL_WRITE, TL_PRIORITY, TL_READ};
    a.drains = true;
    probe_add(&a, make_eventfd(), TL_READ);
    for (int round = 0; round < 100; round++) {
        fire(a.fd);
        for (int i = round % 5; i < COUNT_OF(interests); i++) {
            MUST(tl_modify(fx.ctx, a.sub, interests[i]));
            if (round % 3 == i)
                turn(0);
        }
        RUN_UNTIL(!poll_now(a.fd, POLLIN));
    }
    settle();
    probe_expect_silence(&a);
}

LOOP_TEST(a_paused_subscriber_hears_nothing_not_even_a_hang_up)
{
    fd_pair armed = make_socket_pair(), fresh = make_socket_pair();
    probe_add(&a, armed.near, TL_READ);
    probe_add(&b, fresh.near, 0);
    settle();
    put(armed.far, "x");
    MUST(tl_modify(fx.ctx, a.sub, 0));
    SYS(close(armed.far));
    SYS(close(fresh.far));
    probe_expect_silence(&a);
    MUST(tl_modify(fx.ctx, a.sub, TL_READ));
    ck_assert_uint_eq(probe_next(&a), TL_READ | TL_HANGUP);
    ck_assert_int_eq(b.calls, 0);
}

static uint32_t next_interest;

static void modify_both(probe *self)
{
    self->other->on_event = NULL;
    MUST(tl_modify(fx.ctx, self->other->sub, next_interest));
    MUST(tl_modify(fx.ctx, self->sub, 0));
}

LOOP_TEST_EACH(an_event_already_in_the_batch_is_masked_by_the_new_interest, 3)
{
    static const uint32_t interests[] = {0, TL_PRIORITY, TL_WRITE};
    next_interest = interests[_i];
    a = (probe){.on_event = modify_both, .other = &b};
    b = (probe){.on_event = modify_both, .other = &a};
    probe_add(&a, make_fired_eventfd(), TL_READ | TL_WRITE);
    probe_add(&b, make_fired_eventfd(), TL_READ | TL_WRITE);
    RUN_UNTIL(a.calls + b.calls > 0);
    settle();
    const probe *second = a.on_event ? &b : &a;
    ck_assert_uint_eq(second->ready, next_interest & TL_WRITE);
}

LOOP_TEST(a_hang_up_is_reported_unasked_and_lasts)
{
    fd_pair pipe = make_pipe();
    probe_add(&a, pipe.near, TL_PRIORITY);
    settle();
    SYS(close(pipe.far));
    ck_assert_uint_eq(probe_next(&a), TL_HANGUP);
    ck_assert_uint_eq(probe_next(&a), TL_HANGUP);
}

LOOP_TEST(an_error_is_reported_unasked)
{
    fd_pair pipe = make_pipe();
    probe_add(&a, pipe.far, TL_READ);
    settle();
    SYS(close(pipe.near));
    ck_assert_uint_eq(probe_next(&a), TL_ERROR);
}

LOOP_TEST(a_reset_is_an_error_and_a_hang_up)
{
    fd_pair pair = make_tcp_pair();
    probe_add(&a, pair.near, TL_READ);
    settle();
    reset_connection(pair.far);
    RUN_UNTIL(a.ready == (TL_READ | TL_ERROR | TL_HANGUP));
}

LOOP_TEST(a_half_close_is_named_only_to_whoever_asks)
{
    fd_pair pair = make_tcp_pair();
    probe_add(&a, pair.near, TL_READ_CLOSED);
    probe_add(&b, make_dup(pair.near), TL_READ);
    put(pair.far, "x");
    probe_next(&b);
    ck_assert_int_eq(a.calls, 0);
    SYS(shutdown(pair.far, SHUT_WR));
    ck_assert_uint_eq(probe_next(&a), TL_READ_CLOSED);
    ck_assert_uint_eq(probe_next(&a), TL_READ_CLOSED);
    ck_assert_uint_eq(probe_next(&b), TL_READ);
}

/* io_uring reports a half-close whether or not it was asked for. */
LOOP_TEST_EACH(a_writer_on_a_full_half_closed_socket_sleeps_until_there_is_room, 2)
{
    uint32_t mode = _i ? TL_ONESHOT : 0;
    need_mode(mode);
    fd_pair pair = make_socket_pair();
    fill(pair.near);
    SYS(shutdown(pair.far, SHUT_WR));
    probe_add(&a, pair.near, TL_WRITE | mode);
    probe_expect_silence(&a);
    drain(pair.far);
    ck_assert_uint_eq(probe_next(&a), TL_WRITE);
    if (mode)
        probe_expect_silence(&a);
    else
        ck_assert_uint_eq(probe_next(&a), TL_WRITE);
}

LOOP_TEST(a_writer_on_a_full_half_closed_socket_still_hears_of_the_hang_up)
{
    fd_pair pair = make_socket_pair();
    fill(pair.near);
    probe_add(&a, pair.near, TL_WRITE);
    settle();
    SYS(shutdown(pair.far, SHUT_WR));
    probe_expect_silence(&a);
    SYS(shutdown(pair.far, SHUT_RD));
    RUN_UNTIL(a.ready & TL_HANGUP);
    ck_assert(probe_next(&a) & TL_HANGUP);
}

LOOP_TEST(urgent_data_is_reported_and_ordinary_data_does_not_pass_for_it)
{
    char byte = 0;
    fd_pair pair = make_tcp_pair();
    probe_add(&a, pair.near, TL_PRIORITY);
    settle();
    put(pair.far, "ordinary");
    await_fd(pair.near, POLLIN);
    probe_expect_silence(&a);
    SYS(send(pair.far, "!", 1, MSG_OOB));
    ck_assert_uint_eq(probe_next(&a), TL_PRIORITY);
    ck_assert_uint_eq(probe_next(&a), TL_PRIORITY);
    SYS(recv(pair.near, &byte, 1, MSG_OOB));
    settle();
    probe_expect_silence(&a);
}

LOOP_TEST(a_reader_that_also_wants_urgent_data_is_not_told_of_any_falsely)
{
    fd_pair pair = make_tcp_pair();
    a.drains = true;
    probe_add(&a, pair.near, TL_READ | TL_PRIORITY);
    settle();
    put(pair.far, "ordinary");
    ck_assert_uint_eq(probe_next(&a), TL_READ);
    settle();
    SYS(send(pair.far, "!", 1, MSG_OOB));
    a.drains = false;
    RUN_UNTIL(a.ready & TL_PRIORITY);
}

LOOP_TEST(a_listener_is_readable_while_connections_wait)
{
    probe_add(&a, make_listener(), TL_READ);
    probe_expect_silence(&a);
    connect_to(address_of(a.fd));
    ck_assert_uint_eq(probe_next(&a), TL_READ);
    ck_assert_uint_eq(probe_next(&a), TL_READ);
}

LOOP_TEST(an_unread_timerfd_stays_readable)
{
    struct itimerspec period = {.it_value.tv_nsec = 1000000, .it_interval.tv_nsec = 1000000};
    probe_add(&a, close_at_end(SYS(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC))), TL_READ);
    SYS(timerfd_settime(a.fd, 0, &period, NULL));
    RUN_UNTIL(a.calls == 3);
}

LOOP_TEST(inotify_can_be_watched)
{
    int file = renumber(make_file(), 200);
    probe_add(&a, close_at_end(SYS(inotify_init1(IN_NONBLOCK | IN_CLOEXEC))), TL_READ);
    SYS(inotify_add_watch(a.fd, "/proc/self/fd/200", IN_ALL_EVENTS));
    probe_expect_silence(&a);
    SYS(close(SYS(open("/proc/self/fd/200", O_RDONLY | O_CLOEXEC))));
    SYS(close(file));
    ck_assert_uint_eq(probe_next(&a), TL_READ);
}

LOOP_TEST(a_terminal_can_be_watched)
{
    int flags = O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC;
    int master = posix_openpt(flags);
    if (master < 0)
        skip("no terminal can be made: %s", strerror(errno));
    SYS(unlockpt(close_at_end(master)));
    int terminal = close_at_end(SYS(ioctl(master, TIOCGPTPEER, flags)));
    probe_add(&a, terminal, TL_READ);
    probe_expect_silence(&a);
    put(master, "line\n");
    ck_assert_uint_eq(probe_next(&a), TL_READ);
    ck_assert_uint_eq(probe_next(&a), TL_READ);
}

LOOP_TEST(a_call_can_be_asked_for_without_kernel_readiness)
{
    probe_add(&a, make_eventfd(), TL_READ);
    MUST(tl_call_again(fx.ctx, a.sub, TL_READ));
    MUST(tl_call_again(fx.ctx, a.sub, TL_READ));
    ck_assert_int_eq(turn(TL_FOREVER), 1);
    ck_assert_uint_eq(a.ready, TL_READ);
    probe_expect_silence(&a);
}

static void ask_again(probe *self)
{
    MUST(tl_call_again(fx.ctx, self->sub, TL_READ));
}

LOOP_TEST(a_call_asked_for_comes_next_turn_merged_with_the_kernels)
{
    a.on_event = ask_again;
    probe_add(&a, make_eventfd(), TL_READ | TL_WRITE);
    ck_assert_uint_eq(probe_next(&a), TL_WRITE);
    for (int i = 0; i < 5; i++) {
        ck_assert_int_eq(turn(TL_FOREVER), 1);
        ck_assert(a.ready & TL_READ);
    }
    WAIT_UNTIL(probe_next(&a) == (TL_READ | TL_WRITE));
}

LOOP_TEST(calls_asked_for_all_come_even_if_they_outnumber_the_batch)
{
    static probe many[200];
    for (int i = 0; i < COUNT_OF(many); i++) {
        probe_add(&many[i], make_eventfd(), TL_READ);
        ask_again(&many[i]);
    }
    ck_assert_int_eq(turn(TL_FOREVER), COUNT_OF(many));
}

LOOP_TEST(a_call_asked_for_is_masked_paused_and_deleted_like_any_event)
{
    static probe masked;
    probe_add(&a, make_eventfd(), TL_READ);
    probe_add(&b, make_eventfd(), TL_READ);
    probe_add(&masked, make_eventfd(), TL_PRIORITY);
    ask_again(&a);
    ask_again(&b);
    ask_again(&masked);
    probe_delete(&a);
    MUST(tl_modify(fx.ctx, b.sub, 0));
    ck_assert_int_eq(turn(0), 0);
    expect_idle();
}

/* Asking such a file whether it is ready uses the answer up, as with a pressure trigger. */
TEST_EACH(a_priority_event_that_the_kernel_tells_only_once_is_reported, 2)
{
#ifdef __SANITIZE_THREAD__
    not_applicable("TSan has a thread, and a process with threads cannot enter a user namespace");
#endif
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0)
        skip("no mount namespace of its own: %s", strerror(errno));
    open_loop(fixture_opts());
    need_mode(_i ? TL_EDGE : 0);
    int mounts = close_at_end(SYS(open("/proc/self/mounts", O_RDONLY | O_CLOEXEC)));
    probe_add(&a, mounts, TL_PRIORITY | (_i ? TL_EDGE : 0));
    settle();
    if (mount("none", "/tmp", "tmpfs", 0, NULL) < 0)
        skip("cannot mount in its own namespace: %s", strerror(errno));
    EXPECT(probe_next(&a) & TL_PRIORITY);
}
