/* A loop's part of a trace: a ring that the loop writes, and that any thread may copy meanwhile.
 *
 * The writer never waits. A reader copies the ring, and then asks how far the writer has come, to
 * discard what that may have overwritten. */
#ifndef THINLOOP_CORE_BASE_TRACK_H
#define THINLOOP_CORE_BASE_TRACK_H

#include <stdatomic.h>
#include <string.h>

#include <thinloop/trace.h>

enum record_type {
    RECORD_TURN,      /* value: its callbacks; detail: whether it was slow */
    RECORD_WAIT,      /* value: its events and completions; detail: whether it could sleep */
    RECORD_SPIN,      /* value: its rounds; detail: whether it found work */
    RECORD_CALLBACK,  /* value: the function; detail: a tl_callback_kind */
    RECORD_OPERATION, /* value: its error or its bytes; detail: its first request's kind */
    RECORD_SPAN,
    /* The name of the next span or operation, in as many of these as it needs. */
    RECORD_NAME,
    RECORD_NAME_GOES_ON,
};

/* Three days. What has lasted longer is shown from that long before its end. */
#define LONGEST_RECORD_NS ((UINT64_C(1) << 48) - 1)

struct record {
    uint64_t type : 8, detail : 8;
    uint64_t duration_ns : 48;
    union {
        struct {
            int64_t end;
            int64_t value;
            tl_sub sub;
        };
        char text[24]; /* padded with NULs */
    };
};

enum {
    RECORD_WORDS = sizeof(struct record) / sizeof(uint64_t)
};

struct track {
    struct track *next; /* in its trace */
    char name[TL_TRACE_NAME_LIMIT + 1];
    atomic_bool is_vacant; /* its loop has left, and another of that name may go on with it */
    uint64_t mask;
    _Atomic uint64_t written; /* records, ever */
    _Atomic uint64_t slots[][RECORD_WORDS];
};

/* A reader that sees any of these words then sees a `written` that gives the overwriting away. */
static inline void track_put(struct track *track, struct record record)
{
    uint64_t words[RECORD_WORDS];
    memcpy(words, &record, sizeof record);
    uint64_t written = atomic_load_explicit(&track->written, memory_order_relaxed);
    _Atomic uint64_t *slot = track->slots[written & track->mask];
    for (size_t i = 0; i < RECORD_WORDS; i++)
        atomic_store_explicit(&slot[i], words[i], memory_order_release);
    atomic_store_explicit(&track->written, written + 1, memory_order_release);
}

/* A record that lasted from `start` until `end`. */
static inline struct record record_of(enum record_type type, uint8_t detail, int64_t start,
                                      int64_t end)
{
    uint64_t duration_ns = end < start ? 0 : (uint64_t)(end - start);
    if (duration_ns > LONGEST_RECORD_NS)
        duration_ns = LONGEST_RECORD_NS;
    return (struct record){.type = (uint8_t)type,
                           .detail = detail,
                           .duration_ns = duration_ns & LONGEST_RECORD_NS,
                           .end = end};
}

/* Puts a name ahead of the record that it is for. */
void tl__track_name(struct track *track, const char *name);

/* Copies the records that are whole, oldest first, to room for a full ring. Returns how many. Any
 * thread. */
size_t tl__track_copy(const struct track *track, struct record *out);

#endif
