/* A loop on the backend under test. This header brings in the rest of the support.
 *
 * When a test returns, its loop is freed and must have given back all memory. Callbacks run then,
 * so keep what they touch in static variables, or call close_loop first. */
#ifndef TESTS_SUPPORT_FIXTURE_H
#define TESTS_SUPPORT_FIXTURE_H

#include <thinloop/thinloop.h>

#include "tests/support/fds.h"
#include "tests/support/folder.h"
#include "tests/support/memory.h"
#include "tests/support/test.h"
#include "tests/support/variant.h"

/* Tests that start with fx.loop open. */
#define LOOP_TEST(name) LOOP_TEST_EACH(name, 1)
#define LOOP_TEST_EACH(name, count) TEST_WITH(name, count, open_loop(fixture_opts()))

typedef struct {
    tl_loop *loop;
    tl_ctx *ctx;
    counted_memory memory;
    tl_io_uring_opts ring; /* the backend_opts on io_uring: change it before opening a loop */
} fixture;

extern fixture fx;

/* Options for the variant under test: with malloc, for any thread; and counted in fx.memory. */
tl_loop_opts variant_opts(void);
tl_loop_opts fixture_opts(void);

/* The backend under test without its wrappers, for a test that copies the table; and its name. */
const tl_backend *bare_backend(void);
bool backend_is(const char *name);

/* Ends the test as not applicable on any other backend. */
void only_on_backend(const char *name);

/* tl_loop_new, but patient while the kernel still charges closed rings to RLIMIT_MEMLOCK. */
int new_loop(const tl_loop_opts *opts, tl_loop **out);

/* Makes fx.loop; frees it, if there is one, and checks that nothing is left in fx.memory. */
void open_loop(tl_loop_opts opts);
void close_loop(void);

/* Runs turns of fx.loop until `condition` holds, and fails if it never does. */
#define RUN_UNTIL(condition) REPEAT_UNTIL(condition, turn(10 * TL_MSEC))

/* Runs one turn, and returns the number of callbacks. */
int turn(int64_t timeout_ns);

/* Runs a turn that starts the operations which have been submitted. A wrapper may put them off, and
 * then it runs turns for WRAPPER_DELAY_LIMIT. */
#define WRAPPER_DELAY_LIMIT (100 * TL_USEC)
void start_operations(void);

/* Ends a test as not applicable if it counts turns or system calls, which a wrapper may add to. */
void only_unwrapped(void);

/* Runs turns until the backend has seen all that was asked of it so far and reported on it, which
 * under SQPOLL takes more than one. Use it before asserting that something did not happen. */
void settle(void);

/* Fails unless the loop, with no callback run, soon sleeps through a whole timeout. */
void expect_idle(void);

/* Adds a paused subscriber with no handler, such as operations and timers need. */
tl_sub add_paused(int fd);

tl_stats loop_stats(void);

#endif
