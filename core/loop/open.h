/* What the choice of a backend needs from the core. */
#ifndef THINLOOP_CORE_LOOP_OPEN_H
#define THINLOOP_CORE_LOOP_OPEN_H

#include <thinloop/loop.h>
#include <thinloop/thread.h>

#include "core/base/limits.h"

/* Reads a caller's options, which may be NULL, checks them and fills in the defaults. */
int tl__loop_opts_read(tl_loop_opts *out, const tl_loop_opts *opts);

/* tl_loop_new on opts->backend, with options from tl__loop_opts_read. `passed_over` is set if the
 * failure is the backend's, so that another might do. */
int tl__loop_open(const tl_loop_opts *opts, const char *reason, tl_loop **out, bool *passed_over);

typedef int loop_maker(const tl_loop_opts *opts, tl_loop **out);

/* tl_thread_start, with the loop made by `make`. `index` is NULL for a thread that is in no pool.
 */
int tl__thread_start(const tl_thread_opts *opts, loop_maker *make, const size_t *index,
                     tl_thread **out);

#endif
