/* Wrappers, which override selected parts of another backend.
 *
 * The inner backend keeps its options, its own calls, its modes and its extension. Like any
 * backend, a wrapper runs on the loop's thread and must make no call on the loop. */
#ifndef THINLOOP_WRAPPER_H
#define THINLOOP_WRAPPER_H

#include <thinloop/extension.h>

TL_BEGIN_DECLS_

/* The changes that a wrapper asks for in a step of an operation. If every member is zero, the step
 * runs unchanged. */
typedef struct {
    /* How long to delay the start of the step. A connect is never delayed. A cancel or the
     * operation's deadline ends the delay early. */
    int64_t delay_ns;
    /* The most bytes that the step may transfer. The limit applies only where Linux itself might
     * transfer less than was asked for, which tl_request_cuttable reports. It applies to at most 64
     * steps at a time. */
    size_t max_bytes;
    /* A negative errno with which the step fails at once. A close ignores it. */
    int error;
} tl_step_change;

/* The definition of a wrapper. Every function is optional, and receives the wrapper's own state for
 * the loop as `driver`.
 *
 * `on_step`, `on_progress` and `on_result` see every step of every operation, whether the ring, the
 * emulation or a worker runs it. If a wrapper has any of the three, the loop runs each
 * tl_send_quietly as an ordinary send, because a quiet send has no completion to show. */
typedef struct {
    size_t struct_size;
    const char *name; /* required */
    size_t size;      /* the size of the wrapper's state, which starts zeroed */

    /* Called after the inner backend has opened. `arg` is the argument that tl_wrap was given. */
    int (*open)(tl_driver *driver, tl_host *host, const void *arg);
    /* Called before the inner backend closes. */
    void (*close)(tl_driver *driver, bool forked);

    /* Replaces the inner backend's `add`, which tl_inner_add calls. */
    int (*add)(tl_driver *driver, tl_watch *watch);
    /* Replaces the inner backend's `modify`, which tl_inner_modify calls. */
    int (*modify)(tl_driver *driver, tl_watch *watch, uint32_t before);
    /* Replaces the inner backend's `remove`, which tl_inner_remove calls. */
    void (*remove)(tl_driver *driver, tl_watch *watch, uint32_t before);
    /* Replaces the inner backend's `wait`, which tl_inner_wait calls. */
    int (*wait)(tl_driver *driver, tl_ready *records, int capacity, int64_t deadline);
    /* Replaces the inner backend's `clock`, which tl_inner_clock calls. */
    int64_t (*clock)(tl_driver *driver);

    /* Called when a step is about to start. `change` holds what the wrappers outside this one have
     * asked for, and this function may alter it. */
    void (*on_step)(tl_driver *driver, const tl_request *request, tl_step_change *change);
    /* Called when a step has a result but stays active. `result` is the number of bytes that a
     * stream has put in a buffer, or the result in a custom operation's CQE. */
    void (*on_progress)(tl_driver *driver, const tl_request *request, int64_t result);
    /* Called exactly once for each step, when it has ended. Returns `result`, or another result for
     * the core to use in its place. */
    int64_t (*on_result)(tl_driver *driver, const tl_request *request, int64_t result);
} tl_wrapper;

/* The storage for a wrapped backend. Zero it before its first use. Its members are private to the
 * library. */
typedef struct {
    tl_backend backend;
    const tl_backend *inner;
    const tl_wrapper *wrapper;
    const void *arg;
    char name[64];
} tl_wrapped;

/* Makes a backend by putting a wrapper around another backend.
 *
 * Returns the new backend, for use as tl_loop_opts.backend. It is stored in `room`, and is named
 * "WRAPPER-INNER" after its two parts. `inner` may itself be a wrapped backend, and `arg` is passed
 * to the wrapper's `open`. Everything that the four arguments point to must stay in place while a
 * loop uses the backend.
 *
 * It may be called from any thread. A further call with the same arguments writes nothing, and
 * returns the same backend.
 *
 * Given the new backend, tl_driver_of returns the wrapper's state. Given `inner`, it returns the
 * inner backend's driver.
 *
 * The call itself cannot fail. A loop fails to open with -ENOENT if `inner` is NULL, and with
 * -EINVAL if it is given a copy of the returned table. */
const tl_backend *tl_wrap(const tl_backend *inner, const tl_wrapper *wrapper, const void *arg,
                          tl_wrapped *room);

/* Returns the innermost backend of a wrapped backend.
 *
 * Returns `backend` itself if tl_wrap did not make it. It may be called from any thread. */
const tl_backend *tl_unwrap(const tl_backend *backend);

/* Calls the `add` that the loop would have called without this wrapper.
 *
 * `driver` is the calling wrapper's own state. Returns the result of the inner `add`. */
int tl_inner_add(tl_driver *driver, tl_watch *watch);

/* Calls the `modify` that the loop would have called without this wrapper.
 *
 * `driver` is the calling wrapper's own state. Returns the result of the inner `modify`. */
int tl_inner_modify(tl_driver *driver, tl_watch *watch, uint32_t before);

/* Calls the `remove` that the loop would have called without this wrapper.
 *
 * `driver` is the calling wrapper's own state. */
void tl_inner_remove(tl_driver *driver, tl_watch *watch, uint32_t before);

/* Calls the `wait` that the loop would have called without this wrapper.
 *
 * `driver` is the calling wrapper's own state. Returns the number of records that the inner `wait`
 * filled in, or a negative errno. */
int tl_inner_wait(tl_driver *driver, tl_ready *records, int capacity, int64_t deadline);

/* Returns the time that the loop would have read without this wrapper.
 *
 * `driver` is the calling wrapper's own state. If nothing inside the wrapper has a `clock`, the
 * time comes from CLOCK_MONOTONIC. */
int64_t tl_inner_clock(tl_driver *driver);

/* Returns the size of a step that can be cut short, or 0 if it cannot be.
 *
 * Call it from a wrapper's `on_step`, to choose a value for tl_step_change.max_bytes. For a step
 * that has vectors, it returns the size of the first vector that is not empty.
 *
 * Only a plain send or receive on a stream socket can be cut, or a write of a file that has neither
 * O_DIRECT nor O_APPEND. Checking the fd costs a system call. */
size_t tl_request_cuttable(const tl_request *request);

TL_END_DECLS_

#endif
