/* What is true of a listener when tl_server_stop returns. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "tests/net/probe.h"

typedef enum {
    OVER_TCP,
    OVER_FILE,
    OVER_ABSTRACT,
    KINDS
} address_kind;

typedef enum {
    BEFORE_ANY_TURN,
    BETWEEN_TURNS,
    IN_A_HANDLER,
    IN_ON_OPEN,
    IN_A_DROP,
    MOMENTS
} moment;

static char folder[] = "/tmp/thinloop-XXXXXX";
static tl_server successor;

static void plan_server_over(address_kind kind)
{
    char name[64];
    if (kind == OVER_FILE) {
        EXPECT(mkdtemp(folder) != NULL);
        (void)snprintf(name, sizeof name, "%s/socket", folder);
    } else {
        (void)snprintf(name, sizeof name, "@thinloop-%d-%lld", getpid(), (long long)monotonic_ns());
    }
    plan_server(kind == OVER_TCP ? NULL : name);
}

/* Returns a socket that is connected to the server's address, or the error. */
static int try_connect(void)
{
    int fd = SYS(socket(server.address.as.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (!connect(fd, &server.address.as.any, server.address.size))
        return close_at_end(fd);
    int error = -errno;
    SYS(close(fd));
    return error;
}

static void start_successor_with_no_fd_to_spare(void (*first)(void))
{
    struct rlimit limit;
    int hogs[128], count = 0;
    SYS(getrlimit(RLIMIT_NOFILE, &limit));
    SYS(setrlimit(RLIMIT_NOFILE, &(struct rlimit){COUNT_OF(hogs), limit.rlim_max}));
    while ((hogs[count] = socket(AF_UNIX, SOCK_STREAM, 0)) >= 0)
        count++;
    first();
    tl_server_opts opts = tl_server_make(&server.address, &server.conn);
    MUST(tl_server_start(fx.ctx, &opts, &successor));
    while (count)
        SYS(close(hogs[--count]));
    SYS(setrlimit(RLIMIT_NOFILE, &limit));
}

static void stop_and_connect(void)
{
    MUST(tl_server_stop(fx.ctx, server.id, 0));
    EXPECT(!server.drops && !served[0].closed);
    int error = try_connect();
    EXPECT(error == -ECONNREFUSED || error == -ENOENT);
}

static void replace_server(tl_ctx *ctx UNUSED, void *self UNUSED)
{
    start_successor_with_no_fd_to_spare(stop_and_connect);
}

static void replace_in_handler(tl_ctx *ctx, void *self, const tl_event *event)
{
    MUST(tl_delete(ctx, event->sub));
    replace_server(ctx, self);
}

static void replace_in_on_open(tl_ctx *ctx, probe *self, int event)
{
    if (event == OPEN && !successor.bits)
        replace_server(ctx, self);
}

static void replace_server_at(moment when)
{
    tl_sub_opts opts = tl_sub_make(-1, 0, NULL);
    tl_sub sub;
    if (when != BEFORE_ANY_TURN)
        settle();
    if (when == IN_A_HANDLER) {
        opts = tl_sub_make(make_fired_eventfd(), TL_READ, replace_in_handler);
        MUST(tl_add(fx.ctx, &opts, NULL, NULL));
    } else if (when == IN_ON_OPEN) {
        model.then = replace_in_on_open;
        MUST(try_connect());
    } else if (when == IN_A_DROP) {
        opts.on_drop = replace_server;
        MUST(tl_add(fx.ctx, &opts, &sub, NULL));
        MUST(tl_delete(fx.ctx, sub));
    } else {
        replace_server(fx.ctx, NULL);
    }
    RUN_UNTIL(successor.bits);
}

LOOP_TEST_EACH(a_stopped_server_refuses_at_once_and_another_can_take_its_place, (KINDS * MOMENTS))
{
    if (_i / KINDS == IN_ON_OPEN)
        only_in_plain_text("nobody answers the handshake");
    plan_server_over(_i % KINDS);
    start_server();
    replace_server_at(_i / KINDS);
    RUN_UNTIL(server.drops);
    MUST(try_connect());
    RUN_UNTIL(tl_server_conn_count(fx.ctx, successor) == 1);
    ck_assert_int_eq(server.errors, 0);
    close_loop();
    if (_i % KINDS == OVER_FILE)
        SYS(rmdir(folder));
}

static void stop_gracefully(tl_ctx *ctx, void *self UNUSED, const tl_event *event)
{
    MUST(tl_delete(ctx, event->sub));
    MUST(tl_server_stop(ctx, server.id, TL_FOREVER));
}

/* The kernel resets one that was still in the backlog. Any other end would be a silent loss. */
LOOP_TEST_EACH(a_connection_that_arrives_in_the_turn_of_the_stop_is_served_or_reset, 2)
{
    only_in_plain_text("the handshake would meet the reset");
    plan_server(NULL);
    start_server();
    int trigger = make_eventfd();
    tl_sub_opts opts = tl_sub_make(trigger, TL_READ, stop_gracefully);
    MUST(tl_add(fx.ctx, &opts, NULL, NULL));
    settle();
    if (_i)
        fire(trigger);
    int peer = connect_to_server();
    fire(trigger);
    RUN_UNTIL(saw(&served[0], STOPPING) || server.drops);
    if (server.drops)
        ck_assert_int_eq(await_end(peer), -ECONNRESET);
    else
        ck_assert_str_eq(served[0].log, "os");
}

static int listener_fd(void)
{
    for (tl_sub sub = tl_no_sub(); (sub = tl_next(fx.ctx, sub)).bits;) {
        int fd, listens = 0;
        MUST(tl_get_fd(fx.ctx, sub, &fd));
        if (!getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens}) &&
            listens)
            return fd;
    }
    return -ENOENT;
}

LOOP_TEST(whoever_shares_the_listener_keeps_accepting)
{
    plan_server(NULL);
    start_server();
    settle();
    int shared = make_dup(MUST(listener_fd()));
    MUST(tl_server_stop(fx.ctx, server.id, 0));
    MUST(try_connect());
    RUN_UNTIL(server.drops);
    expect_idle();
    close_at_end(SYS(accept(shared, NULL, NULL)));
}

static tl_pool *pool;
static atomic_bool pool_is_held, pool_may_go;

static void hold_up(tl_ctx *ctx UNUSED, tl_task *task UNUSED, int status UNUSED)
{
    pool_is_held = true;
    WAIT_UNTIL(pool_may_go);
}

static void start_on_a_pool_that_is_held_up(uint32_t flags)
{
    static tl_task task = {.on_run = hold_up};
    WAIT_UNTIL(tl_pool_start(fx.ctx, 1, NULL, &pool) != -ENOMEM);
    plan_server(NULL);
    server.opts.pool = pool;
    server.opts.flags = flags;
    start_server();
    MUST(tl_remote_post(tl_pool_by_hash(pool, 0), &task));
    WAIT_UNTIL(pool_is_held);
}

LOOP_TEST(a_stop_does_not_wait_for_the_listeners_of_other_loops)
{
    start_on_a_pool_that_is_held_up(TL_SERVER_REUSEPORT);
    MUST(tl_server_stop(fx.ctx, server.id, 0));
    pool_may_go = true;
    RUN_UNTIL(server.drops);
    ck_assert_int_eq(try_connect(), -ECONNREFUSED);
    MUST(tl_pool_stop(pool));
}

LOOP_TEST_EACH(a_connection_on_its_way_to_another_loop_is_still_served, 2)
{
    if (!_i)
        only_in_plain_text("the deadline leaves no time for a handshake");
    start_on_a_pool_that_is_held_up(0);
    connect_to_server();
    RUN_UNTIL(tl_server_conn_count(fx.ctx, server.id) == 1);
    MUST(tl_server_stop(fx.ctx, server.id, _i ? TL_FOREVER : 0));
    ck_assert_int_eq(try_connect(), -ECONNREFUSED);
    settle();
    pool_may_go = true;
    RUN_UNTIL(served[0].opened || server.drops);
    MUST(tl_pool_stop(pool));
    ck_assert_str_eq(served[0].log, _i ? "osc" : "oc");
    RUN_UNTIL(server.drops);
}

static tl_result last_result;

static void keep_result(tl_ctx *ctx UNUSED, void *self UNUSED, tl_op *op UNUSED,
                        const tl_result *result)
{
    last_result = *result;
}

static tl_sub add_owner(int fd)
{
    tl_sub_opts opts = tl_sub_make(fd, 0, NULL);
    opts.flags = TL_OWN_FD;
    tl_sub sub;
    MUST(tl_add(fx.ctx, &opts, &sub, NULL));
    return sub;
}

LOOP_TEST(closing_a_listener_cancels_every_accept_and_keeps_the_subscriber)
{
    static tl_op first = {.on_done = keep_result}, second = {.on_done = keep_result};
    int fd = make_private_listener();
    struct sockaddr_in address = address_of(fd);
    tl_sub sub = add_owner(fd);
    MUST(tl_accept(fx.ctx, sub, &first));
    MUST(tl_accept_stream(fx.ctx, sub, &second));
    settle();
    MUST(tl_close_listener(fx.ctx, sub));
    EXPECT(!is_open(fd) && can_bind(address) && tl_op_in_flight(&first));
    ck_assert_int_eq(tl_close_listener(fx.ctx, sub), -EBADF);
    add_paused(renumber(make_eventfd(), fd));
    RUN_UNTIL(!tl_op_in_flight(&first) && !tl_op_in_flight(&second));
    ck_assert_int_eq(last_result.error, -ECANCELED);
    MUST(tl_delete(fx.ctx, sub));
    EXPECT(is_open(fd) && tl_find(fx.ctx, fd).bits);
    ck_assert_int_eq(tl_close_listener(fx.ctx, sub), -ENOENT);
}

LOOP_TEST(only_an_owned_fd_with_nothing_but_accepts_is_closed)
{
    static tl_op accept_op = {.on_done = keep_result}, read_op = {.on_done = keep_result};
    static char byte;
    ck_assert_int_eq(tl_close_listener(fx.ctx, add_paused(make_listener())), -EBADF);
    tl_sub_opts opts = tl_sub_make(make_listener(), TL_READ, stop_gracefully);
    opts.flags = TL_OWN_FD;
    tl_sub sub;
    MUST(tl_add(fx.ctx, &opts, &sub, NULL));
    ck_assert_int_eq(tl_close_listener(fx.ctx, sub), -EBUSY);
    MUST(tl_modify(fx.ctx, sub, 0));
    MUST(tl_accept(fx.ctx, sub, &accept_op));
    MUST(tl_recv(fx.ctx, sub, &read_op, &byte, 1, 0));
    ck_assert_int_eq(tl_close_listener(fx.ctx, sub), -EBUSY);
    EXPECT(is_open(opts.fd));
}
