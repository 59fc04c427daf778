/* Making a loop to see which backend it takes. */
#ifndef TESTS_CHOICE_CHOICE_H
#define TESTS_CHOICE_CHOICE_H

#include <thinloop/thinloop.h>

#include "tests/support/test.h"

typedef struct {
    int error;
    const char *backend; /* "none" after an error */
    char reason[512];
} choice;

/* Makes a loop with these names, or NULL, in its options and in THINLOOP_BACKEND; has it serve an
 * event, a timer and a pool; and frees it. */
choice choose(const char *in_options, const char *in_variable);

/* Skips the test unless this kernel has io_uring. */
void need_io_uring(void);

/* Fails unless the linked backends are those named, up to a NULL, in this order. */
void expect_backends(const char *const *names);

#endif
