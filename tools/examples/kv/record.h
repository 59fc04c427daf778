/* The log's format, which docs/kv.md lays out. Logs outlive programs: a change to it takes a
 * new version number, and every older version must still be read. */
#ifndef KV_RECORD_H
#define KV_RECORD_H

#include "tools/examples/kv/table.h"

enum {
    LOG_VERSION = 2
};

/* What every log starts with: the magic and the version. */
span record_file_header(void);

/* Append one record each. A record is replayed whole or not at all. */
void record_set(tl_buffer *records, span key, span value);
void record_delete(tl_buffer *records, const span *keys, size_t count);

/* A record which says that everything before it was durable when it was written. All the marks of
 * one log are the same bytes, and have a random salt, so that no client can forge one in a value.
 */
typedef struct {
    char bytes[26];
} log_mark;

log_mark record_make_mark(uint64_t salt);

static inline span span_of_mark(const log_mark *mark)
{
    return (span){mark->bytes, sizeof mark->bytes};
}

typedef enum {
    REPLAY_OK, /* anything after `intact` is a torn tail */
    REPLAY_DAMAGED,
    REPLAY_UNKNOWN_VERSION,
    REPLAY_NOT_A_LOG,
} replay_status;

typedef struct {
    replay_status status;
    size_t intact;    /* bytes that were replayed; 0 if even the header is missing or torn */
    uint32_t version; /* 0 likewise */
    size_t last_mark; /* its offset, or 0 if there is none */
    log_mark mark;
} replay_result;

/* Applies the contents of a log file to `keys`. */
replay_result record_replay(span file, table *keys);

/* The same a part at a time. `so_far` starts zeroed, and `rest` is what has been read from its
 * `intact` on. The status is as if the file ended there, and any but REPLAY_OK is final. */
void record_replay_more(replay_result *so_far, span rest, table *keys);

#endif
