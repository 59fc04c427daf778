/* Adding subscribers, their payloads and ids, and what is refused at the call. */
#include <fcntl.h>
#include <limits.h>
#include <stdalign.h>
#include <string.h>
#include <unistd.h>

#include "tests/conformance/probe.h"

static probe a, b;

static size_t expected_size;
static int payload_calls;

static void check_payload(tl_ctx *ctx, void *self, const tl_event *event)
{
    EXPECT(self == tl_get(ctx, event->sub));
    for (size_t i = 0; i < expected_size; i++)
        EXPECT(((unsigned char *)self)[i] == 0xee);
    payload_calls++;
    MUST(tl_delete(ctx, event->sub));
}

static void exercise_payload(int fd, size_t size, size_t align)
{
    tl_sub_opts opts = tl_sub_make(fd, TL_READ, check_payload);
    opts.size = expected_size = size;
    opts.align = align;
    void *payload = NULL;
    MUST(tl_add(fx.ctx, &opts, NULL, &payload));
    EXPECT(payload != NULL);
    EXPECT((uintptr_t)payload % (align ? align : alignof(max_align_t)) == 0);
    for (size_t i = 0; i < size; i++)
        EXPECT(((unsigned char *)payload)[i] == 0);
    memset(payload, 0xee, size);
    payload_calls = 0;
    RUN_UNTIL(payload_calls == 1);
}

LOOP_TEST(a_payload_of_any_alignment_is_zeroed_and_given_to_the_handler)
{
    static const size_t sizes[] = {0, 1, 24, 5000};
    int fd = make_fired_eventfd();
    for (size_t align = 0; align <= TL_ALIGN_LIMIT; align = align ? 2 * align : 1)
        for (int i = 0; i < COUNT_OF(sizes); i++)
            exercise_payload(fd, sizes[i], align);
}

LOOP_TEST(a_payload_never_moves)
{
    probe_add(&a, make_eventfd(), TL_READ);
    void *payload = tl_get(fx.ctx, a.sub);
    for (int i = 0; i < 5000; i++)
        add_paused(-1);
    MUST(tl_modify(fx.ctx, a.sub, TL_WRITE));
    ck_assert_uint_eq(probe_next(&a), TL_WRITE);
    ck_assert_ptr_eq(tl_get(fx.ctx, a.sub), payload);
}

LOOP_TEST(a_subscriber_can_be_looked_up_while_it_lives)
{
    int fd = -1;
    uint32_t interest = 0;
    probe_add(&a, make_eventfd(), TL_READ | TL_PRIORITY);
    ck_assert_uint_ne(a.sub.bits, 0);
    ck_assert_uint_eq(tl_find(fx.ctx, a.fd).bits, a.sub.bits);
    MUST(tl_get_fd(fx.ctx, a.sub, &fd));
    MUST(tl_get_interest(fx.ctx, a.sub, &interest));
    ck_assert_int_eq(fd, a.fd);
    ck_assert_uint_eq(interest, TL_READ | TL_PRIORITY);
    probe_delete(&a);
    ck_assert_uint_eq(tl_find(fx.ctx, a.fd).bits, 0);
}

LOOP_TEST(look_ups_find_neither_strange_numbers_nor_the_loops_own_fds)
{
    add_paused(-1);
    MUST(tl_remote_wake(loop_remote()));
    expect_idle();
    for (int fd = -2; fd < 64; fd++)
        EXPECT(tl_find(fx.ctx, fd).bits == 0);
    ck_assert_uint_eq(tl_find(fx.ctx, INT_MAX).bits, 0);
    ck_assert_uint_eq(tl_next(fx.ctx, tl_next(fx.ctx, tl_no_sub())).bits, 0);
}

static void expect_dead(tl_sub sub)
{
    int fd = 0;
    uint32_t interest = 0;
    EXPECT(tl_get(fx.ctx, sub) == NULL);
    EXPECT(tl_modify(fx.ctx, sub, 0) == -ENOENT);
    EXPECT(tl_delete(fx.ctx, sub) == -ENOENT);
    EXPECT(tl_call_again(fx.ctx, sub, TL_READ) == -ENOENT);
    EXPECT(tl_get_fd(fx.ctx, sub, &fd) == -ENOENT);
    EXPECT(tl_get_interest(fx.ctx, sub, &interest) == -ENOENT);
    EXPECT(tl_set_fd(fx.ctx, sub, -1) == -ENOENT);
    EXPECT(tl_disown_fd(fx.ctx, sub) == -ENOENT);
}

LOOP_TEST(an_id_that_was_never_given_names_nothing)
{
    expect_dead(tl_no_sub());
    tl_sub live = add_paused(-1);
    expect_dead(tl_no_sub());
    expect_dead((tl_sub){UINT64_MAX});
    for (int bit = 0; bit < 64; bit++)
        expect_dead((tl_sub){live.bits ^ UINT64_C(1) << bit});
}

LOOP_TEST(a_stale_id_never_names_a_later_subscriber)
{
    tl_sub stale = add_paused(-1);
    MUST(tl_delete(fx.ctx, stale));
    for (int reuse = 0; reuse < 70000; reuse++) {
        tl_sub sub = add_paused(-1);
        EXPECT(tl_get(fx.ctx, stale) == NULL);
        MUST(tl_delete(fx.ctx, sub));
    }
    expect_dead(stale);
}

LOOP_TEST(iteration_sees_each_live_subscriber_once_even_while_deleting_them)
{
    enum {
        COUNT = 100
    };
    tl_sub subs[COUNT];
    ck_assert_uint_eq(tl_next(fx.ctx, tl_no_sub()).bits, 0);
    for (int i = 0; i < COUNT; i++)
        subs[i] = add_paused(i % 2 ? make_eventfd() : -1);
    for (int i = 0; i < COUNT; i += 5)
        MUST(tl_delete(fx.ctx, subs[i]));
    int seen = 0;
    for (tl_sub sub = tl_no_sub(); (sub = tl_next(fx.ctx, sub)).bits; seen++)
        MUST(tl_delete(fx.ctx, sub));
    ck_assert_int_eq(seen, COUNT - COUNT / 5);
    for (int i = 0; i < COUNT; i++)
        expect_dead(subs[i]);
}

LOOP_TEST(a_borrowed_fd_outlives_its_subscriber)
{
    probe_add(&a, make_eventfd(), TL_READ);
    probe_add(&b, make_eventfd(), TL_READ);
    probe_delete(&a);
    close_loop();
    ck_assert(is_open(a.fd) && is_open(b.fd));
}

static void expect_removed_but_open(probe *self)
{
    ck_assert(is_open(self->fd));
    ck_assert_uint_eq(tl_find(fx.ctx, self->fd).bits, 0);
}

LOOP_TEST(an_owned_fd_is_closed_after_on_drop)
{
    a = (probe){.flags = TL_OWN_FD, .on_drop = expect_removed_but_open};
    probe_add(&a, make_eventfd(), TL_READ);
    settle();
    probe_delete(&a);
    ck_assert_int_eq(a.drops, 1);
    ck_assert(!is_open(a.fd));
}

LOOP_TEST(a_disowned_fd_stays_open)
{
    a.flags = TL_OWN_FD;
    probe_add(&a, make_eventfd(), TL_READ);
    MUST(tl_disown_fd(fx.ctx, a.sub));
    probe_delete(&a);
    settle();
    ck_assert(is_open(a.fd));
}

/* A failed add takes nothing and calls nothing. */
static void expect_refused(int fd, uint32_t interest, int error)
{
    static probe refused = {.flags = TL_OWN_FD};
    bool was_open = is_open(fd);
    tl_sub holder = tl_find(fx.ctx, fd);
    ck_assert_int_eq(probe_try_add(&refused, fd, interest), error);
    ck_assert(is_open(fd) == was_open);
    ck_assert_uint_eq(tl_find(fx.ctx, fd).bits, holder.bits);
    ck_assert_int_eq(refused.drops, 0);
}

LOOP_TEST(a_bad_fd_is_refused_at_the_call)
{
    int closed = renumber(make_eventfd(), 200);
    SYS(close(closed));
    expect_refused(closed, TL_READ, -EBADF);
    expect_refused(closed, 0, -EBADF);
    expect_refused(-1, TL_READ, -EBADF);
    expect_refused(-2, 0, -EBADF);
    expect_refused(INT_MAX, TL_READ, -EBADF);
    expect_refused(close_at_end(SYS(open("/", O_PATH | O_CLOEXEC))), TL_READ, -EBADF);
    ck_assert_uint_lt(fx.memory.bytes, 1 << 20);
    probe_add(&a, -1, 0);
    ck_assert_int_eq(tl_modify(fx.ctx, a.sub, TL_READ), -EBADF);
}

static void expect_no_readiness(int fd)
{
    uint32_t interest = TL_WRITE;
    expect_refused(fd, TL_READ, -EPERM);
    expect_refused(fd, TL_WRITE, -EPERM);
    probe_add(&a, fd, 0);
    ck_assert_int_eq(tl_modify(fx.ctx, a.sub, TL_READ), -EPERM);
    MUST(tl_get_interest(fx.ctx, a.sub, &interest));
    ck_assert_uint_eq(interest, 0);
    probe_expect_silence(&a);
    probe_delete(&a);
}

LOOP_TEST(an_fd_without_readiness_can_only_be_held_paused)
{
    static const char *const paths[] = {"/", "/dev/null", "/dev/zero", "/proc/self/exe"};
    expect_no_readiness(make_file());
    for (int i = 0; i < COUNT_OF(paths); i++)
        expect_no_readiness(close_at_end(SYS(open(paths[i], O_RDONLY | O_CLOEXEC))));
}

LOOP_TEST(a_regular_file_that_has_readiness_is_accepted)
{
    probe_add(&a, close_at_end(SYS(open("/proc/self/mounts", O_RDONLY | O_CLOEXEC))), TL_READ);
    ck_assert(probe_next(&a) & TL_READ);
}

LOOP_TEST(an_fd_that_is_present_is_refused_and_its_subscriber_unharmed)
{
    probe_add(&a, make_fired_eventfd(), TL_READ);
    probe_add(&b, make_eventfd(), 0);
    expect_refused(a.fd, TL_WRITE, -EEXIST);
    expect_refused(a.fd, 0, -EEXIST);
    expect_refused(b.fd, TL_READ, -EEXIST);
    ck_assert_uint_eq(probe_next(&a), TL_READ);
}

LOOP_TEST(duplicates_of_one_file_are_separate_subscribers)
{
    probe_add(&a, make_fired_eventfd(), TL_READ);
    probe_add(&b, make_dup(a.fd), TL_READ);
    RUN_UNTIL(a.calls && b.calls);
    probe_delete(&a);
    probe_next(&b);
    probe_next(&b);
}

LOOP_TEST(a_bad_interest_is_refused_and_changes_nothing)
{
    static const uint32_t bad[] = {TL_ERROR, TL_READ | TL_HANGUP, 0x40, 0x10000, 0x80000000u};
    probe_add(&a, make_fired_eventfd(), TL_READ);
    for (int i = 0; i < COUNT_OF(bad); i++) {
        expect_refused(make_eventfd(), bad[i], -EINVAL);
        ck_assert_int_eq(tl_modify(fx.ctx, a.sub, bad[i]), -EINVAL);
    }
    ck_assert_uint_eq(probe_next(&a), TL_READ);
}

LOOP_TEST(a_bad_size_alignment_or_flag_is_refused)
{
    tl_sub_opts bad[5];
    for (int i = 0; i < COUNT_OF(bad); i++)
        bad[i] = tl_sub_make(-1, 0, NULL);
    bad[0].align = 3;
    bad[1].align = 2 * (size_t)TL_ALIGN_LIMIT;
    bad[2].size = (size_t)TL_PAYLOAD_LIMIT + 1;
    bad[3].size = SIZE_MAX;
    bad[4].flags = UINT64_C(1) << 40;
    for (int i = 0; i < COUNT_OF(bad); i++)
        ck_assert_msg(tl_add(fx.ctx, &bad[i], NULL, NULL) == -EINVAL, "case %d", i);
}

LOOP_TEST(a_subscriber_without_a_handler_must_stay_paused)
{
    tl_sub_opts opts = tl_sub_make(make_fired_eventfd(), TL_READ, NULL);
    ck_assert_int_eq(tl_add(fx.ctx, &opts, NULL, NULL), -EINVAL);
    ck_assert_int_eq(tl_modify(fx.ctx, add_paused(opts.fd), TL_READ), -EINVAL);
    expect_idle();
}

LOOP_TEST_EACH(a_paused_subscriber_can_move_to_another_fd_and_hears_only_that, 2)
{
    a.flags = _i ? TL_OWN_FD : 0;
    probe_add(&a, make_fired_eventfd(), TL_READ);
    for (int move = 0; move < 3; move++) {
        int old = a.fd, old_file = make_dup(old), next = make_eventfd();
        probe_next(&a);
        ck_assert_int_eq(tl_set_fd(fx.ctx, a.sub, next), -EBUSY);
        MUST(tl_modify(fx.ctx, a.sub, 0));
        if (move == 1)
            MUST(tl_set_fd(fx.ctx, a.sub, -1));
        MUST(tl_set_fd(fx.ctx, a.sub, a.fd = next));
        ck_assert(is_open(old) == !a.flags);
        ck_assert_uint_eq(tl_find(fx.ctx, old).bits, 0);
        ck_assert_uint_eq(tl_find(fx.ctx, next).bits, a.sub.bits);
        MUST(tl_modify(fx.ctx, a.sub, TL_READ));
        fire(old_file);
        probe_expect_silence(&a);
        fire(next);
    }
    probe_delete(&a);
    ck_assert(is_open(a.fd) == !a.flags);
}

LOOP_TEST(a_refused_move_leaves_the_subscriber_its_old_fd)
{
    a.flags = TL_OWN_FD;
    probe_add(&a, make_fired_eventfd(), 0);
    probe_add(&b, make_eventfd(), 0);
    ck_assert_int_eq(tl_set_fd(fx.ctx, a.sub, b.fd), -EEXIST);
    ck_assert_int_eq(tl_set_fd(fx.ctx, a.sub, 500), -EBADF);
    ck_assert_int_eq(tl_set_fd(fx.ctx, a.sub, -2), -EBADF);
    ck_assert_uint_eq(tl_find(fx.ctx, a.fd).bits, a.sub.bits);
    MUST(tl_modify(fx.ctx, a.sub, TL_READ));
    probe_next(&a);
}

TEST(bits_have_names)
{
    tl_bits_text text;
    ck_assert_str_eq(tl_bits_name(0, &text), "NONE");
    ck_assert_str_eq(tl_bits_name(TL_READ | TL_HANGUP, &text), "READ|HANGUP");
    ck_assert_str_eq(tl_bits_name(TL_READ_CLOSED, &text), "READ_CLOSED");
    ck_assert_str_eq(tl_bits_name(TL_WRITE | TL_EDGE, &text), "WRITE|EDGE");
    static const char *const names[] = {"PRIORITY", "ERROR", "ONESHOT", "EXCLUSIVE"};
    for (int i = 0; i < COUNT_OF(names); i++)
        ck_assert_ptr_nonnull(strstr(tl_bits_name(UINT32_MAX, &text), names[i]));
    ck_assert_uint_lt(strlen(text.text), sizeof text.text);
}

static void another_handler(tl_ctx *ctx UNUSED, void *self UNUSED, const tl_event *event UNUSED)
{
}

LOOP_TEST(a_payload_is_given_as_a_type_only_for_that_types_handler)
{
    tl_sub_opts opts = tl_sub_make(-1, 0, another_handler);
    tl_sub sub;
    void *self;
    MUST(tl_add(fx.ctx, &opts, &sub, &self));
    ck_assert_ptr_eq(tl_get_as(fx.ctx, sub, another_handler), self);
    ck_assert_ptr_null(tl_get_as(fx.ctx, add_paused(-1), another_handler));
    MUST(tl_delete(fx.ctx, sub));
    ck_assert_ptr_null(tl_get_as(fx.ctx, sub, another_handler));
}

static void note_readable(tl_ctx *ctx, void *self, const tl_event *event)
{
    *(bool *)self = true;
    MUST(tl_modify(ctx, event->sub, 0));
}

LOOP_TEST(a_connected_fd_may_go_unchecked_and_the_next_is_checked_again)
{
    fd_pair pair = make_tcp_pair();
    tl_sub_opts opts = tl_sub_make(pair.near, 0, note_readable);
    opts.size = sizeof(bool);
    opts.flags = TL_CONNECTED_FD;
    tl_sub sub;
    void *readable;
    uint64_t before = loop_stats().syscalls;
    MUST(tl_add(fx.ctx, &opts, &sub, &readable));
    if (backend_is("epoll") || backend_is("io_uring") || backend_is("poll"))
        ck_assert_uint_eq(loop_stats().syscalls, before);
    int closed = make_dup(pair.near);
    close(closed);
    ck_assert_int_eq(tl_set_fd(fx.ctx, sub, closed), -EBADF);
    put(pair.far, "x");
    MUST(tl_modify(fx.ctx, sub, TL_READ));
    RUN_UNTIL(*(bool *)readable);
}

LOOP_TEST_EACH(a_subscriber_can_be_given_a_new_file_under_its_old_number, 2)
{
    a.flags = _i ? TL_OWN_FD : 0;
    probe_add(&a, make_eventfd(), 0);
    renumber(make_fired_eventfd(), a.fd);
    MUST(tl_set_fd(fx.ctx, a.sub, a.fd));
    MUST(tl_modify(fx.ctx, a.sub, TL_READ));
    ck_assert_uint_eq(probe_next(&a), TL_READ);
}
