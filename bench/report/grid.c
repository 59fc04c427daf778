#include <string.h>

#include "bench/report/report.h"

static const row *first_in_figure(const scenario *of, const figure *in)
{
    const row *r = next_row(of, NULL);
    while (r && !(is_measured(r) && r->metric->figure == in))
        r = next_row(of, r);
    return r;
}

static void place(grid *in, const row *r)
{
    if (in->metric_count == 0 || in->metrics[in->metric_count - 1] != r->metric) {
        if (in->metric_count == MAX_COLUMNS)
            fail("too many metrics in %s", in->figure->name);
        in->metrics[in->metric_count++] = r->metric;
    }
    size_t line = 0;
    while (line < in->subject_count &&
           strcmp(in->subjects[line]->name.text, r->subject->name.text) != 0)
        line++;
    if (line == MAX_SUBJECTS)
        fail("too many subjects in %s", in->figure->name);
    if (line == in->subject_count)
        in->subjects[in->subject_count++] = r->subject;
    in->cells[in->metric_count - 1][line] = r;
}

bool grid_at(const scenario *of, size_t index, grid *out)
{
    const row *first = next_row(of, NULL);
    while (first && (first != first_in_figure(of, first->metric->figure) || index-- > 0))
        first = next_row(of, first);
    if (!first)
        return false;
    *out = (grid){.figure = first->metric->figure};
    for (const row *r = first; r; r = next_row(of, r))
        if (is_measured(r) && r->metric->figure == out->figure)
            place(out, r);
    return true;
}
