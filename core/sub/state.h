/* What a loop holds for its subscribers. */
#ifndef THINLOOP_CORE_SUB_STATE_H
#define THINLOOP_CORE_SUB_STATE_H

#include "core/base/ids.h"
#include "core/sub/box.h"

/* A call that tl_call_again has asked for. Its bits wait in the box until its turn begins. */
struct again {
    tl_sub sub;
    uint32_t ready;
};

struct dispatch {
    tl_ready *batch;
    size_t batch_used; /* while it is being dispatched */
    uint32_t batch_size;
    uint32_t again_count, again_capacity;
    struct again *again;
};

struct handling {
    bool dropping;     /* a final callback is on the stack */
    bool owes_release; /* a watch was removed since the backend's last `release` */
    struct box *buried;
    struct box *first_to_drop, *last_to_drop;
    struct link finals; /* timers and hooks whose on_drop is due */
};

struct registry {
    struct ids ids;
    uint32_t *by_fd; /* see registry.c */
    uint32_t fd_capacity;
    uint32_t count;         /* of live subscribers */
    const tl_watch *adding; /* while tl_add is in the backend */
    uint64_t adding_flags;
};

#endif
