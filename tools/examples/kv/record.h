/* The log's format, which docs/kv.md lays out. Logs outlive programs: a change to it takes a
 * new version number, and every older version must still be read. */
#ifndef KV_RECORD_H
#define KV_RECORD_H

#include "tools/examples/kv/table.h"

/* What every log starts with: the magic and the version. */
span record_file_header(void);

/* Append one record each. A record is replayed whole or not at all. */
void record_set(tl_buffer *records, span key, span value);
void record_delete(tl_buffer *records, const span *keys, size_t count);

typedef enum {
    REPLAY_OK, /* anything after `intact` is a torn tail */
    REPLAY_DAMAGED,
    REPLAY_UNKNOWN_VERSION,
    REPLAY_NOT_A_LOG,
} replay_status;

typedef struct {
    replay_status status;
    size_t intact;    /* bytes that were replayed; 0 if even the header is missing or torn */
    uint32_t version; /* for REPLAY_UNKNOWN_VERSION */
} replay_result;

/* Applies the contents of a log file to `keys`. */
replay_result record_replay(span file, table *keys);

#endif
