/* The times of a lingering close: the mock's clock, and a real socket that the test has filled. */
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "tests/net/mock_kernel.h"

static probe a;

static int unacknowledged(void)
{
    int left;
    SYS(ioctl(fd_of(&a), SIOCOUTQ, &left));
    return left;
}

/* Whether the kernel is waiting for the peer's window, with no byte on its way. */
static bool is_waiting_for_window(void)
{
    int unsent;
    SYS(ioctl(fd_of(&a), SIOCOUTQNSD, &unsent));
    return unsent == unacknowledged();
}

static int close_on_a_full_socket(int64_t linger_ns)
{
    tl_conn_opts opts = probe_opts();
    opts.linger_ns = linger_ns;
    fd_pair pair = make_tcp_pair();
    fill(pair.near);
    int peer = adopt_pair(&a, opts, pair);
    WAIT_UNTIL(is_waiting_for_window());
    MUST(tl_conn_close(fx.ctx, a.conn));
    turns();
    return peer;
}

LOOP_TEST(a_close_lingers_for_30_seconds_without_progress)
{
    close_on_a_full_socket(0);
    pass(30 * TL_SEC - 1);
    EXPECT(!a.closed);
    pass(1);
    EXPECT(a.closed && a.reason == -ETIMEDOUT);
}

LOOP_TEST(progress_puts_off_the_end_of_a_lingering_close)
{
    int peer = close_on_a_full_socket(10 * TL_SEC);
    for (int i = 0; i < 3; i++) {
        static char bytes[16 * KIB];
        for (int before = unacknowledged(); unacknowledged() == before;)
            (void)!read(peer, bytes, sizeof bytes);
        WAIT_UNTIL(is_waiting_for_window());
        pass(9 * TL_SEC);
        EXPECT(!a.closed);
    }
    pass(10 * TL_SEC);
    EXPECT(a.closed && a.reason == -ETIMEDOUT);
}

LOOP_TEST(a_close_may_linger_for_ever)
{
    int peer = close_on_a_full_socket(TL_FOREVER);
    pass(1000000 * TL_SEC);
    EXPECT(!a.closed);
    WAIT_UNTIL((drain(peer), unacknowledged() <= 1));
    pass(TL_SEC);
    EXPECT(a.closed && a.reason == 0);
}
