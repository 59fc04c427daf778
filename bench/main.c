/* Compiled with -DOUTSIDE_BACKEND=f, this also measures the backend that f() returns. */
#include "bench/bench.h"

#ifdef OUTSIDE_BACKEND
const tl_backend *OUTSIDE_BACKEND(void);
#else
#define OUTSIDE_BACKEND() NULL
#endif

int main(int argc, char **argv)
{
    return bench_main(argc, argv, OUTSIDE_BACKEND());
}
