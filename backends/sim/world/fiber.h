/* Stacks that take turns on one real thread. */
#ifndef THINLOOP_BACKENDS_SIM_WORLD_FIBER_H
#define THINLOOP_BACKENDS_SIM_WORLD_FIBER_H

struct fiber;

/* It never returns, but switches away for the last time. */
typedef void fiber_fn(void);

/* The stack that the caller is on. */
struct fiber *tl__sim_fiber_adopt(void);

/* A fiber that calls `run` when it is first switched to. */
struct fiber *tl__sim_fiber_new(fiber_fn *run);

/* Has a fiber that is not running forget what it was doing, and begin anew when it next runs. */
void tl__sim_fiber_rewind(struct fiber *fiber);

/* `from` is the one that is running. This returns when another switches back to it. */
void tl__sim_fiber_switch(struct fiber *from, struct fiber *to);

/* The adopted one goes last, as both arguments. */
void tl__sim_fiber_free(struct fiber *running, struct fiber *fiber);

#endif
