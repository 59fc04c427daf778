/* A small filter, which does all that a filter may.
 *
 * Its handshake is FRAMING_HELLO, from both sides at once. Frames follow, each a letter and a
 * length in two bytes, the high one first:
 *
 *     D  so many bytes of data follow, each with its top bit turned over
 *     R  the data is so many times 'r', so input can grow
 *     P  a ping, which is answered with a Q
 *     H  nothing may be written until a G has come
 *     E  the farewell */
#ifndef TESTS_SUPPORT_FRAMING_H
#define TESTS_SUPPORT_FRAMING_H

#include <stdatomic.h>

#include <thinloop/filter.h>

#define FRAMING_HELLO "HELLO"
#define FRAMING_WRONG_HELLO "That is no hello."
#define FRAMING_WRONG_FRAME "That is no frame."

typedef struct {
    bool holds; /* each batch that it writes goes between an H and a G */
    int open_error;
    /* What it has seen. */
    char name[64];
    atomic_int states; /* that have been opened and not closed */
    atomic_int drops;
} framing;

tl_filter_opts framing_opts(framing *self);

/* For tl_conn_filter_state, whose result starts with a pointer to the `framing`. */
tl_filter_read_fn framing_read;

#endif
