#include "core/net/udp/outbox.h"

#include <assert.h>
#include <errno.h>
#include <stdalign.h>

#include <thinloop/udp.h>

#include "core/net/udp/kernel.h"

/* The last has room for two of the largest runs, so that few are cut short by a block's end. */
static const struct {
    size_t size;
    tl__spare_kind kind;
} blocks[] = {
    {2048, TL__SPARE_SMALL_DATAGRAM_BLOCK},
    {16384, TL__SPARE_MEDIUM_DATAGRAM_BLOCK},
    {2 * (sizeof(tl__run) + 65536), TL__SPARE_LARGE_DATAGRAM_BLOCK},
};

/* A run cannot cross blocks, so a burst is expected to be as large as the last one was. */
static unsigned next_block_class(const tl__outbox *outbox)
{
    size_t expected = outbox->peak > outbox->last_peak ? outbox->peak : outbox->last_peak;
    return (unsigned)(expected > blocks[0].size) + (expected > blocks[1].size);
}

static size_t room_behind(const tl__run *run)
{
    return (size_t)(run->block + blocks[run->block_class].size - (run->data + run->size));
}

static bool can_extend(const tl__run *run, const tl__route *route, size_t size)
{
    return size && size <= run->segment && run->size == (uint32_t)run->segment * run->count &&
           run->count < MOST_SEGMENTS && run->size + size <= TL_UDP_IPV4_LIMIT &&
           size <= room_behind(run) && is_same_ip(&run->route.to, &route->to) &&
           is_same_ip(&run->route.from, &route->from);
}

static tl__run *start_run(tl__spares *spares, const tl__outbox *outbox, const tl__route *route,
                          size_t size)
{
    const tl__run *last = outbox->last;
    unsigned block_class = next_block_class(outbox);
    char *block, *start;
    if (last && alignof(tl__run) + sizeof *last + size <= room_behind(last)) {
        char *end = last->data + last->size;
        block = last->block;
        block_class = last->block_class;
        start = end + -(uintptr_t)end % alignof(tl__run);
    } else if (!(start = block =
                     tl__spares_take(spares, blocks[block_class].kind, blocks[block_class].size))) {
        return NULL;
    }
    tl__run *run = (void *)start;
    *run = (tl__run){.block = block,
                     .data = (char *)(run + 1),
                     .route = *route,
                     .segment = (uint16_t)size,
                     .block_class = block_class & 3};
    return run;
}

int tl__outbox_push(tl__spares *spares, tl__outbox *outbox, const tl__route *route,
                    const char *data, size_t size)
{
    assert(size <= TL_UDP_IPV6_LIMIT);
    size_t cost = outbox_cost(outbox->count + 1, outbox->bytes + size);
    if (cost > outbox->peak)
        outbox->peak = cost;
    tl__run *run = outbox->last;
    if (!run || !can_extend(run, route, size)) {
        if (!(run = start_run(spares, outbox, route, size)))
            return -ENOMEM;
        *(outbox->last ? &outbox->last->next : &outbox->first) = run;
        outbox->last = run;
    }
    if (size)
        memmove(run->data + run->size, data, size);
    run->size += (uint32_t)size;
    run->count++;
    outbox->count++;
    outbox->bytes += size;
    return 0;
}

void tl__outbox_pop(tl__spares *spares, tl__outbox *outbox, size_t count)
{
    tl__run *run = outbox->first;
    assert(count > 0 && count <= run->count);
    uint32_t size = count == run->count ? run->size : (uint32_t)count * run->segment;
    outbox->count -= count;
    outbox->bytes -= size;
    run->data += size;
    run->size -= size;
    run->count -= (uint8_t)count;
    if (run->count)
        return;
    outbox->first = run->next;
    if (!run->next)
        *outbox = (tl__outbox){.last_peak = outbox->peak};
    if (!run->next || run->next->block != run->block)
        spares_give(spares, blocks[run->block_class].kind, run->block);
}
