/* An operation that writes down its callbacks, and checks what every one of them must satisfy. */
#ifndef TESTS_CONFORMANCE_OPS_RECORDER_H
#define TESTS_CONFORMANCE_OPS_RECORDER_H

#include "tests/support/fixture.h"

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

typedef struct recorder recorder;

/* Start it zeroed, in a static variable if the loop's teardown may call it. */
struct recorder {
    tl_op op;
    void (*then)(recorder *); /* optional: called last in each callback */
    tl_result last;
    void *self;
    size_t bytes; /* of all results */
    int calls, finals;
    int ended_at; /* from next_moment */
    tl_sub sub;   /* this and `arg` are the test's */
    void *arg;
};

/* The recorder's operation, ready to be submitted. */
tl_op *op_of(recorder *record);

/* The same, with these operation flags. */
tl_op *flagged(recorder *record, uint64_t flags);

/* A number that grows with each call, to tell what came first. */
int next_moment(void);

/* Runs the loop until the operation has ended, and compares its final result. */
#define EXPECT_END(record, expected_error, expected_bytes)                                         \
    do {                                                                                           \
        AWAIT(record);                                                                             \
        ck_assert_int_eq((record)->last.error, expected_error);                                    \
        ck_assert_uint_eq((record)->last.bytes, expected_bytes);                                   \
    } while (0)
#define AWAIT(record) RUN_UNTIL(!tl_op_in_flight(&(record)->op) && (record)->finals > 0)

/* Fails unless the operation is still in flight after the backend has had its say. */
#define EXPECT_WAITING(record) (settle(), EXPECT(tl_op_in_flight(&(record)->op)))

/* Bytes in which a slip of any length shows. The memory is page-aligned and lasts for the test. */
unsigned char *make_pattern(size_t size);
unsigned char *make_zeroes(size_t size);
bool is_pattern(const unsigned char *bytes, size_t size, size_t position);

/* A connection, TCP or Unix by `which`, that takes only a few KiB at a time from `near`. */
fd_pair make_narrow_pair(int which);

/* Fills a TCP socket, so that closing it lasts until the peer has read that many bytes. */
size_t make_slow_to_close(int fd);

/* Runs the loop while reading `size` bytes from `fd`, and returns them. */
unsigned char *receive_while_running(int fd, size_t size);

/* An empty file with no name, in the test's own directory, opened with `flags` too; -1 if that
 * filesystem refuses the flags. */
int make_disk_file(int flags);

/* What a subscriber from add_watched has been told. */
typedef struct {
    tl_sub sub;
    void *payload;
    uint32_t ready; /* of all events */
    int events, drops;
    int dropped_at; /* from next_moment */
    int fd;
    bool open_at_drop;
} watched;

void add_watched(watched *watch, int fd, uint32_t interest, uint64_t flags);

/* Opens fx.loop with, on io_uring, a ring of 8 entries each way. */
void open_loop_with_tiny_ring(void);

tl_bufpool *make_pool(size_t count, size_t size);

/* Work that stays on its worker until `open` is set. It gives 7. */
typedef struct {
    _Atomic int entered;
    _Atomic bool open;
} gate;

int64_t wait_at_gate(void *arg);

#endif
