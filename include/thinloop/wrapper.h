/* A backend that wraps another, and overrides only what it cares about.
 *
 * The backend inside keeps its options, its own calls, its modes and its extension. Like any
 * backend, a wrapper runs on the loop's thread and makes no call on the loop. */
#ifndef THINLOOP_WRAPPER_H
#define THINLOOP_WRAPPER_H

#include <thinloop/extension.h>

TL_BEGIN_DECLS_

/* What is to become of a step. All zero lets it go as it is. */
typedef struct {
    /* Before it starts, unless it is a connect. A cancel or the deadline cuts this short. */
    int64_t delay_ns;
    /* The most bytes that it may move. This is heeded only where Linux itself might stop short, as
     * tl_request_cuttable says, and for up to 64 steps at a time. */
    size_t most_bytes;
    int error; /* a negative errno to end with at once; a close ignores this */
} tl_step_change;

/* A wrapper. Every function is optional, and `driver` is its own state for the loop. */
typedef struct {
    size_t struct_size;
    const char *name;
    size_t size; /* of that state, which starts zeroed */

    /* After the backend inside has opened, with the argument of tl_wrap; and before it closes. */
    int (*open)(tl_driver *driver, tl_host *host, const void *arg);
    void (*close)(tl_driver *driver, bool forked);

    /* In place of the tl_backend's. To pass one on, call the tl_inner_ function of its name. */
    int (*add)(tl_driver *driver, tl_watch *watch);
    int (*modify)(tl_driver *driver, tl_watch *watch, uint32_t before);
    void (*remove)(tl_driver *driver, tl_watch *watch, uint32_t before);
    int (*wait)(tl_driver *driver, tl_ready *records, int capacity, int64_t deadline);
    int64_t (*clock)(tl_driver *driver);

    /* These see every step of every operation, whether the ring, the emulation or a worker takes
     * it. With any of them the loop makes no quiet sends, since those have no completion. */

    /* A step is about to start. `change` has what the wrappers outside this one have asked. */
    void (*on_step)(tl_driver *driver, const tl_request *request, tl_step_change *change);
    /* It goes on, after filling a buffer with so many bytes, or after a custom one's CQE. */
    void (*on_progress)(tl_driver *driver, const tl_request *request, int64_t result);
    /* It has ended, as each does once. Returns `result`, or what the core is to take it for. */
    int64_t (*on_result)(tl_driver *driver, const tl_request *request, int64_t result);
} tl_wrapper;

/* Room for a wrapped backend. Start it zeroed; its members are the library's. */
typedef struct {
    tl_backend backend;
    const tl_backend *inner;
    const tl_wrapper *wrapper;
    const void *arg;
    char name[64];
} tl_wrapped;

/* Makes a backend called "WRAPPER-INNER" in `room`, for tl_loop_opts.backend. Any thread.
 *
 * Calling it again with the same arguments only returns the same backend. All four must stay in
 * place while a loop uses it, and `inner` may be a wrapped backend
 * itself. tl_driver_of gives the wrapper's state for the result, and the driver inside for `inner`.
 * A loop fails to open with -ENOENT if `inner` is NULL, and with -EINVAL on a copied table. */
const tl_backend *tl_wrap(const tl_backend *inner, const tl_wrapper *wrapper, const void *arg,
                          tl_wrapped *room);

/* The backend inside all of the wrappers, or `backend` itself if it has none. Any thread. */
const tl_backend *tl_unwrap(const tl_backend *backend);

/* What would have been called without this wrapper. */
int tl_inner_add(tl_driver *driver, tl_watch *watch);
int tl_inner_modify(tl_driver *driver, tl_watch *watch, uint32_t before);
void tl_inner_remove(tl_driver *driver, tl_watch *watch, uint32_t before);
int tl_inner_wait(tl_driver *driver, tl_ready *records, int capacity, int64_t deadline);
int64_t tl_inner_clock(tl_driver *driver);

/* In on_step: how many bytes tl_step_change.most_bytes could cut down, or 0. Only a plain send or
 * receive on a stream socket can be cut, and a buffered write of a file. Finding that out takes a
 * system call. */
size_t tl_request_cuttable(const tl_request *request);

TL_END_DECLS_

#endif
