/* What a loop holds for its timers and hooks. */
#ifndef THINLOOP_CORE_SOURCES_STATE_H
#define THINLOOP_CORE_SOURCES_STATE_H

#include "core/base/heap.h"
#include "core/base/ids.h"
#include "core/base/list.h"

struct timers {
    struct heap heap;
    struct setting *settings; /* see timer.c */
    uint32_t settings_capacity;
    struct ids ids;
};

enum {
    PHASE_COUNT = 6 /* bits. 0x10 is no phase, since the tests of 1.0 expect it to be refused. */
};

struct hooks {
    uint32_t phases;                   /* those that some hook takes */
    bool have_more;                    /* as the end-of-turn hooks said last */
    struct link by_phase[PHASE_COUNT]; /* oldest first */
    struct link *next_to_run;          /* in the phase that is under way */
    uint64_t added;                    /* how many have ever been */
    struct ids ids;
};

#endif
