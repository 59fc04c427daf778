/* What a loop holds for the threads that post to it. */
#ifndef THINLOOP_CORE_THREAD_STATE_H
#define THINLOOP_CORE_THREAD_STATE_H

#include <thinloop/remote.h>

#include "core/sub/box.h"

struct mailbox {
    tl_remote *remote;   /* NULL until something needs to wake the loop */
    struct task *posted; /* taken from it and not yet run, oldest first */
    bool quit;           /* follows those */
    struct box waker;    /* the watch on the fd that wakes the loop */
};

#endif
