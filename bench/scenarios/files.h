/* The loads of `files`. */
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

/* A subject keeps a read going for each of `depth` slots: from offsets[slot] into blocks[slot]. */
struct read_load {
    block blocks[READ_DEPTH];
    int64_t offsets[READ_DEPTH];
    size_t depth;
    int fd;
    unsigned workers; /* for a pool; 0: its default */

    size_t file_blocks;
    uint64_t random;
    uint64_t reads;
    pace pace;
};

/* Checks a read, which gave a count or a negative errno, and picks the slot's next offset. */
void read_done(read_load *load, size_t slot, int64_t result);

/* A subject writes `data` durably at `offset` of a file with O_DIRECT, again and again. */
struct commit_load {
    block data;
    int64_t offset;
    int fd;
    const char *path; /* for opening it with other flags */
    pace pace;
};

/* Checks a write, which gave a count or a negative errno, and makes the next one. */
void commit_done(commit_load *load, int64_t result);

/* A subject opens `path` for reading and closes it, again and again. */
struct open_load {
    const char *path;
    uint64_t closes;
    pace pace;
};

/* Checks the result of a close. */
void close_done(open_load *load, int64_t result);

/* The experiment's unnamed file, in which each word holds its offset. It is made synced and cached.
 */
extern int numbered_file;
void make_numbered_file(size_t blocks);
void close_numbered_file(void);

/* Gives it O_DIRECT, or leaves the subject out. */
void make_direct(void);

/* Adds a paused subscriber with no payload. */
tl_sub hold(tl_loop *loop, int fd, uint64_t flags);

/* The experiments that have files of their own. */
void plan_commits(void);
void plan_opens(void);
void plan_stalls(void);

#endif
