/* The table's hash and the log's checksum. */
#ifndef KV_HASH_H
#define KV_HASH_H

#include "tools/examples/kv/bytes.h"

typedef struct {
    uint64_t words[2];
} hash_seed;

/* SipHash-1-3: without the seed, a client cannot choose keys that collide. */
uint64_t siphash(hash_seed seed, span input);

/* CRC-32C (Castagnoli). The first call builds a table, and must not race with another. */
uint32_t crc32c(span input);

#endif
