/* One task that several threads post at once. */
#include <pthread.h>
#include <stdatomic.h>

#include "tests/conformance/probe.h"

enum {
    POSTERS = 2
};

static atomic_long accepted, runs;
static atomic_int finished;
static tl_task shared;

static void count_run(tl_ctx *ctx UNUSED, tl_task *task UNUSED, int status UNUSED)
{
    /* Each poster may have one post that it has yet to count. */
    EXPECT(++runs <= accepted + POSTERS);
}

static void offer(tl_remote *remote)
{
    int error = tl_remote_post(remote, &shared);
    EXPECT(!error || error == -EBUSY);
    if (!error)
        accepted++;
}

static void *keep_offering(void *remote)
{
    for (int64_t end = monotonic_ns() + 300 * TL_MSEC; monotonic_ns() < end;)
        for (int i = 0; i < 100; i++)
            offer(remote);
    finished++;
    return NULL;
}

LOOP_TEST(a_task_that_two_threads_keep_offering_runs_once_for_each_acceptance)
{
    shared = tl_task_make(count_run, NULL);
    pthread_t posters[POSTERS];
    for (int i = 0; i < POSTERS; i++)
        MUST(-pthread_create(&posters[i], NULL, keep_offering, loop_remote()));
    RUN_UNTIL(finished == POSTERS);
    for (int i = 0; i < POSTERS; i++)
        MUST(-pthread_join(posters[i], NULL));
    turn(0);
    ck_assert_int_eq(runs, accepted);
}
