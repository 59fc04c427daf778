/* The load of `files`: random O_DIRECT reads, a fixed number at a time. */
#ifndef BENCH_SCENARIOS_FILES_H
#define BENCH_SCENARIOS_FILES_H

#include <stdalign.h>

#include "bench/harness/round.h"
#include "bench/peers/peer.h"

enum {
    READ_DEPTH = 32,
    READ_SIZE = 4096,
};

/* Each word of the file holds its own offset. */
typedef struct {
    alignas(READ_SIZE) int64_t words[READ_SIZE / sizeof(int64_t)];
} block;

/* A subject keeps a read going for each slot: from offsets[slot] into blocks[slot]. */
struct read_load {
    block blocks[READ_DEPTH];
    int64_t offsets[READ_DEPTH];
    int fd;
    unsigned workers; /* for a pool; 0: its default */

    uint64_t random;
    uint64_t reads;
    pace pace;
};

/* Checks a read, which gave a count or a negative errno, and picks the slot's next offset. */
void read_done(read_load *load, size_t slot, int64_t result);

#endif
