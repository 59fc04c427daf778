/* A loop that sleeps with no disk request in flight does not count as waiting for one.
 *
 * The kernel's figure is for the whole machine, so this looks at how the sleep was asked for. */
#include <fcntl.h>
#include <linux/io_uring.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/conformance/ops/recorder.h"

#define FEAT_NO_IOWAIT (1u << 17)
#define ENTER_NO_IOWAIT (1u << 7)

static int doing, wake_fd;
static unsigned long flags;

static bool kernel_has_the_flag(void)
{
    struct io_uring_params params = {0};
    SYS(close(SYS(syscall(SYS_io_uring_setup, 1, &params))));
    return params.features & FEAT_NO_IOWAIT;
}

/* The file has the number of the system call that the thread is asleep in, then its arguments. */
static bool sleeps_on_its_ring(void)
{
    char text[256] = "";
    SYS(pread(doing, text, sizeof text - 1, 0));
    char *unconsumed = text;
    if (strtol(unconsumed, &unconsumed, 10) != SYS_io_uring_enter)
        return false;
    for (int argument = 0; argument < 4; argument++)
        flags = strtoul(unconsumed, &unconsumed, 16);
    return true;
}

static void *observe(void *arg UNUSED)
{
    WAIT_UNTIL(sleeps_on_its_ring());
    fire(wake_fd);
    return NULL;
}

LOOP_TEST(an_idle_loop_is_not_in_iowait_even_after_work_on_a_file)
{
    static recorder synced, received;
    static watched wake_up;
    static char byte;
    if (!backend_is("io_uring") || variant.sqpoll)
        not_applicable("only a thread with requests of its own in a ring is counted");
    if (!kernel_has_the_flag())
        not_applicable("it is for Linux 6.15 and later");
    MUST(tl_recv(fx.ctx, add_paused(make_socket_pair().near), op_of(&received), &byte, 1, 0));
    MUST(tl_fsync(fx.ctx, add_paused(make_file()), op_of(&synced)));
    EXPECT_END(&synced, 0, 0);
    add_watched(&wake_up, wake_fd = make_eventfd(), TL_READ, 0);
    doing = close_at_end(SYS(open("/proc/thread-self/syscall", O_RDONLY | O_CLOEXEC)));
    settle();
    pthread_t observer;
    MUST(-pthread_create(&observer, NULL, observe, NULL));
    while (!wake_up.events)
        turn(TL_FOREVER);
    MUST(-pthread_join(observer, NULL));
    EXPECT(flags & ENTER_NO_IOWAIT);
}
