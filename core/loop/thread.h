/* What a pool needs of its threads. */
#ifndef THINLOOP_CORE_LOOP_THREAD_H
#define THINLOOP_CORE_LOOP_THREAD_H

#include "core/loop/open.h"

/* Reads and checks a caller's options, which may be NULL. */
int tl__thread_opts_read(tl_thread_opts *out, const tl_thread_opts *opts);

/* The halves of tl_thread_stop that follow the quit. */
void tl__thread_join(tl_thread *thread);
int tl__thread_free(tl_thread *thread);

#endif
