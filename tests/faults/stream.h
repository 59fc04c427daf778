/* A connection that sends a known message, piece by piece, to a socket that the test reads.
 *
 * Whatever fails, the test must get the start of that message and nothing else. If the connection
 * closes in order, it must get exactly the pieces whose sends succeeded. */
#ifndef TESTS_FAULTS_STREAM_H
#define TESTS_FAULTS_STREAM_H

#include "tests/faults/sweep.h"

enum {
    MESSAGE_SIZE = 64 * 1024
};

typedef struct {
    tl_conn conn;
    int far;
    bool is_open; /* it is owed its final callback */
    int reason;   /* of its close */
    size_t accepted, received;
    char message[MESSAGE_SIZE];
} test_stream;

extern test_stream stream;

/* Options with the on_close that the rest of this needs. */
tl_conn_opts stream_opts(void);

/* Adopts a socket that takes only a few KiB at a time. */
bool open_stream(tl_conn_opts opts);

/* Gives the other end to the caller, in place of the reading below. */
int take_far_end(void);

/* The part of the message that is to be sent next. */
const char *unsent(void);

/* Takes note of a send of the next `size` bytes, and returns whether it succeeded. */
bool sent(int result, size_t size);

/* A loan that has to be released exactly once in this run. */
tl_loan *new_loan(void);

/* `sent`, for a send that was given a new loan. It gives up the test's own reference, which must be
 * the last if the send has failed. */
bool sent_on_loan(int result, size_t size, tl_loan *loan);

/* A file, for this run. */
int file_of_the_message(void);

/* Send the next bytes as a copy, on a loan, and as the end of a file. */
bool send_copied(size_t size);
bool send_lent(size_t size);
bool send_from_a_file(size_t size);

/* Reads until the connection has closed, and returns whether it did so in order. The second closes
 * it first. */
bool read_to_the_end(void);
bool close_stream(void);

#endif
