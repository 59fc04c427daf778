/* A scenario's part of a Markdown page: its targets, and a table for each figure. */
#include "bench/report/report.h"

static void write_targets(FILE *out, const scenario *of)
{
    const char *heading =
        "\n| Target | At most | Result | 95% interval | |\n|---|---|--:|---|---|\n";
    for (const row *r = next_row(of, NULL); r; r = next_row(of, r)) {
        for (const verdict *v = r->verdicts; v < r->verdicts + MAX_TARGETS && v->target; v++) {
            (void)fprintf(out, "%s| `%s` | %s | %s | %s | %s |\n", heading, r->name.text,
                          format_bound(r, v).text, format_result(r, v).text,
                          format_result_interval(r, v).text, format_outcome(v));
            heading = "";
        }
    }
}

static void write_cell(FILE *out, const row *r)
{
    if (r)
        (void)fprintf(out, " %s", format_amount(r->value.median, r->metric->unit).text);
    if (r && r->value.high > r->value.low)
        (void)fprintf(out, " ±%s", format_spread(r->value).text);
    const comparison *c = is_measured(r) ? comparison_with_first(r) : NULL;
    if (c && is_measured(c->versus))
        (void)fprintf(out, " (%s %s)", format_ratio(c->ratio.centre).text,
                      format_interval(c->ratio).text);
    (void)fputs(" |", out);
}

static void write_grid(FILE *out, const grid *g)
{
    (void)fprintf(out, "\n%s:\n\n| |", g->figure->title);
    for (size_t m = 0; m < g->metric_count; m++)
        (void)fprintf(out, " `%s` |", g->metrics[m]->name.text);
    (void)fputs("\n|---|", out);
    for (size_t m = 0; m < g->metric_count; m++)
        (void)fputs("--:|", out);
    for (size_t s = 0; s < g->subject_count; s++) {
        (void)fprintf(out, "\n| `%s` |", g->subjects[s]->name.text);
        for (size_t m = 0; m < g->metric_count; m++)
            write_cell(out, g->cells[m][s]);
    }
    (void)fputc('\n', out);
}

/* Those that affect the figures, each with a space after it. */
static label options_given(void)
{
    label given = labelled("%s", settings.quick ? "--quick " : "");
    if (settings.starts)
        given = labelled("%s--starts %u ", given.text, settings.starts);
    if (settings.seconds)
        given = labelled("%s--seconds %u ", given.text, settings.seconds);
    if (settings.precision != DEFAULT_PRECISION)
        given = labelled("%s--precision %g ", given.text, 100 * settings.precision);
    return given;
}

static void write_results(FILE *out, const scenario *of)
{
    (void)fprintf(out, "\nFrom `bazel run -c opt //bench -- %s%s` on %s.\n", options_given().text,
                  of->name, describe_machine().text);
    write_targets(out, of);
    grid g;
    for (size_t i = 0; grid_at(of, i, &g); i++)
        write_grid(out, &g);
    (void)fputc('\n', out);
    print_absences(out, of, "- ");
}

void update_page(const scenario *of, const char *path)
{
    page_part part = open_part(path, of->name);
    write_results(part.out, of);
    close_part(&part);
}
