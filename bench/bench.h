/* The benchmark as a library, so that a backend from elsewhere can be measured by it. */
#ifndef BENCH_BENCH_H
#define BENCH_BENCH_H

#include <thinloop/loop.h>

/* Runs the benchmark's command line and returns its exit status. `outside`, unless NULL, is
 * measured beside the linked backends. Call it once, from a process with one thread. */
int bench_main(int argc, char **argv, const tl_backend *outside);

#endif
