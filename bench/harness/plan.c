#include "bench/harness/plan.h"

#include <string.h>

#include <thinloop/wrapper.h>

#include "bench/harness/headlines.h"

const char *const main_backends[2] = {"io_uring", "epoll"};

static experiment *experiments[MAX_EXPERIMENTS];
static size_t experiment_count;

experiment *add_experiment(const experiment *like)
{
    if (experiment_count == MAX_EXPERIMENTS)
        fail("too many experiments");
    experiment *added = NEW(experiment, 1);
    *added = *like;
    experiments[experiment_count++] = added;
    return added;
}

experiment *experiment_at(size_t index)
{
    return index < experiment_count ? experiments[index] : NULL;
}

void add_subject(experiment *to, subject like)
{
    if (to->subject_count == MAX_SUBJECTS)
        fail("too many subjects");
    like.experiment = to;
    to->subjects[to->subject_count++] = like;
}

const tl_backend *backend_at(size_t index)
{
    if (tl_backend_at(index))
        return tl_backend_at(index);
    return tl_backend_at(index - 1) ? settings.outside : NULL;
}

void add_backends(experiment *to, const char *suffix, subject_fn *run, unsigned variant)
{
    for (size_t i = 0; backend_at(i); i++) {
        label name = labelled("%s%s", tl_backend_name(backend_at(i)), suffix);
        add_subject(to, (subject){name, run, .backend = backend_at(i), .variant = variant});
    }
}

row *row_of(const experiment *in, const metric *measured, const char *subject_name)
{
    for (row *r = in->rows; r < in->rows + in->row_count; r++)
        if (r->metric == measured && strcmp(r->subject->name.text, subject_name) == 0)
            return r;
    return NULL;
}

row *row_named(label name)
{
    for (size_t i = 0; i < experiment_count; i++)
        for (row *r = experiments[i]->rows; r < experiments[i]->rows + experiments[i]->row_count;
             r++)
            if (strcmp(r->name.text, name.text) == 0)
                return r;
    return NULL;
}

static void add_rows(experiment *to)
{
    to->rows = NEW(row, MAX_METRICS * to->subject_count);
    for (const metric *m = to->metrics; m < to->metrics + MAX_METRICS && m->unit; m++) {
        for (const subject *s = to->subjects; s < to->subjects + to->subject_count; s++)
            to->rows[to->row_count++] = (row){
                .name = labelled("%s/%s/%s", to->scenario->name, m->name.text, s->name.text),
                .subject = s,
                .metric = m,
            };
    }
}

static const comparison *compare_with(row *r, row *versus)
{
    r->comparisons[r->comparison_count].versus = versus;
    return &r->comparisons[r->comparison_count++];
}

const comparison *comparison_with(const row *r, const subject *versus)
{
    for (const comparison *c = r->comparisons; c < r->comparisons + r->comparison_count; c++)
        if (c->versus->subject == versus)
            return c;
    return NULL;
}

const comparison *comparison_with_first(const row *r)
{
    return comparison_with(r, r->subject->experiment->subjects);
}

/* The same row for the backend inside a wrapped one, or NULL. */
static row *unwrapped_row(const experiment *in, const row *of)
{
    const tl_backend *backend = of->subject->backend;
    if (tl_unwrap(backend) == backend)
        return NULL;
    const char *suffix = of->subject->name.text + strlen(tl_backend_name(backend));
    return row_of(in, of->metric,
                  labelled("%s%s", tl_backend_name(tl_unwrap(backend)), suffix).text);
}

static void add_targets(const experiment *in, row *to)
{
    size_t count = 0;
    for (const target *t = in->scenario->targets; t && t->row && count < MAX_TARGETS; t++) {
        if (strcmp(t->row, to->name.text) != 0)
            continue;
        row *versus = t->versus ? row_of(in, to->metric, t->versus) : NULL;
        if (t->versus && !versus)
            fail("%s has no baseline called %s", t->row, t->versus);
        to->verdicts[count++] =
            (verdict){.target = t, .comparison = versus ? compare_with(to, versus) : NULL};
    }
    row *unwrapped = unwrapped_row(in, to);
    if (unwrapped)
        compare_with(to, unwrapped);
    if (!comparison_with_first(to) && to->subject != in->subjects && !in->drift_over[0])
        compare_with(to, row_of(in, to->metric, in->subjects[0].name.text));
}

/* They must take turns with each other: a quotient of their ratios to a third subject can be far
 * from the truth. */
static void pair_with_peer(const headline *h)
{
    for (size_t i = 0; i < COUNT(main_backends); i++) {
        row *ours = row_named(headline_row(h, main_backends[i]));
        if (!ours)
            continue;
        row *theirs = row_of(ours->subject->experiment, ours->metric, h->peer);
        if (!theirs)
            fail("%s has no peer called %s", ours->name.text, h->peer);
        if (!comparison_with(ours, theirs->subject))
            compare_with(ours, theirs);
    }
}

void plan_scenario(const scenario *from)
{
    size_t first = experiment_count;
    from->plan();
    for (size_t i = first; i < experiment_count; i++) {
        experiment *e = experiments[i];
        e->scenario = from;
        add_rows(e);
        for (size_t r = 0; r < e->row_count; r++)
            add_targets(e, &e->rows[r]);
    }
    for (const headline *h = headlines; h->work; h++)
        pair_with_peer(h);
}

static void want_with_baselines(row *r)
{
    r->wanted = true;
    for (const comparison *c = r->comparisons; c < r->comparisons + r->comparison_count; c++)
        for (row *chain = c->versus; chain; chain = chain->comparisons[0].versus)
            chain->wanted = true;
}

static void want(row *r)
{
    want_with_baselines(r);
    experiment *const *sources = r->subject->experiment->drift_over;
    for (size_t i = 0; i < MAX_SOURCES && sources[i]; i++)
        want_with_baselines(row_of(sources[i], sources[i]->metrics, r->subject->name.text));
}

static bool want_matches(const char *prefix, bool whole_parts)
{
    size_t length = strlen(prefix);
    bool any = false;
    for (size_t i = 0; i < experiment_count; i++) {
        const experiment *e = experiments[i];
        for (row *r = e->rows; r < e->rows + e->row_count; r++) {
            if (strncmp(r->name.text, prefix, length) != 0)
                continue;
            if (whole_parts && r->name.text[length] != '/' && r->name.text[length] != '\0')
                continue;
            want(r);
            any = true;
        }
    }
    return any;
}

bool want_rows(const char *prefix)
{
    return want_matches(prefix, true) || want_matches(prefix, false);
}

const row *next_row(const scenario *of, const row *after)
{
    for (size_t i = 0; i < experiment_count; i++) {
        const experiment *e = experiments[i];
        if (e->scenario != of || (after && after->subject->experiment != e))
            continue;
        for (const row *r = after ? after + 1 : e->rows; r < e->rows + e->row_count; r++)
            if (r->wanted)
                return r;
        after = NULL;
    }
    return NULL;
}
