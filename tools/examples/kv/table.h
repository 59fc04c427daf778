/* The keys and their values: any bytes, copied in. */
#ifndef KV_TABLE_H
#define KV_TABLE_H

#include "tools/examples/kv/hash.h"

typedef struct entry entry;

/* Zeroed, it is empty. Give it a random seed before the first key. */
typedef struct {
    hash_seed seed;
    entry **buckets;
    size_t bucket_count; /* a power of two */
    size_t count;
} table;

/* Finds a value, which lasts until its key is set or deleted. */
bool table_get(const table *keys, span key, span *value);

void table_set(table *keys, span key, span value);

/* Returns whether the key was there. */
bool table_delete(table *keys, span key);

/* A walk over a table that may change between its steps. It visits once each key that is there from
 * its start to its end, and no key twice. Zeroed, it is at the start. */
typedef struct {
    size_t next, end;
} table_walk;

typedef void table_visit_fn(tl_buffer *out, span key, span value);

/* Visits a few keys. Returns false once the walk is over. */
bool table_step(const table *keys, table_walk *walk, table_visit_fn *visit, tl_buffer *out);

void table_free(table *keys);

#endif
