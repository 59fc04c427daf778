/* Runs a scenario again and again, failing one call later each time, until none is left to fail.
 *
 * A scenario either reaches its goal or has been told of the very error that was injected. Either
 * way it must then succeed on the same loop, and nothing may leak. */
#ifndef TESTS_FAULTS_SWEEP_H
#define TESTS_FAULTS_SWEEP_H

#include "tests/faults/inject.h"
#include "tests/support/fixture.h"

typedef struct {
    bool (*run)(void); /* on fx.loop; whether it reached its goal */
    void (*end)(void); /* optional: asks for whatever `run` has started to end */
} scenario;

void sweep(scenario subject, fault_kind kind);

/* A test for each kind of fault. */
#define SWEEP(name, ...)                                                                           \
    TEST_EACH(name, FAULT_KIND_COUNT)                                                              \
    {                                                                                              \
        sweep((scenario){.run = __VA_ARGS__}, (fault_kind)_i);                                     \
    }

/* Whether `result` is no error. If it is one, notes that the scenario was told. Any thread. */
bool ok(int64_t result);

/* The same for a call that, if it succeeds, owes a final callback; and that callback's report. */
bool started(int result);
void finished(void);
void finished_on_drop(tl_ctx *ctx, void *arg);

/* Runs turns until `condition` holds. One that fails must leave the loop fit to be run again. */
#define TURN_UNTIL(condition) TURN_LOOP_UNTIL(fx.loop, condition)
#define TURN_LOOP_UNTIL(loop, condition)                                                           \
    for (int64_t since_ = monotonic_ns(); !(condition);)                                           \
    turn_patiently(loop, since_, #condition)

void turn_patiently(tl_loop *loop, int64_t since, const char *condition);

/* EXPECT, but it also says which call was made to fail. */
#define CHECK(condition) ((condition) ? (void)0 : fail_sweep(__FILE__, __LINE__, #condition))

noreturn void fail_sweep(const char *file, int line, const char *what);

/* Has `fd` closed when this run of the scenario has ended, and returns it. */
int for_this_run(int fd);

int eventfd_for_this_run(unsigned count);

/* A Unix connection for this run, which takes only a few KiB at a time. */
fd_pair pair_for_this_run(void);

/* A subscriber that is deleted when this run ends, with all that it owns. */
bool add_for_this_run(tl_sub_opts opts, tl_sub *sub);

/* A tl_socket_fn that sets one option, and so can fail. */
int set_an_option(tl_ctx *ctx, void *arg, int fd, const tl_address *address);

/* For a scenario to count its callbacks in, and a handler that counts one. */
extern int calls;
void count_and_pause(tl_ctx *ctx, void *self, const tl_event *event);

#endif
