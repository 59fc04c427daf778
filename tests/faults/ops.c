/* Scenarios for operations. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/un.h>
#include <unistd.h>

#include "tests/faults/sweep.h"

enum {
    PART = 6000
};

static unsigned char sent[3 * PART], received[3 * PART];
static size_t received_size;
static tl_op ops[8];
static int used, ended;
static bool failed;
static tl_bufpool *pool;

static void on_done(tl_ctx *ctx UNUSED, void *self UNUSED, tl_op *op UNUSED,
                    const tl_result *result)
{
    if (result->fd >= 0)
        SYS(close(result->fd));
    if (result->buf) {
        CHECK(received_size + result->bytes <= sizeof received);
        memcpy(received + received_size, result->buf->data, result->bytes);
        received_size += result->bytes;
    }
    failed |= !ok(result->error);
    if (result->more)
        return;
    ended++;
    finished();
}

static void begin(void)
{
    for (size_t i = 0; i < sizeof sent; i++)
        sent[i] = (unsigned char)(i % 251);
    memset(received, 0, sizeof received);
    received_size = 0;
    used = ended = 0;
    failed = false;
}

static tl_op *next_op(void)
{
    CHECK(used < COUNT_OF(ops));
    ops[used] = tl_op_make(on_done);
    return &ops[used++];
}

/* Submitting has nothing to fail for. */
static void submit(int result)
{
    CHECK(started(result));
}

static bool all_succeed(void)
{
    TURN_UNTIL(failed || ended == used);
    used = failed ? used : 0;
    ended = failed ? ended : 0;
    return !failed;
}

static bool hold(int fd, tl_sub *sub)
{
    return add_for_this_run(tl_sub_make(fd, 0, NULL), sub);
}

/* Waits for a stream of all that is in `sent` to end, and frees its pool. */
static bool all_is_received(void)
{
    if (!all_succeed())
        return false;
    CHECK(received_size == sizeof sent && memcmp(sent, received, sizeof sent) == 0);
    CHECK(tl_bufpool_free(fx.ctx, pool) == 0);
    return true;
}

static bool stream_through_a_pool(void)
{
    static struct iovec iov[] = {{sent + PART, 100}, {sent + PART + 100, PART - 100}};
    fd_pair pair = pair_for_this_run();
    tl_sub near, far;
    begin();
    /* The loop frees the pool that the last run made. */
    if (!ok(tl_bufpool_new(fx.ctx, 2, 4096, &pool)) || !hold(pair.near, &near) ||
        !hold(pair.far, &far))
        return false;
    submit(tl_recv_stream(fx.ctx, far, next_op(), pool));
    submit(tl_send(fx.ctx, near, next_op(), sent, PART, 0));
    submit(tl_sendv(fx.ctx, near, next_op(), iov, 2, 0));
    submit(tl_write(fx.ctx, near, next_op(), sent + 2 * PART, PART));
    submit(tl_shutdown(fx.ctx, near, next_op(), SHUT_WR));
    return all_is_received();
}

SWEEP(sends_and_a_receive_stream, stream_through_a_pool)

/* The first is taken whole, and the second falls short. The pool is larger than a ring starts with.
 */
static bool send_quietly(void)
{
    static struct iovec iov[] = {
        {sent, 100}, {sent + 100, PART}, {sent + 100 + PART, 2 * PART - 100}};
    fd_pair pair = pair_for_this_run();
    tl_sub near, far;
    begin();
    if (!ok(tl_bufpool_new(fx.ctx, 12, 512, &pool)) || !hold(pair.near, &near) ||
        !hold(pair.far, &far))
        return false;
    submit(tl_send_quietly(fx.ctx, near, next_op(), iov, 1));
    if (!all_succeed())
        return false;
    submit(tl_recv_stream(fx.ctx, far, next_op(), pool));
    submit(tl_send_quietly(fx.ctx, near, next_op(), iov + 1, 2));
    submit(tl_shutdown(fx.ctx, near, next_op(), SHUT_WR));
    return all_is_received();
}

SWEEP(quiet_sends, send_quietly)

static bool stream_from_a_pipe(void)
{
    int ends[2];
    tl_sub sub;
    begin();
    SYS(pipe2(ends, O_NONBLOCK | O_CLOEXEC));
    bool ready = hold(for_this_run(ends[0]), &sub) && ok(tl_bufpool_new(fx.ctx, 2, 1024, &pool));
    if (ready) {
        submit(tl_read_stream(fx.ctx, sub, next_op(), pool));
        ok(tl_loop_run_once(fx.loop, 0));
        SPARED(CHECK(write(ends[1], sent, 4000) == 4000));
    }
    SYS(close(ends[1]));
    if (!ready || !all_succeed())
        return false;
    CHECK(received_size == 4000 && memcmp(sent, received, received_size) == 0);
    CHECK(tl_bufpool_free(fx.ctx, pool) == 0);
    return true;
}

SWEEP(a_read_stream, stream_from_a_pipe)

static bool shut_tcp_down(void)
{
    fd_pair pair;
    tl_sub near, far;
    SPARED(pair = make_tcp_pair());
    for_this_run(pair.far);
    begin();
    if (!hold(for_this_run(pair.near), &near) || !hold(pair.far, &far))
        return false;
    submit(tl_read(fx.ctx, far, next_op(), received, 1));
    submit(tl_shutdown(fx.ctx, near, next_op(), SHUT_WR));
    return all_succeed();
}

SWEEP(a_shutdown, shut_tcp_down)

static bool send_urgent_data(void)
{
    fd_pair pair = pair_for_this_run();
    tl_sub near;
    begin();
    if (!hold(pair.near, &near))
        return false;
    submit(tl_send(fx.ctx, near, next_op(), "abc", 3, MSG_OOB));
    if (!all_succeed())
        return false;
    SPARED(CHECK(drain(pair.far) == 2));
    return true;
}

SWEEP(an_urgent_send, send_urgent_data)

static bool read_every_way(void)
{
    static struct iovec iov = {received + 2, 1};
    static struct msghdr message = {.msg_iov = &iov, .msg_iovlen = 1};
    fd_pair pair = pair_for_this_run();
    tl_sub near, piped;
    begin();
    int pipe_ends[2];
    SYS(pipe2(pipe_ends, O_NONBLOCK | O_CLOEXEC));
    for_this_run(pipe_ends[0]);
    if (!hold(for_this_run(pipe_ends[1]), &piped) || !hold(pair.near, &near))
        return false;
    submit(tl_read(fx.ctx, near, next_op(), received, 1));
    submit(tl_recv(fx.ctx, near, next_op(), received + 1, 1, 0));
    submit(tl_recvmsg(fx.ctx, near, next_op(), &message, 0));
    submit(tl_write(fx.ctx, piped, next_op(), "x", 1));
    ok(tl_loop_run_once(fx.loop, 0));
    SPARED(put(pair.far, "abc"));
    if (!all_succeed())
        return false;
    CHECK(memcmp(received, "abc", 3) == 0);
    return true;
}

SWEEP(reads_and_a_pipe, read_every_way)

static bool accept_and_connect(void)
{
    static struct sockaddr_un address;
    const int type = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;
    struct sockaddr *name = (struct sockaddr *)&address;
    socklen_t size = sizeof address;
    int fds[2];
    address.sun_family = AF_UNIX;
    SPARED(fds[0] = for_this_run(socket(AF_UNIX, type, 0)));
    SPARED(fds[1] = for_this_run(socket(AF_UNIX, type, 0)));
    SPARED(SYS(bind(fds[0], name, sizeof address.sun_family)));
    SPARED(SYS(listen(fds[0], 1)));
    SPARED(SYS(getsockname(fds[0], name, &size)));
    tl_sub listener, client;
    begin();
    if (!hold(fds[0], &listener) || !hold(fds[1], &client))
        return false;
    submit(tl_accept(fx.ctx, listener, next_op()));
    submit(tl_connect(fx.ctx, client, next_op(), name, size));
    return all_succeed();
}

SWEEP(accepts_and_connects, accept_and_connect)

static bool use_a_file(void)
{
    static struct iovec out = {sent + PART, PART}, in = {received + PART, 2 * (size_t)PART};
    tl_sub file;
    begin();
    int region = tl_register_region(fx.ctx, sent, sizeof sent);
    if ((region != -EEXIST && !ok(region)) ||
        !hold(for_this_run(memfd_create("faults", MFD_CLOEXEC)), &file))
        return false;
    submit(tl_fallocate(fx.ctx, file, next_op(), 0, 0, sizeof sent));
    submit(tl_pwrite(fx.ctx, file, next_op(), sent, PART, 0));
    submit(tl_pwritev(fx.ctx, file, next_op(), &out, 1, PART));
    submit(tl_pwrite_sync(fx.ctx, file, next_op(), sent + 2 * PART, PART, 2 * PART));
    if (!all_succeed())
        return false;
    submit(tl_fsync(fx.ctx, file, next_op()));
    submit(tl_fdatasync(fx.ctx, file, next_op()));
    submit(tl_pread(fx.ctx, file, next_op(), received, PART, 0));
    submit(tl_preadv(fx.ctx, file, next_op(), &in, 1, PART));
    if (!all_succeed())
        return false;
    CHECK(memcmp(sent, received, sizeof sent) == 0);
    CHECK(!sync_has_failed()); /* which trying again would have hidden */
    return true;
}

SWEEP(files, use_a_file)

static int64_t do_nothing(void *arg UNUSED)
{
    return 0;
}

static bool use_workers(void)
{
    tl_sub sub;
    begin();
    if (!hold(-1, &sub))
        return false;
    submit(tl_work(fx.ctx, sub, next_op(), do_nothing, NULL));
    submit(tl_work(fx.ctx, sub, next_op(), do_nothing, NULL));
    return all_succeed();
}

SWEEP(workers, use_workers)

static bool look_names_up(void)
{
    static tl_resolved resolved[3];
    tl_sub sub;
    begin();
    if (!hold(-1, &sub))
        return false;
    submit(tl_resolve(fx.ctx, sub, next_op(), "localhost:80", &resolved[0]));
    submit(tl_resolve(fx.ctx, sub, next_op(), "localhost:81", &resolved[1]));
    submit(tl_resolve(fx.ctx, sub, next_op(), "127.0.0.1:80", &resolved[2]));
    /* All are awaited: one that was abandoned would hold memory after the loop had gone. */
    TURN_UNTIL(ended == used);
    return all_succeed();
}

SWEEP(look_ups, look_names_up)
