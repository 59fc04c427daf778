/* What every part of the benchmark uses: its settings, names, the clock, and giving up. */
#ifndef BENCH_HARNESS_BASE_H
#define BENCH_HARNESS_BASE_H

#include <sched.h>

#include <thinloop/loop.h>

#include "bench/harness/statistics.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE __attribute__((format(printf, 1, 2)))

#define DEFAULT_PRECISION 0.01

/* Fixed before the first subject starts. */
typedef struct {
    const tl_backend *outside; /* optional */
    const char *directory;     /* for scratch files */
    const char *examples;      /* where the example servers are */
    cpu_set_t cpus;            /* that this process may use */
    double precision;          /* that each ratio's interval should reach, as a share of it */
    unsigned seconds;          /* that an experiment may take to get there; 0: as each says */
    unsigned starts;           /* 0: as many as those two call for */
    bool quick;                /* a check that everything runs, too short to measure */
} bench_settings;

extern bench_settings settings;

/* A short string that is passed by value. */
typedef struct {
    char text[256];
} label;

PRINTF_LIKE label labelled(const char *format, ...);

/* In a subject's process, these end it: with a failure, or leaving its rows out with a note. In
 * the harness's own, `fail` ends the program. */
PRINTF_LIKE _Noreturn void fail(const char *format, ...);
PRINTF_LIKE _Noreturn void leave_out(const char *format, ...);

/* Where the two above leave their word in a subject's process. */
typedef struct {
    label reason;
    bool left_out;
} last_word;

void send_last_word_to(last_word *word);

/* Pass a result through, or fail: on -1 and errno, and on a negative errno. */
#define SYS(call) checked_errno((call), #call)
#define MUST(call) checked_code((call), #call)
int checked_errno(long result, const char *call);
int checked_code(int result, const char *call);

/* Zeroed memory, which lasts as long as the process. */
#define NEW(type, count) ((type *)allocate((count), sizeof(type)))
void *allocate(size_t count, size_t size);

int64_t now_ns(void);

/* `amount`, or a fiftieth of it in a quick run. */
size_t scaled(size_t amount);

/* The CPUs that the work runs on. Every subject starts on the first. */
typedef enum {
    LOOP_CPU,   /* the loop that is measured */
    DRIVER_CPU, /* a client or producer that drives it */
    SPARE_CPU,
} cpu_role;

/* The CPU for a role, or -1 if there are too few. */
int cpu_for(cpu_role role);

/* Pins the calling thread, or leaves the subject out if there are too few CPUs. */
void pin_to(cpu_role role);
void unpin(void);

/* A name in the scratch directory, for mkstemp(3) or mkdtemp(3). */
char *scratch_template(void);

/* An empty file there, which has no name; and appending to it. */
int open_scratch_file(void);
void fill_scratch_file(int file, const void *data, size_t size);

/* Leaves the subject out unless it may open this many more fds. */
void need_fds(size_t count);

/* A number below `limit`, from a sequence that is the same for every subject. */
static inline uint32_t random_below(uint64_t *state, size_t limit)
{
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)(((*state >> 32) * limit) >> 32);
}

/* A list of values that grows, and lasts as long as the process. Zero is an empty one. */
typedef struct {
    double *values;
    size_t count, capacity;
} series;

void append(series *to, double value);

#endif
