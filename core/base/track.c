#include "core/base/track.h"

void tl__track_name(struct track *track, const char *name)
{
    struct record record = {.type = RECORD_NAME};
    do {
        size_t size = strnlen(name, sizeof record.text);
        memcpy(record.text, name, size);
        track_put(track, record);
        name += size;
        record = (struct record){.type = RECORD_NAME_GOES_ON};
    } while (*name);
}

/* The slot after the newest record may be half written. */
static uint64_t oldest_whole(const struct track *track, uint64_t written)
{
    return written > track->mask ? written - track->mask : 0;
}

size_t tl__track_copy(const struct track *track, struct record *out)
{
    uint64_t end = atomic_load_explicit(&track->written, memory_order_acquire);
    uint64_t first = oldest_whole(track, end);
    for (uint64_t at = first; at < end; at++) {
        uint64_t words[RECORD_WORDS];
        for (size_t i = 0; i < RECORD_WORDS; i++)
            words[i] =
                atomic_load_explicit(&track->slots[at & track->mask][i], memory_order_acquire);
        memcpy(&out[at - first], words, sizeof words);
    }
    uint64_t kept =
        oldest_whole(track, atomic_load_explicit(&track->written, memory_order_acquire));
    if (kept >= end)
        return 0;
    memmove(out, out + (kept - first), (end - kept) * sizeof *out);
    return end - kept;
}
