/* What a test binary runs on: a backend, and a way of driving it. */
#ifndef TESTS_SUPPORT_VARIANT_H
#define TESTS_SUPPORT_VARIANT_H

#include <thinloop/loop.h>

typedef struct {
    const tl_backend *(*backend)(void);
    int64_t spin_ns;
    bool sqpoll;
} test_variant;

extern const test_variant variant;

#endif
