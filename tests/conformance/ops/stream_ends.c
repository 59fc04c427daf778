/* A stream meets its end, however many buffers are ahead of that and whenever it comes. */
#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "tests/conformance/ops/recorder.h"
#include "tests/conformance/ops/unregistered.h"

enum {
    BUFFER = 16
};

enum ending {
    UNIX_CLOSE,
    UNIX_HALF_CLOSE,
    UNIX_RESET,
    TCP_CLOSE,
    TCP_HALF_CLOSE,
    TCP_RESET,
    ENDINGS
};

enum way {
    RECEIVE,
    BOUNDED,
    READ,
    WAYS
};

enum {
    CASES = (int)ENDINGS * WAYS
};

static const size_t lengths[] = {0, 1, 2, 32, 33, 34, 35, 66, 67, 68, 100, 300};

typedef struct {
    enum ending ending;
    enum way way;
    tl_bufpool *pool;
    size_t earlier; /* runs of two buffers each, which are taken before the last is sent */
    size_t length;  /* of the last run, in buffers */
    bool waiting;   /* the stream has started by then */
} scenario;

static recorder stream;

static void start(const scenario *plan, tl_sub sub)
{
    tl_op *op = op_of(&stream);
    MUST(plan->way == RECEIVE ? tl_recv_stream(fx.ctx, sub, op, plan->pool)
         : plan->way == READ  ? tl_read_stream(fx.ctx, sub, op, plan->pool)
                              : tl_recv_stream_bounded(fx.ctx, sub, op, plan->pool, 80 * BUFFER));
}

static size_t send_buffers(int fd, size_t count)
{
    static const char zeroes[300 * BUFFER];
    if (count)
        ck_assert_int_eq(write(fd, zeroes, count * BUFFER), count * BUFFER);
    return count * BUFFER;
}

static int unsent(int fd)
{
    int count;
    SYS(ioctl(fd, SIOCOUTQNSD, &count));
    return count;
}

static void end(enum ending ending, fd_pair pair)
{
    if (ending == UNIX_RESET)
        put(pair.near, "unread");
    /* A reset discards whatever Nagle's algorithm is holding back. */
    WAIT_UNTIL(ending != TCP_RESET || unsent(pair.far) == 0);
    if (ending == TCP_RESET)
        reset_connection(pair.far);
    else if (ending == UNIX_HALF_CLOSE || ending == TCP_HALF_CLOSE)
        SYS(shutdown(pair.far, SHUT_WR));
    else
        SYS(close(pair.far));
    await_fd(pair.near, POLLRDHUP);
}

static void play(scenario plan)
{
    fd_pair pair = plan.ending < TCP_CLOSE ? make_socket_pair() : make_tcp_pair();
    tl_sub sub = add_paused(pair.near);
    stream = (recorder){0};
    size_t sent = 0;
    if (plan.waiting) {
        start(&plan, sub);
        settle();
    }
    for (size_t run = 0; run < plan.earlier; run++) {
        sent += send_buffers(pair.far, 2);
        RUN_UNTIL(stream.bytes == sent);
    }
    sent += send_buffers(pair.far, plan.length);
    end(plan.ending, pair);
    if (!plan.waiting)
        start(&plan, sub);
    EXPECT_END(&stream, plan.ending == UNIX_RESET || plan.ending == TCP_RESET ? -ECONNRESET : 0, 0);
    ck_assert_uint_eq(stream.bytes, sent);
    MUST(tl_delete(fx.ctx, sub));
    SYS(close(pair.near));
}

LOOP_TEST_EACH(a_stream_ends_behind_any_number_of_buffers, 2 * CASES)
{
    if (_i >= CASES)
        refuse_registrations(ENOMEM);
    _i %= CASES;
    tl_bufpool *pools[] = {make_pool(512, BUFFER), make_pool(40, BUFFER)};
    for (int pool = 0; pool < COUNT_OF(pools); pool++)
        for (int i = 0; i < 2 * COUNT_OF(lengths); i++)
            play((scenario){_i % ENDINGS, _i / ENDINGS, pools[pool], 0, lengths[i / 2], i % 2});
}

LOOP_TEST_EACH(a_stream_ends_behind_a_short_run_that_follows_many, CASES)
{
    tl_bufpool *pool = make_pool(512, BUFFER);
    for (size_t earlier = 30; earlier <= 34; earlier++)
        play((scenario){_i % ENDINGS, _i / ENDINGS, pool, earlier, 3, true});
}
