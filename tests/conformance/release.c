/* The kernel lets go of a deleted fd in time for a close to send the FIN and free the port. */
#include <poll.h>
#include <unistd.h>

#include "tests/conformance/probe.h"

/* What the kernel has been told of a subscriber by the time that it is deleted. */
enum {
    JUST_ADDED,
    ARMED,
    WOKEN,
    JUST_MODIFIED,
    JUST_PAUSED,
    HISTORIES
};
enum {
    ROUNDS = 4 * HISTORIES
};

static probe victim, killer;

static struct sockaddr_in add_listener(int round)
{
    int history = round % HISTORIES;
    uint32_t mode = round / HISTORIES % 2 ? tl_modes(fx.ctx) & TL_EDGE : 0;
    victim.flags = round < ROUNDS / 2 ? 0 : TL_OWN_FD;
    probe_add(&victim, make_private_listener(), TL_READ | mode);
    struct sockaddr_in address = address_of(victim.fd);
    if (history != JUST_ADDED)
        settle();
    if (history == WOKEN)
        reset_connection(connect_to(address));
    if (history >= JUST_MODIFIED)
        MUST(tl_modify(fx.ctx, victim.sub, history == JUST_PAUSED ? 0 : TL_READ | TL_WRITE));
    ck_assert(!can_bind(address));
    return address;
}

static void close_if_borrowed(void)
{
    if (!(victim.flags & TL_OWN_FD))
        SYS(close(victim.fd));
}

static void delete_and_close(probe *self UNUSED)
{
    probe_delete(&victim);
    close_if_borrowed();
}

LOOP_TEST(a_port_is_free_as_soon_as_its_listener_is_deleted_and_closed)
{
    for (int round = 0; round < ROUNDS; round++) {
        struct sockaddr_in address = add_listener(round);
        delete_and_close(&victim);
        ck_assert_msg(can_bind(address), "still bound in round %d", round);
    }
}

LOOP_TEST(a_port_is_free_as_soon_as_its_subscriber_has_moved_off_it)
{
    struct sockaddr_in address = add_listener(ROUNDS - HISTORIES + JUST_PAUSED);
    MUST(tl_set_fd(fx.ctx, victim.sub, -1));
    ck_assert(can_bind(address));
}

LOOP_TEST(a_port_closed_by_a_handler_is_free_when_the_turn_ends)
{
    killer.on_event = delete_and_close;
    probe_add(&killer, make_eventfd(), TL_READ);
    for (int round = 0; round < ROUNDS; round++) {
        struct sockaddr_in address = add_listener(round);
        MUST(tl_call_again(fx.ctx, killer.sub, TL_READ));
        turn(0);
        ck_assert_msg(can_bind(address), "still bound in round %d", round);
    }
}

static bool close_from_hook(tl_ctx *ctx UNUSED, void *arg UNUSED, tl_phase phase UNUSED)
{
    if (tl_get(fx.ctx, victim.sub))
        delete_and_close(&victim);
    return false;
}

LOOP_TEST(a_port_closed_by_the_turns_last_callback_is_free_when_the_turn_ends)
{
    struct sockaddr_in address = add_listener(ARMED);
    hook_at(TL_PHASE_END_OF_TURN, close_from_hook, NULL);
    turn(0);
    ck_assert(can_bind(address));
}

TEST(ports_are_free_when_the_loop_has_been_freed)
{
    for (int round = 0; round < ROUNDS; round += 3) {
        open_loop(fixture_opts());
        struct sockaddr_in address = add_listener(round);
        close_loop();
        close_if_borrowed();
        ck_assert_msg(can_bind(address), "still bound in round %d", round);
    }
}

LOOP_TEST(a_hundred_ports_closed_in_one_turn_are_all_free_when_it_ends)
{
    static probe listeners[100];
    struct sockaddr_in addresses[COUNT_OF(listeners)];
    for (int i = 0; i < COUNT_OF(listeners); i++) {
        listeners[i] = (probe){.on_event = probe_delete, .flags = TL_OWN_FD};
        probe_add(&listeners[i], make_private_listener(), TL_READ);
        addresses[i] = address_of(listeners[i].fd);
    }
    settle();
    for (int i = 0; i < COUNT_OF(listeners); i++)
        MUST(tl_call_again(fx.ctx, listeners[i].sub, TL_READ));
    ck_assert_int_eq(turn(0), COUNT_OF(listeners));
    for (int i = 0; i < COUNT_OF(listeners); i++)
        EXPECT(can_bind(addresses[i]));
}

static void expect_fin(int fd)
{
    char byte = 0;
    await_fd(fd, POLLIN);
    ck_assert_int_eq(read(fd, &byte, 1), 0);
}

LOOP_TEST(the_peer_gets_the_fin_with_no_further_turn)
{
    fd_pair outside = make_tcp_pair(), inside = make_tcp_pair();
    probe_add(&victim, outside.near, TL_READ);
    settle();
    delete_and_close(&victim);
    expect_fin(outside.far);

    victim = (probe){.on_event = delete_and_close, .drains = true};
    probe_add(&victim, inside.near, TL_READ | (tl_modes(fx.ctx) & TL_EDGE));
    put(inside.far, "bye");
    probe_next(&victim);
    expect_fin(inside.far);
}

LOOP_TEST(deleting_leaves_a_duplicates_connection_alone)
{
    fd_pair pair = make_tcp_pair();
    int duplicate = make_dup(pair.near);
    victim.flags = TL_OWN_FD;
    probe_add(&victim, pair.near, TL_READ);
    settle();
    probe_delete(&victim);
    put(duplicate, "alive");
    await_fd(pair.far, POLLIN);
    ck_assert_uint_eq(drain(pair.far), 5);
    ck_assert_int_eq(poll_now(pair.far, POLLRDHUP), 0);
}
