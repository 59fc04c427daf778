/* Generation ids: a slot in the low half, and in the high half the slot's generation. */
#ifndef THINLOOP_CORE_BASE_IDS_H
#define THINLOOP_CORE_BASE_IDS_H

#include <thinloop/base.h>

/* The member of an object by which a table knows it. */
struct name {
    uint64_t id;
};

struct slot {
    struct name *name; /* NULL while free */
    union {
        struct {
            uint32_t older, newer; /* a circular list through slot 0, which is never handed out */
        };
        struct {
            uint32_t generation, next_free;
        };
    };
};

struct ids {
    struct slot *slots;
    uint32_t used; /* slots that have ever been initialised */
    uint32_t capacity;
    uint32_t first_free;
    uint32_t first_generation;
};

static inline uint32_t ids_slot(uint64_t id)
{
    return (uint32_t)id;
}

static inline struct name *ids_find(const struct ids *ids, uint64_t id)
{
    struct name *name = ids_slot(id) < ids->used ? ids->slots[ids_slot(id)].name : NULL;
    return name && name->id == id ? name : NULL;
}

static inline struct name *ids_newest(const struct ids *ids)
{
    return ids->used ? ids->slots[ids->slots[0].older].name : NULL;
}

/* Makes sure that the next tl__ids_add has a slot. */
int tl__ids_reserve(tl_ctx *ctx, struct ids *ids);
void tl__ids_add(struct ids *ids, struct name *name);

/* name->id keeps its value, which from now on finds nothing. */
void tl__ids_remove(struct ids *ids, const struct name *name);

/* The name in the next occupied slot after that of `id`, or NULL. */
struct name *tl__ids_next(const struct ids *ids, uint64_t id);

#endif
