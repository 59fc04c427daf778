#include "tools/examples/kv/table.h"

#include <string.h>

struct entry {
    entry *next;
    uint64_t hash;
    size_t key_size;
    size_t value_size;
    char data[]; /* the key, then the value */
};

static entry **bucket_of(const table *keys, uint64_t hash)
{
    return &keys->buckets[hash & (keys->bucket_count - 1)];
}

/* The link that points to the key's entry, or the NULL that ends its chain. */
static entry **find(const table *keys, span key, uint64_t hash)
{
    entry **link = bucket_of(keys, hash);
    while (*link &&
           !((*link)->hash == hash && span_equals((span){(*link)->data, (*link)->key_size}, key)))
        link = &(*link)->next;
    return link;
}

static void grow(table *keys)
{
    table old = *keys;
    keys->bucket_count = old.bucket_count ? 2 * old.bucket_count : 16;
    size_t size = keys->bucket_count * sizeof(entry *);
    keys->buckets = memset(must_realloc(NULL, size), 0, size);

    for (size_t i = 0; i < old.bucket_count; i++) {
        while (old.buckets[i]) {
            entry *moved = old.buckets[i];
            entry **bucket = bucket_of(keys, moved->hash);
            old.buckets[i] = moved->next;
            moved->next = *bucket;
            *bucket = moved;
        }
    }
    tl_free(old.buckets);
}

bool table_get(const table *keys, span key, span *value)
{
    const entry *found = keys->count ? *find(keys, key, siphash(keys->seed, key)) : NULL;
    if (found)
        *value = (span){found->data + found->key_size, found->value_size};
    return found != NULL;
}

void table_set(table *keys, span key, span value)
{
    if (keys->count == keys->bucket_count)
        grow(keys);
    uint64_t hash = siphash(keys->seed, key);
    entry **link = find(keys, key, hash);
    bool is_new = *link == NULL;

    entry *item = *link = must_realloc(*link, sizeof *item + key.size + value.size);
    if (is_new) {
        *item = (entry){.hash = hash, .key_size = key.size};
        memcpy(item->data, key.data, key.size);
        keys->count++;
    }
    item->value_size = value.size;
    memcpy(item->data + key.size, value.data, value.size);
}

static void unlink_entry(entry **link)
{
    entry *item = *link;
    *link = item->next;
    tl_free(item);
}

bool table_delete(table *keys, span key)
{
    if (keys->count == 0)
        return false;
    entry **link = find(keys, key, siphash(keys->seed, key));
    if (!*link)
        return false;
    unlink_entry(link);
    keys->count--;
    return true;
}

/* The table only ever doubles, so the keys of a bucket end up a multiple of its old size apart. */
bool table_step(const table *keys, table_walk *walk, table_visit_fn *visit, tl_buffer *out)
{
    if (walk->end == 0)
        walk->end = keys->bucket_count;
    if (walk->next == walk->end)
        return false;
    for (size_t i = walk->next++; i < keys->bucket_count; i += walk->end) {
        for (const entry *item = keys->buckets[i]; item; item = item->next)
            visit(out, (span){item->data, item->key_size},
                  (span){item->data + item->key_size, item->value_size});
    }
    return true;
}

void table_free(table *keys)
{
    for (size_t i = 0; i < keys->bucket_count; i++) {
        while (keys->buckets[i])
            unlink_entry(&keys->buckets[i]);
    }
    tl_free(keys->buckets);
    *keys = (table){.seed = keys->seed};
}
