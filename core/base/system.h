/* The system calls: what a loop does to the outside world, unless its backend takes that over. */
#ifndef THINLOOP_CORE_BASE_SYSTEM_H
#define THINLOOP_CORE_BASE_SYSTEM_H

#include <thinloop/extension.h>

/* Copies a backend's table, and fills in what it leaves out. */
int tl__system_read(tl_system *out, const tl_system *given);

/* CLOCK_MONOTONIC. Any thread. */
int64_t tl__monotonic_ns(void);

/* How long the calling thread has run. This is a system call. */
int64_t tl__thread_cpu_ns(void);

/* Has the disk serve the calling thread after all others, if the kernel allows that. */
void tl__lower_io_priority(void);

/* Makes an eventfd no longer readable. */
void tl__eventfd_drain(int fd);

#endif
