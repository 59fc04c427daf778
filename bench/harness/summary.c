#include <math.h>
#include <stdlib.h>

#include "bench/harness/run.h"

/* Of a row's samples, each divided by that of `versus` in the same round, if there is one. Two
 * samples of one round are milliseconds apart, so that slow changes in the machine cancel. */
static summary quartiles(const row *of, const row *versus)
{
    size_t count = of->sample_count;
    double *values = NEW(double, count);
    for (size_t i = 0; i < count; i++)
        values[i] = versus ? of->samples[i] / versus->samples[i] : of->samples[i];
    summary result = {quantile(values, count, 0.25), quantile(values, count, 0.5),
                      quantile(values, count, 0.75)};
    free(values);
    return result;
}

static void derive_drift(row *r, experiment *const *sources)
{
    double least = INFINITY;
    double greatest = 0;
    for (size_t i = 0; i < MAX_SOURCES && sources[i]; i++) {
        const row *source = row_of(sources[i], sources[i]->metrics, r->subject->name.text);
        if (!has_ratio(source)) {
            r->absence = is_measured(source) ? source->baseline->absence : source->absence;
            return;
        }
        least = fmin(least, source->ratio.median);
        greatest = fmax(greatest, source->ratio.median);
    }
    r->samples = NEW(double, 1);
    r->samples[r->sample_count++] = greatest / least;
}

static void summarise_row(row *r)
{
    r->value = quartiles(r, NULL);
    if (has_ratio(r))
        r->ratio = quartiles(r, r->baseline);
    for (verdict *v = r->verdicts; v < r->verdicts + MAX_TARGETS && v->target; v++) {
        v->known = !v->versus || is_measured(v->versus);
        if (v->known)
            v->result = quartiles(r, v->versus).median;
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
