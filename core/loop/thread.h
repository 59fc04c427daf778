/* What the files of threads and pools share. */
#ifndef THINLOOP_CORE_LOOP_THREAD_H
#define THINLOOP_CORE_LOOP_THREAD_H

#include "core/loop/open.h"

/* Reads and checks a caller's options, which may be NULL. */
int tl__thread_opts_read(tl_thread_opts *out, const tl_thread_opts *opts);

/* The halves of tl_thread_stop that follow the quit. */
void tl__thread_join(tl_thread *thread);
int tl__thread_free(tl_thread *thread);

/* Whether the calling thread is one that the pool started. */
bool tl__pool_owns_caller(const tl_pool *pool);

#endif
