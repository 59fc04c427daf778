#include "backends/sim/world/world.h"

struct block {
    void *start; /* NULL in a vacant slot */
    tl_crash_fn *release;
};

static size_t home_of(const struct host_memory *memory, uintptr_t start)
{
    return (size_t)(start * UINT64_C(0x9e3779b97f4a7c15) >> 32) & (memory->capacity - 1);
}

/* The slot that has it, or else the one that would. */
static struct block *probe(const struct host_memory *memory, uintptr_t start)
{
    size_t at = home_of(memory, start);
    while (memory->slots[at].start && (uintptr_t)memory->slots[at].start != start)
        at = (at + 1) & (memory->capacity - 1);
    return &memory->slots[at];
}

static struct block *find(const struct host_memory *memory, uintptr_t start)
{
    struct block *slot = memory->count ? probe(memory, start) : NULL;
    return slot && slot->start ? slot : NULL;
}

static void insert(struct host_memory *memory, struct block block)
{
    if (2 * memory->count >= memory->capacity) {
        struct host_memory old = *memory;
        memory->capacity = MAX(2 * old.capacity, 64);
        memory->slots = must_have(calloc(memory->capacity, sizeof *memory->slots));
        for (size_t i = 0; i < old.capacity; i++)
            if (old.slots[i].start)
                *probe(memory, (uintptr_t)old.slots[i].start) = old.slots[i];
        free(old.slots);
    }
    *probe(memory, (uintptr_t)block.start) = block;
    memory->count++;
}

/* Those after it move back, unless that would put them ahead of their homes. */
static void vacate(struct host_memory *memory, struct block *slot)
{
    size_t mask = memory->capacity - 1, hole = (size_t)(slot - memory->slots);
    for (size_t at = (hole + 1) & mask; memory->slots[at].start; at = (at + 1) & mask) {
        size_t home = home_of(memory, (uintptr_t)memory->slots[at].start);
        if (((at - home) & mask) >= ((at - hole) & mask)) {
            memory->slots[hole] = memory->slots[at];
            hole = at;
        }
    }
    memory->slots[hole] = (struct block){0};
    memory->count--;
}

static struct block *find_anywhere(const tl_sim *sim, uintptr_t start, tl_sim_host **owner)
{
    *owner = running_host(sim);
    struct block *slot = *owner ? find(&(*owner)->memory, start) : NULL;
    for (size_t i = 0; !slot && i < sim->host_count; i++)
        slot = find(&(*owner = sim->hosts[i])->memory, start);
    return slot;
}

void tl__sim_memory_track(tl_sim *sim, uintptr_t before, void *now)
{
    tl_sim_host *owner = running_host(sim);
    struct block block = {.start = now};
    if (before) {
        struct block *slot = find_anywhere(sim, before, &owner);
        if (!slot)
            return;
        block.release = slot->release;
        vacate(&owner->memory, slot);
    }
    if (owner && now)
        insert(&owner->memory, block);
}

void tl__sim_memory_at_crash(tl_sim *sim, void *memory, tl_crash_fn *release)
{
    tl_sim_host *owner = NULL;
    struct block *slot = find_anywhere(sim, (uintptr_t)memory, &owner);
    if (slot)
        slot->release = release;
}

/* A release may free other blocks, which moves the slots, so it goes by a copy. */
static void release_all(struct host_memory *memory)
{
    size_t count = 0, capacity = 0;
    struct block *copies = NULL;
    for (size_t i = 0; i < memory->capacity; i++) {
        if (memory->slots[i].release) {
            RESERVE(copies, capacity, count + 1);
            copies[count++] = memory->slots[i];
        }
    }
    for (size_t i = 0; i < count; i++) {
        const struct block *slot = find(memory, (uintptr_t)copies[i].start);
        if (slot && slot->release)
            slot->release(slot->start);
    }
    free(copies);
}

void tl__sim_memory_free(struct host_memory *memory)
{
    release_all(memory);
    for (size_t i = 0; i < memory->capacity; i++)
        free(memory->slots[i].start);
    free(memory->slots);
    *memory = (struct host_memory){0};
}
