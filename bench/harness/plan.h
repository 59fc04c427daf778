/* What can be measured, what was asked for, and what came of it.
 *
 * A scenario is made of experiments. An experiment has subjects, which take turns at the same
 * work, and metrics, which each round gives a value for. Each pair of the two is a row, named
 * SCENARIO/METRIC/SUBJECT. */
#ifndef BENCH_HARNESS_PLAN_H
#define BENCH_HARNESS_PLAN_H

#include "bench/harness/base.h"

enum {
    MAX_METRICS = 4,
    MAX_SUBJECTS = 20,
    MAX_TARGETS = 2, /* of one row */
    MAX_COMPARISONS = MAX_TARGETS + 2,
    MAX_SOURCES = 4,
    MAX_EXPERIMENTS = 128,
};

typedef struct experiment experiment;
typedef struct subject subject;
typedef struct row row;
typedef struct peer peer;

/* Runs in a process of its own: sets up, and then does rounds until the harness ends it. */
typedef void subject_fn(const subject *self);

struct subject {
    label name;
    subject_fn *run;
    const experiment *experiment;
    const tl_backend *backend; /* NULL: the one that a loop chooses */
    const peer *peer;          /* NULL: this is thinloop */
    unsigned variant;          /* the scenario's own */
};

/* A bound on a row's ratio to the subject `versus` or, without one, on its value. */
typedef struct {
    const char *row;
    const char *versus;
    double limit;
} target;

typedef struct {
    const char *name;
    const char *summary;
    void (*plan)(void);    /* adds its experiments */
    const target *targets; /* up to one without a row */
    bool is_sweep;         /* its experiments differ only in their `size`, a rate */
} scenario;

/* Metrics that share a table and a chart. */
typedef struct {
    const char *name; /* of the chart's file; NULL for no chart */
    const char *title;
} figure;

typedef struct {
    label name;
    const char *unit; /* NULL past the last */
    const figure *figure;
} metric;

typedef struct {
    double low, median, high; /* the quartiles */
} summary;

/* A row's ratio to another. */
typedef struct {
    row *versus;
    series by_start; /* the median of the ratios of neighbouring rounds */
    estimate ratio;
} comparison;

typedef struct {
    const target *target;
    const comparison *comparison; /* NULL if the target is a bound on the value */
    estimate result;
    bool known; /* the baseline was measured too */
} verdict;

struct row {
    label name;
    const subject *subject;
    const metric *metric;
    /* The first is with its baseline: the subject that its first target names, or the backend that
     * it wraps, or else the experiment's first subject, which itself has none. One of them is
     * always with that subject.
     */
    comparison comparisons[MAX_COMPARISONS];
    size_t comparison_count;
    verdict verdicts[MAX_TARGETS];
    series by_round, by_start; /* its values, and the median of each start's */
    summary value;             /* over the rounds */
    estimate mean;             /* over the starts */
    label absence;             /* why it is wanted and has no values */
    bool wanted;
};

struct experiment {
    metric metrics[MAX_METRICS];
    /* How long it may go on. All experiments together have about twenty minutes. */
    unsigned seconds;
    unsigned rounds; /* after each start */
    size_t size;     /* the scenario's own, like `variant` */
    unsigned variant;
    /* Optional, and run in the harness's process: before the first subject, and after the last. */
    void (*prepare)(void);
    void (*clean_up)(void);
    /* If set, nothing is run: each row is the subject's greatest ratio in these over its least. */
    experiment *drift_over[MAX_SOURCES];

    const scenario *scenario;
    subject subjects[MAX_SUBJECTS]; /* the first is the baseline where no target names one */
    size_t subject_count;
    row *rows; /* by metric, and then by subject */
    size_t row_count;
};

/* For a scenario's `plan`. */
experiment *add_experiment(const experiment *like);
void add_subject(experiment *to, subject like);

/* The linked backends and then the outside one; NULL past the last. */
const tl_backend *backend_at(size_t index);

/* The backends that users choose between, for the figures that leave the others out. */
extern const char *const main_backends[2];

/* Adds a subject for each backend, named for it and then `suffix`. */
void add_backends(experiment *to, const char *suffix, subject_fn *run, unsigned variant);

/* Adds a scenario's experiments and their rows. */
void plan_scenario(const scenario *from);

/* Wants the rows that `prefix` names, and those that they are compared with. Where it ends at the
 * end of a part of some name, only such names count, so that one-of-10 is not also one-of-100.
 * False if there are none. */
bool want_rows(const char *prefix);

/* NULL past the last. */
experiment *experiment_at(size_t index);

/* Iterates over the wanted rows of a scenario, from NULL and back to NULL. */
const row *next_row(const scenario *of, const row *after);

/* NULL if there is no such subject. */
row *row_of(const experiment *in, const metric *measured, const char *subject_name);

/* NULL if no scenario that has been planned has such a row. */
row *row_named(label name);

/* A row's comparison with a subject, or with its experiment's first; NULL if it has none. */
const comparison *comparison_with(const row *r, const subject *versus);
const comparison *comparison_with_first(const row *r);

static inline bool is_measured(const row *r)
{
    return r && r->by_round.count > 0;
}

/* NULL if it has none. */
static inline const row *baseline_of(const row *r)
{
    return r->comparisons[0].versus;
}

static inline bool has_ratio(const row *r)
{
    return is_measured(r) && is_measured(baseline_of(r));
}

#endif
