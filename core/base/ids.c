#include "core/base/ids.h"

#include "core/base/ctx.h"

int tl__ids_reserve(tl_ctx *ctx, struct ids *ids)
{
    if (ids->first_free || ids->used < ids->capacity)
        return 0;
    struct slot *slots = tl__grow(ctx, ids->slots, &ids->capacity, ids->used, sizeof *slots);
    if (!slots)
        return -ENOMEM;
    ids->slots = slots;
    if (ids->used == 0)
        ids->used = 1;
    return 0;
}

void tl__ids_add(struct ids *ids, struct name *name)
{
    struct slot *slots = ids->slots;
    uint32_t index = ids->first_free;
    uint32_t generation = ids->first_generation;
    if (index) {
        generation = slots[index].generation;
        ids->first_free = slots[index].next_free;
    } else {
        assert(ids->used < ids->capacity);
        index = ids->used++;
    }
    name->id = (uint64_t)generation << 32 | index;
    slots[index] = (struct slot){.name = name, .older = slots[0].older, .newer = 0};
    slots[slots[0].older].newer = index;
    slots[0].older = index;
}

void tl__ids_remove(struct ids *ids, const struct name *name)
{
    struct slot *slot = &ids->slots[ids_slot(name->id)];
    assert(slot->name == name);
    ids->slots[slot->older].newer = slot->newer;
    ids->slots[slot->newer].older = slot->older;
    slot->name = NULL;
    slot->generation = (uint32_t)(name->id >> 32) + 1;
    if (slot->generation == ids->first_generation)
        return; /* retired: its next id would be one that it has had */
    slot->next_free = ids->first_free;
    ids->first_free = ids_slot(name->id);
}

struct name *tl__ids_next(const struct ids *ids, uint64_t id)
{
    for (size_t index = (size_t)ids_slot(id) + 1; index < ids->used; index++)
        if (ids->slots[index].name)
            return ids->slots[index].name;
    return NULL;
}
