/* What a run leaves behind: its steps, its story and its verdict. */
#ifndef THINLOOP_BACKENDS_SIM_WORLD_RECORD_H
#define THINLOOP_BACKENDS_SIM_WORLD_RECORD_H

#include <stdatomic.h>
#include <sys/uio.h>

#include "backends/sim/world/faults.h"

/* The search keeps this in shared memory, so that it survives the death of the run's process. */
struct run_record {
    tl_sim_verdict verdict;
    uint64_t signature; /* the same for two failures that are the same bug */
    uint64_t digest;
    _Atomic uint64_t alarms_rung; /* which stands still if a callback never returns */
    char why[sizeof((tl_sim_finding *)0)->why];
    char unsupported[128]; /* the latest call that could not be simulated */
    struct fault_list faults;
};

/* What a host's program has done, or has been told. */
enum step_kind {
    STEP_SLEEP,   /* value: the deadline */
    STEP_SEND,    /* the size */
    STEP_WRITE,   /* the offset */
    STEP_RESULT,  /* that of an operation's step */
    STEP_EVENT,   /* the readiness */
    STEP_OPEN,    /* the fd's place in its table */
    STEP_CLOSE,   /* likewise */
    STEP_PATH,    /* the kind of request */
    STEP_LOOK_UP, /* the port */
    STEP_RANDOM,  /* the bound */
    STEP_NOTE,
    STEP_FAULT, /* its kind */
    STEP_END,   /* the verdict */
};

struct step {
    int64_t time, value;
    uint64_t bytes; /* a hash of them, or 0 */
    uint16_t host;  /* its index, plus one; 0 for the scenario */
    uint16_t kind;
};

/* The steps of a first run, for a second to be compared with. */
struct steps {
    struct step *all;
    size_t count, capacity;
    bool is_complete;
};

struct chronicle {
    struct run_record *record;
    bool owns_record;
    struct steps *kept; /* optional */
    size_t step_count;
};

static inline bool has_failed(const struct chronicle *chronicle)
{
    return chronicle->record->verdict != TL_SIM_PASSED;
}

/* The same however the first `size` bytes of the vectors are divided among them. */
uint64_t tl__sim_hash(const struct iovec *vectors, size_t size);

static inline uint64_t hash_of_text(const char *text)
{
    size_t size = strlen(text);
    return tl__sim_hash(&(struct iovec){writable(text), size}, size);
}

/* `host` is NULL for the scenario. */
void tl__sim_step(tl_sim *sim, const tl_sim_host *host, enum step_kind kind, int64_t value,
                  uint64_t bytes);

#define PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* Adds a line to the story, if there is one. Its arguments are evaluated only then. */
#define TELL(sim, ...) ((sim)->opts.story ? tl__sim_tell(sim, __VA_ARGS__) : (void)0)
PRINTF(2) void tl__sim_tell(tl_sim *sim, const char *format, ...);

/* Fails the run, unless it has failed. */
PRINTF(3) void tl__sim_conclude(tl_sim *sim, tl_sim_verdict verdict, const char *format, ...);

/* Says that the host has made a call which cannot be simulated, and returns -EOPNOTSUPP. */
PRINTF(2) int tl__sim_unsupported(tl_sim_host *host, const char *format, ...);

struct span_text {
    char text[32];
};

/* Such as "1.25 s" or "40 us". */
const char *tl__sim_span_name(int64_t span_ns, struct span_text *out);

#endif
