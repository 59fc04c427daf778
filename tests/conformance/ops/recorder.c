#include "tests/conformance/ops/recorder.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

int next_moment(void)
{
    static int moment;
    return ++moment;
}

static void on_done(tl_ctx *ctx, void *self, tl_op *op, const tl_result *result)
{
    recorder *record = (recorder *)op;
    EXPECT(ctx == fx.ctx && tl_on_loop_thread(ctx));
    EXPECT(tl_op_in_flight(op) == result->more);
    EXPECT(result->error <= 0 && result->fd >= -1);
    EXPECT(result->error == 0 || (!result->more && result->fd == -1));
    EXPECT(result->error == 0 || !result->sub.bits);
    EXPECT(!result->buf || (result->more && result->bytes && result->buf->size == result->bytes));
    if (result->fd >= 0)
        close_at_end(result->fd);
    record->last = *result;
    record->self = self;
    record->bytes += result->bytes;
    record->calls++;
    record->finals += !result->more;
    record->ended_at = next_moment();
    if (record->then)
        record->then(record);
}

tl_op *op_of(recorder *record)
{
    record->op.on_done = on_done;
    return &record->op;
}

unsigned char *make_zeroes(size_t size)
{
    void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(bytes != MAP_FAILED);
    return bytes;
}

static unsigned char pattern_at(size_t position)
{
    return (unsigned char)((position + 1) * 0x9e3779b97f4a7c15u >> 56);
}

unsigned char *make_pattern(size_t size)
{
    unsigned char *bytes = make_zeroes(size);
    for (size_t i = 0; i < size; i++)
        bytes[i] = pattern_at(i);
    return bytes;
}

bool is_pattern(const unsigned char *bytes, size_t size, size_t position)
{
    for (size_t i = 0; i < size; i++)
        if (bytes[i] != pattern_at(position + i))
            return false;
    return true;
}

fd_pair make_narrow_pair(int which)
{
    fd_pair pair = which == 0 ? make_socket_pair() : make_tcp_pair();
    /* With less room than two segments, TCP would wait on delayed acknowledgements. */
    int size = which == 0 ? 4096 : 65536;
    SYS(setsockopt(pair.near, SOL_SOCKET, SO_SNDBUF, &size, sizeof size));
    SYS(setsockopt(pair.far, SOL_SOCKET, SO_RCVBUF, &size, sizeof size));
    return pair;
}

size_t make_slow_to_close(int fd)
{
    SYS(setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 600}, sizeof(struct linger)));
    return fill(fd);
}

static size_t read_or_run(int fd, unsigned char *bytes, size_t size)
{
    ssize_t got = read(fd, bytes, size);
    if (got > 0)
        return (size_t)got;
    EXPECT(got < 0 && errno == EAGAIN);
    turn(100 * TL_USEC);
    return 0;
}

unsigned char *receive_while_running(int fd, size_t size)
{
    unsigned char *bytes = make_zeroes(size + 1);
    size_t have = 0;
    REPEAT_UNTIL(have == size, have += read_or_run(fd, bytes + have, size - have));
    return bytes;
}

int make_disk_file(int flags)
{
    const char *directory = getenv("TEST_TMPDIR");
    char path[4096];
    SYS(snprintf(path, sizeof path, "%s/ops-XXXXXX", directory ? directory : P_tmpdir));
    int fd = close_at_end(SYS(mkostemp(path, O_CLOEXEC)));
    SYS(unlink(path));
    return fcntl(fd, F_SETFL, flags) == 0 ? fd : -1;
}

static void on_event(tl_ctx *ctx UNUSED, void *self, const tl_event *event)
{
    watched *watch = *(watched **)self;
    watch->events++;
    watch->ready |= event->ready;
}

static void on_drop(tl_ctx *ctx UNUSED, void *self)
{
    watched *watch = *(watched **)self;
    watch->drops++;
    watch->dropped_at = next_moment();
    watch->open_at_drop = is_open(watch->fd);
}

void add_watched(watched *watch, int fd, uint32_t interest, uint64_t flags)
{
    tl_sub_opts opts = tl_sub_make(fd, interest, on_event);
    opts.size = sizeof(watched *);
    opts.on_drop = on_drop;
    opts.flags = flags;
    watch->fd = fd;
    MUST(tl_add(fx.ctx, &opts, &watch->sub, &watch->payload));
    *(watched **)watch->payload = watch;
}

void open_loop_with_tiny_ring(void)
{
    fx.ring.sq_entries = fx.ring.cq_entries = 8;
    open_loop(fixture_opts());
}

tl_bufpool *make_pool(size_t count, size_t size)
{
    tl_bufpool *pool;
    int made;
    WAIT_UNTIL((made = tl_bufpool_new(fx.ctx, count, size, &pool)) != -ENOMEM);
    MUST(made);
    return pool;
}

tl_op *flagged(recorder *record, uint64_t flags)
{
    record->op.flags = flags;
    return op_of(record);
}

int64_t wait_at_gate(void *arg)
{
    gate *barrier = arg;
    barrier->entered++;
    WAIT_UNTIL(barrier->open);
    return 7;
}
