/* An address is free as soon as the process that served it has been killed and reaped. */
#include <poll.h>
#include <signal.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/conformance/ops/recorder.h"
#include "tests/conformance/probe.h"

enum kind {
    TCP_LISTENER,
    UNIX_LISTENER,
    UDP,
    UNIX_DATAGRAM,
    KINDS
};

enum use {
    OPERATION,
    STREAM,
    LEVEL,
    ONESHOT,
    USES
};

enum {
    CASES = (int)KINDS * USES
};

typedef struct {
    int fd, type;
    struct sockaddr_storage name;
    socklen_t size;
} endpoint;

static recorder waiting;
static watched watch;

static endpoint make_endpoint(enum kind kind)
{
    endpoint made = {.type = kind < UDP ? SOCK_STREAM : SOCK_DGRAM, .size = sizeof made.name};
    struct sockaddr *name = (struct sockaddr *)&made.name;
    bool local = kind == UNIX_LISTENER || kind == UNIX_DATAGRAM;
    made.fd = SYS(socket(local ? AF_UNIX : AF_INET, made.type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (local) { /* with only a family, it is given an abstract name */
        SYS(bind(made.fd, &(struct sockaddr){.sa_family = AF_UNIX}, sizeof(sa_family_t)));
    } else {
        int borrowed = make_private_listener();
        struct sockaddr_in address = address_of(borrowed);
        SYS(close(borrowed));
        SYS(bind(made.fd, (struct sockaddr *)&address, sizeof address));
    }
    SYS(getsockname(made.fd, name, &made.size));
    if (made.type == SOCK_STREAM)
        SYS(listen(made.fd, 8));
    return made;
}

static int make_socket_like(const endpoint *served)
{
    return close_at_end(SYS(socket(served->name.ss_family, served->type | SOCK_CLOEXEC, 0)));
}

static bool is_free(const endpoint *served)
{
    int fd = make_socket_like(served);
    bool bound = bind(fd, (const struct sockaddr *)&served->name, served->size) == 0;
    SYS(close(fd));
    return bound;
}

static void connect_and_send(const endpoint *served)
{
    int fd = make_socket_like(served);
    SYS(connect(fd, (const struct sockaddr *)&served->name, served->size));
    put(fd, "x");
}

static void serve(const endpoint *served, enum use use)
{
    static char byte;
    uint32_t interests[USES] = {[LEVEL] = TL_READ, [ONESHOT] = TL_READ | TL_ONESHOT};
    add_watched(&watch, served->fd, interests[use], 0);
    bool listens = served->type == SOCK_STREAM;
    if (use == OPERATION)
        MUST(listens ? tl_accept(fx.ctx, watch.sub, op_of(&waiting))
                     : tl_recv(fx.ctx, watch.sub, op_of(&waiting), &byte, 1, 0));
    else if (use == STREAM)
        MUST(listens ? tl_accept_stream(fx.ctx, watch.sub, op_of(&waiting))
                     : tl_read_stream(fx.ctx, watch.sub, op_of(&waiting), make_pool(2, 16)));
    settle();
}

/* Its own child has every fd but the socket, and so keeps a ring alive until `line` is closed. */
static noreturn void serve_until_killed(const endpoint *served, enum use use, fd_pair line)
{
    SYS(close(line.near));
    open_loop(variant_opts());
    serve(served, use);
    if (SYS(fork()) == 0) {
        close(served->fd);
        put(line.far, "ready");
        poll(&(struct pollfd){.fd = line.far, .events = POLLIN}, 1, -1);
        _exit(0);
    }
    for (;;)
        turn(TL_FOREVER);
}

TEST_EACH(an_address_is_free_once_its_killed_server_has_been_reaped, CASES)
{
    open_loop(fixture_opts());
    need_mode(_i / KINDS == ONESHOT ? TL_ONESHOT : 0);
    close_loop();
    endpoint served = make_endpoint(_i % KINDS);
    fd_pair line = make_socket_pair();
    pid_t server = SYS(fork());
    if (server == 0)
        serve_until_killed(&served, _i / KINDS, line);
    SYS(close(served.fd));
    await_fd(line.near, POLLIN);
    ck_assert(!is_free(&served));
    SYS(kill(server, SIGKILL));
    SYS(waitpid(server, NULL, 0));
    ck_assert(is_free(&served));
}

static noreturn void converse_until_killed(int listener, int line)
{
    static recorder received;
    static char byte;
    open_loop(variant_opts());
    MUST(tl_accept(fx.ctx, add_paused(listener), op_of(&waiting)));
    AWAIT(&waiting);
    MUST(tl_recv(fx.ctx, add_paused(waiting.last.fd), op_of(&received), &byte, 1, 0));
    settle();
    put(line, "ready");
    for (;;)
        turn(TL_FOREVER);
}

/* They may outlive it, in a ring or in TIME_WAIT, but SO_REUSEADDR passes over them either way. */
TEST(the_connections_of_a_killed_server_do_not_keep_its_successor_out)
{
    int listener = make_private_listener();
    SYS(setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)));
    struct sockaddr_in address = address_of(listener);
    fd_pair line = make_socket_pair();
    pid_t server = SYS(fork());
    if (server == 0)
        converse_until_killed(listener, line.far);
    SYS(close(listener));
    connect_to(address);
    await_fd(line.near, POLLIN);
    SYS(kill(server, SIGKILL));
    SYS(waitpid(server, NULL, 0));
    int successor = close_at_end(SYS(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)));
    SYS(setsockopt(successor, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)));
    SYS(bind(successor, (struct sockaddr *)&address, sizeof address));
    SYS(listen(successor, 1));
}

LOOP_TEST_EACH(whatever_waits_on_an_address_hears_of_a_client, CASES)
{
    need_mode(_i / KINDS == ONESHOT ? TL_ONESHOT : 0);
    endpoint served = make_endpoint(_i % KINDS);
    close_at_end(served.fd);
    serve(&served, _i / KINDS);
    expect_idle();
    connect_and_send(&served);
    RUN_UNTIL(waiting.calls || watch.events);
    EXPECT(waiting.calls ? waiting.last.error == 0 : watch.ready == TL_READ);
    close_loop();
}

static endpoint replaced;

static void delete_and_replace(tl_ctx *ctx, tl_task *task UNUSED, int status UNUSED)
{
    MUST(tl_delete(ctx, watch.sub));
    SYS(dup2(make_eventfd(), replaced.fd));
    ck_assert(is_free(&replaced));
}

LOOP_TEST_EACH(a_deleted_listener_may_be_replaced_before_its_accept_has_ended, 4)
{
    replaced = make_endpoint(_i % 2 ? UNIX_LISTENER : TCP_LISTENER);
    close_at_end(replaced.fd);
    serve(&replaced, STREAM);
    tl_task task = tl_task_make(delete_and_replace, NULL);
    if (_i / 2)
        MUST(tl_defer(fx.ctx, tl_no_sub(), &task));
    else
        delete_and_replace(fx.ctx, &task, 0);
    EXPECT_END(&waiting, -ECANCELED, 0);
    ck_assert_int_eq(watch.drops, 1);
}

LOOP_TEST(a_datagram_socket_is_watched_for_writing_while_a_receive_waits)
{
    endpoint served = make_endpoint(UDP);
    close_at_end(served.fd);
    serve(&served, OPERATION);
    MUST(tl_modify(fx.ctx, watch.sub, TL_WRITE));
    RUN_UNTIL(watch.ready == TL_WRITE);
    MUST(tl_modify(fx.ctx, watch.sub, TL_PRIORITY));
    EXPECT_WAITING(&waiting);
    expect_idle();
    connect_and_send(&served);
    EXPECT_END(&waiting, 0, 1);
}

LOOP_TEST_EACH(a_datagram_reader_hears_of_each_arrival_and_then_sleeps, 2)
{
    need_mode(TL_EDGE);
    endpoint served = make_endpoint(_i ? UNIX_DATAGRAM : UDP);
    add_watched(&watch, close_at_end(served.fd), TL_READ | TL_EDGE, TL_DATAGRAM_READER);
    for (int arrivals = 1; arrivals <= 3; arrivals++) {
        expect_idle();
        connect_and_send(&served);
        RUN_UNTIL(watch.events == arrivals);
    }
    ck_assert_uint_eq(watch.ready, TL_READ);
    close_loop();
}
