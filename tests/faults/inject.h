/* Failing the library's calls of libc and liburing, which the linker routes through wrappers.c. */
#ifndef TESTS_FAULTS_INJECT_H
#define TESTS_FAULTS_INJECT_H

#include <stdbool.h>

typedef enum {
    ONE_FAILURE,  /* of any call that can fail, with an error that the kernel may give for it */
    INTERRUPTION, /* EINTR, once, from a call that can give it */
    EXHAUSTION,   /* of memory: an allocation fails, and so do all after it */
    FAULT_KIND_COUNT
} fault_kind;

typedef struct {
    const char *call; /* NULL if none has failed */
    long number;
    int error; /* positive */
} fault;

/* Fails the call, of those that `kind` applies to and on any thread, that has this number. */
void arm(fault_kind kind, long number);

/* Stops failing calls, and says which was the first to fail since `arm`. */
fault disarm(void);

/* Whether a sync is what has failed, since `arm` and before `disarm`. */
bool sync_has_failed(void);

/* Blocks from malloc and its kin that are not yet freed. */
long blocks_in_use(void);

/* Runs a statement of the test's own, whose calls are neither counted nor failed. */
#define SPARED(statement)                                                                          \
    do {                                                                                           \
        sparing++;                                                                                 \
        statement;                                                                                 \
        sparing--;                                                                                 \
    } while (0)

extern _Thread_local int sparing;

#endif
