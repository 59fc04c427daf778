/* The fuzz targets. Each takes any bytes, and aborts if its parser breaks a promise. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include <stdio.h>
#include <stdlib.h>

#include "tools/examples/kv/bytes.h"

#define PROMISE(condition)                                                                         \
    ((condition)                                                                                   \
         ? (void)0                                                                                 \
         : ((void)fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), abort()))

void fuzz_address(span input);
void fuzz_log(span input);
void fuzz_nbd(span input);
void fuzz_redis(span input);

#endif
