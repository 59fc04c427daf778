/* Every kind of operation, with something to do it to, for the rules that hold of them all. */
#ifndef TESTS_CONFORMANCE_OPS_KINDS_H
#define TESTS_CONFORMANCE_OPS_KINDS_H

#include "tests/conformance/ops/recorder.h"

enum {
    /* These wait for as long as their subject is left alone. */
    ACCEPT,
    ACCEPT_STREAM,
    READ,
    RECV,
    RECVMSG,
    CUSTOM_RECV,
    READ_STREAM,
    RECV_STREAM,
    WRITE,
    SEND,
    CUSTOM_SEND,
    SENDV,
    SENDMSG,
    WAITING_KIND_COUNT,
    /* These end by themselves. */
    CONNECT = WAITING_KIND_COUNT,
    SHUTDOWN,
    PREAD,
    PREADV,
    PWRITE,
    PWRITEV,
    PWRITE_SYNC,
    FSYNC,
    FDATASYNC,
    FALLOCATE,
    PWRITE_DSYNC,
    PWRITEV_SYNC,
    FTRUNCATE,
    SYNC_FILE_RANGE,
    FADVISE,
    FLOCK,
    FSTAT,
    WORK,
    KIND_COUNT,
    SUBJECT_BYTES = 8
};

typedef struct subject_memory subject_memory;

/* A paused subscriber that suits a kind. What it points to lasts for the test. */
typedef struct {
    int kind;
    int far;         /* the other end, or the listener to connect to */
    int final_error; /* that the operation ends with after make_completable */
    watched *watch;
    subject_memory *memory;
} subject;

subject make_subject(int kind);

int submit_to(const subject *it, tl_op *op);

/* Does what it takes for the operation to end: feeds, drains or connects. */
void make_completable(const subject *it);

/* Whether nothing has happened that the operation would have caused. */
bool is_untouched(const subject *it);

#endif
