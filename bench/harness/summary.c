#include "bench/harness/run.h"

static summary quartiles(const series *of)
{
    return (summary){quantile(of->values, of->count, 0.25), quantile(of->values, of->count, 0.5),
                     quantile(of->values, of->count, 0.75)};
}

static void derive_drift(row *r, experiment *const *sources)
{
    estimate ratios[MAX_SOURCES];
    size_t count = 0;
    for (; count < MAX_SOURCES && sources[count]; count++) {
        const row *source = row_of(sources[count], sources[count]->metrics, r->subject->name.text);
        const comparison *c = comparison_with_first(source);
        if (!is_measured(source) || !is_measured(c->versus)) {
            r->absence = is_measured(source) ? c->versus->absence : source->absence;
            return;
        }
        ratios[count] = c->ratio;
    }
    r->mean = estimate_range(ratios, count);
    append(&r->by_round, r->mean.centre);
}

static void summarise_row(row *r)
{
    r->value = quartiles(&r->by_round);
    if (r->by_start.count > 0)
        r->mean = estimate_mean(r->by_start.values, r->by_start.count);
    for (comparison *c = r->comparisons; c < r->comparisons + r->comparison_count; c++)
        if (is_measured(c->versus))
            c->ratio = estimate_mean(c->by_start.values, c->by_start.count);
    for (verdict *v = r->verdicts; v < r->verdicts + MAX_TARGETS && v->target; v++) {
        v->known = !v->comparison || is_measured(v->comparison->versus);
        v->result = v->comparison ? v->comparison->ratio : r->mean;
    }
}

void summarise(experiment *e)
{
    for (row *r = e->rows; r < e->rows + e->row_count; r++) {
        if (r->wanted && e->drift_over[0])
            derive_drift(r, e->drift_over);
        if (is_measured(r))
            summarise_row(r);
    }
}
