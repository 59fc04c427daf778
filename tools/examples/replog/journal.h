/* One node's entries, in memory and on its disk. They are numbered from 1.
 *
 * The file has a line for each: "CHECKSUM DURABLE ENTRY". The checksum is the CRC-32C of the rest
 * of the line, and DURABLE is how many entries were durable when this one was added. Both are
 * decimal.
 */
#ifndef REPLOG_JOURNAL_H
#define REPLOG_JOURNAL_H

#include <thinloop/thinloop.h>

#include "tools/examples/replog/lines.h"

#define JOURNAL_NAME "replog.entries"

typedef struct journal journal;
typedef void journal_fn(tl_ctx *ctx, journal *self);

/* Zero it and set `on_durable`. It must outlive the loop. */
struct journal {
    journal_fn *on_durable; /* `durable` has grown */
    int64_t count, durable;
    int error; /* of a write, which has been told on stderr and has made the loop quit */

    tl_buffer lines;
    struct line_end {
        size_t offset;
        int64_t hash; /* of the entries up to here */
    } * ends;
    tl_sub file;
    tl_op write;
    tl_buffer writing;
    int64_t count_written; /* once that write has ended */
};

/* Opens the file in `folder`, or makes it. On failure it says why on stderr. */
bool journal_open(tl_ctx *ctx, journal *self, const char *folder);

/* Call it after tl_loop_free. */
void journal_free(journal *self);

/* Adds an entry, which has no newline, and starts to make it durable. */
void journal_append(tl_ctx *ctx, journal *self, span entry);

/* The same on two nodes whose first `count` entries are. It is not negative. */
int64_t journal_hash(const journal *self, int64_t count);

/* It lasts until the next append. */
span journal_entry(const journal *self, int64_t number);

#endif
