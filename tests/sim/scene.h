/* What the simulator's own tests are made with. Any failure fails the test. */
#ifndef TESTS_SIM_SCENE_H
#define TESTS_SIM_SCENE_H

#include <string.h>

#include <thinloop/sim.h>
#include <thinloop/thinloop.h>

#include "tests/support/test.h"

extern tl_sim *sim;

/* Frees the last world, and makes one that draws no faults; or one that does. */
void open_world(uint64_t seed);
void open_stormy_world(uint64_t seed);
void close_world(void);

/* Its story so far. */
const char *story(void);
#define EXPECT_STORY(text) ck_assert_msg(strstr(story(), text), "the story is:\n%s", story())

tl_sim_host *add_host(const char *name, tl_sim_start_fn *start, void *arg);

tl_address address_at(const char *text);

/* Lets time pass, in a run that must not fail. */
void pass(int64_t span_ns);

/* Has `on_tick` called once. */
void after(tl_ctx *ctx, int64_t delay_ns, tl_timer_fn *on_tick, void *arg);

/* Bytes that the process has from malloc. */
size_t bytes_in_use(void);

#endif
