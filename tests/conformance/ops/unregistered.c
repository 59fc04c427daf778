/* Streams and regions work all the same when the kernel refuses to register their memory. */
#include "tests/conformance/ops/unregistered.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "tests/conformance/ops/recorder.h"
#include "tests/support/seccomp.h"

void refuse_registrations(int error)
{
    static const int calls[] = {SYS_io_uring_register};
    filter_syscalls(calls, COUNT_OF(calls), SECCOMP_RET_ERRNO | (uint32_t)error, SECCOMP_RET_ALLOW);
}

static recorder a, b;
static tl_buf *kept;

static void check_order(recorder *record)
{
    const tl_buf *buf = record->last.buf;
    EXPECT(!buf || is_pattern(buf->data, buf->size, record->bytes - buf->size));
}

static const int errors[] = {ENOMEM, EPERM, EINVAL, ENOSYS, EEXIST};

LOOP_TEST_EACH(a_stream_with_no_buffer_ring_delivers_every_byte_in_order, COUNT_OF(errors))
{
    static recorder end;
    refuse_registrations(errors[_i]);
    tl_bufpool *pool = make_pool(3, 10000);
    fd_pair pair = make_tcp_pair();
    tl_sub sender = add_paused(pair.far);
    a.then = check_order;
    MUST(tl_recv_stream(fx.ctx, add_paused(pair.near), op_of(&a), pool));
    MUST(tl_send(fx.ctx, sender, op_of(&b), make_pattern(MIB), MIB, 0));
    MUST(tl_shutdown(fx.ctx, sender, op_of(&end), SHUT_WR));
    EXPECT_END(&a, 0, 0);
    ck_assert_uint_eq(a.bytes, MIB);
    MUST(tl_bufpool_free(fx.ctx, pool));
}

LOOP_TEST(idle_streams_with_no_buffer_ring_own_no_buffer)
{
    static recorder streams[20];
    int far[COUNT_OF(streams)];
    refuse_registrations(ENOMEM);
    tl_bufpool *pool = make_pool(1, 16);
    for (int i = 0; i < COUNT_OF(streams); i++) {
        fd_pair pair = make_socket_pair();
        far[i] = pair.far;
        MUST(tl_recv_stream(fx.ctx, add_paused(pair.near), op_of(&streams[i]), pool));
    }
    settle();
    for (int i = COUNT_OF(streams) - 1; i >= 0; i--) {
        put(far[i], "hello");
        RUN_UNTIL(streams[i].bytes == 5);
    }
    settle();
    expect_idle();
    ck_assert_uint_eq(tl_bufpool_available(pool), 1);
}

static void keep(recorder *record)
{
    check_order(record);
    if ((kept = record->last.buf))
        MUST(tl_buf_keep(fx.ctx, kept));
}

LOOP_TEST(an_empty_pool_with_no_buffer_ring_loses_nothing)
{
    refuse_registrations(ENOMEM);
    fd_pair pair = make_pipe();
    ck_assert_int_eq(write(pair.far, make_pattern(30), 30), 30);
    SYS(close(pair.far));
    a.then = keep;
    MUST(tl_read_stream(fx.ctx, add_paused(pair.near), op_of(&a), make_pool(1, 10)));
    for (size_t expected = 10; expected <= 30; expected += 10) {
        RUN_UNTIL(a.bytes == expected);
        EXPECT_WAITING(&a);
        expect_idle();
        MUST(tl_buf_release(fx.ctx, kept));
    }
    EXPECT_END(&a, 0, 0);
}

LOOP_TEST(a_stream_with_no_buffer_ring_reads_a_file_to_its_end)
{
    refuse_registrations(ENOMEM);
    int fd = make_file();
    ck_assert_int_eq(pwrite(fd, make_pattern(1000), 1000, 0), 1000);
    a.then = check_order;
    MUST(tl_read_stream(fx.ctx, add_paused(fd), op_of(&a), make_pool(4, 64)));
    EXPECT_END(&a, 0, 0);
    ck_assert_uint_eq(a.bytes, 1000);
}

LOOP_TEST(a_region_for_which_there_is_no_locked_memory_is_ordinary_memory)
{
    refuse_registrations(ENOMEM);
    unsigned char *region = make_pattern(8 * KIB);
    MUST(tl_register_region(fx.ctx, region, 8 * KIB));
    tl_sub file = add_paused(make_file());
    MUST(tl_pwrite(fx.ctx, file, op_of(&a), region, 4 * KIB, 0));
    EXPECT_END(&a, 0, 4 * KIB);
    MUST(tl_pread(fx.ctx, file, op_of(&a), region + 4 * KIB, 4 * KIB, 0));
    EXPECT_END(&a, 0, 4 * KIB);
    EXPECT(is_pattern(region + 4 * KIB, 4 * KIB, 0));
}
