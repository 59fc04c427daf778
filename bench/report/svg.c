/* A figure as a chart: a panel of bars for each metric, each on its own scale from zero. */
#include <math.h>
#include <stdlib.h>

#include "bench/report/report.h"

/* In pixels. */
enum {
    MARGIN = 16,
    HEADING = 60,
    NAMES = 116, /* to the left of each line of panels */
    PANEL = 250,
    BAR = 170, /* at its longest; the rest of the panel is for its number */
    LINE = 19,
    PANEL_HEADING = 34,
};

/* A bar more than this many times the panel's median is cut short, so that the rest can be read. */
static const double OUTLIER = 5;

static double scale_of(const grid *g, size_t column)
{
    double values[MAX_SUBJECTS];
    size_t count = 0;
    for (size_t s = 0; s < g->subject_count; s++)
        if (g->cells[column][s])
            values[count++] = g->cells[column][s]->value.median;
    double ceiling = OUTLIER * quantile(values, count, 0.5);
    size_t kept = count;
    while (kept > 1 && values[kept - 1] > ceiling)
        kept--;
    return fmax(values[kept - 1] * (kept < count ? 1.3 : 1.04), 1e-9);
}

static double length_of(double value, double scale)
{
    return BAR * fmin(fmax(value / scale, 0), 1);
}

static void draw_bar(FILE *out, const row *r, double scale, size_t y)
{
    double length = length_of(r->value.median, scale);
    double high = length_of(r->value.high, scale);
    (void)fprintf(out, "<rect y='%zu' width='%.1f' height='13' fill='%s'/>", y, length,
                  r->subject->peer ? "#aab2bd" : "#2a78d6");
    if (r->value.median > scale)
        (void)fprintf(out, "<path d='M%d %zul-5 15' stroke='#fff' stroke-width='4'/>", BAR - 12,
                      y - 1);
    else
        (void)fprintf(out, "<path d='M%.1f %zu.5H%.1f' stroke='#1f2328'/>",
                      length_of(r->value.low, scale), y + 6, high);
    (void)fprintf(out, "<text x='%.1f' y='%zu'>%s</text>\n", high + 5, y + 11,
                  format_amount(r->value.median, r->metric->unit).text);
}

static void draw_panel(FILE *out, const grid *g, size_t column, bool with_names)
{
    (void)fprintf(out, "<text y='-8' font-weight='bold'>%s</text>\n",
                  g->metrics[column]->name.text);
    double scale = scale_of(g, column);
    for (size_t s = 0; s < g->subject_count; s++) {
        if (with_names)
            (void)fprintf(out, "<text x='-8' y='%zu' text-anchor='end'>%s</text>", s * LINE + 11,
                          g->subjects[s]->name.text);
        if (g->cells[column][s])
            draw_bar(out, g->cells[column][s], scale, s * LINE);
    }
    (void)fprintf(out, "<path d='M0 -3v%zu' stroke='#59636e'/>\n", g->subject_count * LINE);
}

static void draw_heading(FILE *out, const figure *of, size_t width, size_t height)
{
    (void)fprintf(
        out,
        "<svg xmlns='http://www.w3.org/2000/svg' width='%zu' height='%zu' "
        "viewBox='0 0 %zu %zu' font-family='sans-serif' font-size='12' fill='#1f2328'>\n"
        "<title>%s</title><rect width='100%%' height='100%%' fill='#fff'/>\n"
        "<text x='%d' y='28' font-size='15' font-weight='bold'>%s</text>\n"
        "<text x='%d' y='48' fill='#59636e'>Shorter is better; thinloop is blue. Medians, "
        "with a line between the quartiles. Each panel has its own scale.</text>\n",
        width, height, width, height, of->title, MARGIN, of->title, MARGIN);
}

static void draw_chart(FILE *out, const grid *g)
{
    size_t across = g->metric_count == 4 ? 2 : 3;
    size_t down = (g->metric_count + across - 1) / across;
    size_t panel_height = PANEL_HEADING + g->subject_count * LINE;
    draw_heading(out, g->figure, MARGIN + NAMES + 3 * PANEL,
                 HEADING + down * panel_height + MARGIN);
    for (size_t m = 0; m < g->metric_count; m++) {
        (void)fprintf(out, "<g transform='translate(%zu %zu)'>\n",
                      MARGIN + NAMES + m % across * (3 * (size_t)PANEL / across),
                      HEADING + PANEL_HEADING + m / across * panel_height);
        draw_panel(out, g, m, m % across == 0);
        (void)fputs("</g>\n", out);
    }
    (void)fputs("</svg>\n", out);
}

void draw_charts(const scenario *of, const char *directory)
{
    grid g;
    for (size_t i = 0; grid_at(of, i, &g); i++) {
        if (!g.figure->name)
            continue;
        char *path = NULL;
        SYS(asprintf(&path, "%s/%s.svg", directory, g.figure->name));
        FILE *out = open_file(path, "we");
        draw_chart(out, &g);
        close_file(out, path);
        free(path);
    }
}
