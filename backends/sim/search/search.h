/* The runner. Every run is in a forked process, which may die or hang, and writes its record to
 * memory that it shares with the caller. */
#ifndef THINLOOP_BACKENDS_SIM_SEARCH_SEARCH_H
#define THINLOOP_BACKENDS_SIM_SEARCH_SEARCH_H

#include <inttypes.h>
#include <sys/mman.h>
#include <sys/types.h>
#include <time.h>

#include "backends/sim/world/world.h"

/* Only the pages that are touched take memory. NULL on failure. */
static inline void *map_shared(size_t size)
{
    void *memory =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

static inline void copy_faults(struct fault_list *to, const struct fault_list *from)
{
    memcpy(to, from, offsetof(struct fault_list, all) + from->count * sizeof *from->all);
}

static inline void copy_record(struct run_record *to, const struct run_record *from)
{
    memcpy(to, from, offsetof(struct run_record, faults));
    copy_faults(&to->faults, &from->faults);
}

/* run.c */

struct run {
    const tl_sim_search_opts *search;
    uint64_t seed;
    const struct fault_list *plan; /* NULL: the seed draws them */
    FILE *story;                   /* optional */
    const char *trace_path;        /* likewise */
};

/* Makes the run in this process, twice if the search says so. */
void tl__sim_run_here(const struct run *run, struct run_record *record);

/* workers.c */

/* A process that makes runs. It is in shared memory. */
struct worker {
    /* Its own. */
    _Atomic uint64_t seed_index;
    atomic_bool is_in_run;
    struct run_record record;

    /* The caller's. */
    pid_t pid; /* 0 once it has ended */
    int lifeline;
    uint64_t last_seen;
    int64_t still_for;
};

typedef void worker_fn(struct worker *worker, void *arg);

/* Its standard output and error go to `output`, or nowhere if that is -1. */
int tl__sim_worker_start(struct worker *worker, int output, worker_fn *work, void *arg);

/* Waits a moment for any to end, and returns whether some are left. It gives the verdict on a run
 * that has died, and ends one that has hung. */
bool tl__sim_workers_watch(struct worker *workers, size_t count, int64_t patience_ns);

void tl__sim_worker_kill(struct worker *worker);

/* Makes one run in a process of its own. Its story, if it is to have one, goes to `output` too. */
int tl__sim_run_apart(const struct run *run, int output, int64_t patience_ns,
                      struct worker *worker);

/* progress.c */

struct progress {
    const tl_sim_search_opts *search;
    bool is_terminal;
    time_t shown_at;
};

struct progress tl__sim_progress_begin(const tl_sim_search_opts *search);
PRINTF(2) void tl__sim_progress_show(struct progress *self, const char *format, ...);
void tl__sim_progress_end(const struct progress *self);

/* sweep.c */

/* Tries the search's seeds. It fills in `out`, as far as `seed`, and for a failure `record`. */
int tl__sim_sweep(const tl_sim_search_opts *search, tl_sim_finding *out, struct run_record *record);

/* shrink.c */

/* Replaces `failure` with one of the same bug that has fewer and shorter faults. */
int tl__sim_shrink(const struct run *run, struct worker *worker, struct run_record *failure);

/* command.c */

/* Prints the command that repeats a run. `faults` may be NULL. */
void tl__sim_print_command(const struct run *run, const struct fault_list *faults);

enum request_kind {
    NO_REQUEST, /* or one for another search */
    ONE_SEED,
    ONE_RUN,
};

/* Reads THINLOOP_SIM. Returns an enum request_kind, or -EINVAL once it has said why. */
int tl__sim_read_request(const tl_sim_search_opts *search, uint64_t *seed, struct fault_list *plan);

/* Reads a whole number that ends at `*text`'s first byte of `ends`, or its end, and moves on. */
bool tl__sim_read_number(const char **text, int base, const char *ends, uint64_t *out);

#endif
