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

void table_free(table *keys);

#endif
