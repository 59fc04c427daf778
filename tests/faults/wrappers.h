/* What the wrappers ask before each call. */
#ifndef TESTS_FAULTS_WRAPPERS_H
#define TESTS_FAULTS_WRAPPERS_H

typedef enum {
    PLAIN,
    BLOCKS, /* a signal can interrupt it */
    ALLOCATES,
} call_nature;

/* The positive error that the call is to fail with, usually `error`; or 0 to let it through. */
int injected_error(const char *call, int error, call_nature nature);

/* Begins the function that the linker calls in place of `name`, which becomes __real_name. */
#define WRAPPER(type, name, params)                                                                \
    type __real_##name params;                                                                     \
    type __wrap_##name params

#endif
