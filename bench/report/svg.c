/* A figure as a chart: a panel of bars for each metric, each on its own scale from zero. */
#include <math.h>
#include <stdlib.h>

#include "bench/report/report.h"

/* In pixels. */
enum {
    MARGIN = 16,
    HEADING = 60,
    NAMES = 116,  /* to the left of each line of panels */
    PANELS = 750, /* the width that a line of them shares */
    NUMBER = 84,  /* after the longest bar */
    LINE = 19,
    PANEL_HEADING = 34,
};

/* The longest bar is cut short if it is this many times the next, so that the rest can be read. */
static const double OUTLIER = 3;

typedef struct {
    double greatest; /* the value that fills it */
    double pixels;
} axis;

static axis axis_of(const grid *g, size_t column, size_t width)
{
    double longest = 1e-9;
    double next = 0;
    for (size_t s = 0; s < g->subject_count; s++) {
        double value = g->cells[column][s] ? g->cells[column][s]->value.median : 0;
        next = fmax(next, fmin(value, longest));
        longest = fmax(longest, value);
    }
    bool cut = g->subject_count > 2 && longest > OUTLIER * next;
    return (axis){cut ? 1.3 * next : 1.04 * longest, (double)(width - NUMBER)};
}

static double length_of(double value, axis along)
{
    return along.pixels * fmin(fmax(value / along.greatest, 0), 1);
}

static void draw_bar(FILE *out, const row *r, axis along, size_t y)
{
    double high = length_of(r->value.high, along);
    (void)fprintf(out, "<rect y='%zu' width='%.1f' height='13' fill='%s'/>", y,
                  length_of(r->value.median, along), r->subject->peer ? "#aab2bd" : "#2a78d6");
    if (r->value.median > along.greatest)
        (void)fprintf(out, "<path d='M%.0f %zum0-1l-5 15' stroke='#fff' stroke-width='4'/>",
                      along.pixels - 12, y);
    else
        (void)fprintf(out, "<path d='M%.1f %zu.5H%.1f' stroke='#1f2328'/>",
                      length_of(r->value.low, along), y + 6, high);
    (void)fprintf(out, "<text x='%.1f' y='%zu'>%s</text>\n", high + 5, y + 11,
                  format_amount(r->value.median, r->metric->unit).text);
}

static void draw_panel(FILE *out, const grid *g, size_t column, size_t across)
{
    (void)fprintf(out, "<text y='-8' font-weight='bold'>%s</text>\n",
                  g->metrics[column]->name.text);
    axis along = axis_of(g, column, PANELS / across);
    for (size_t s = 0; s < g->subject_count; s++) {
        if (column % across == 0)
            (void)fprintf(out, "<text x='-8' y='%zu' text-anchor='end'>%s</text>", s * LINE + 11,
                          g->subjects[s]->name.text);
        if (g->cells[column][s])
            draw_bar(out, g->cells[column][s], along, s * LINE);
    }
    (void)fprintf(out, "<path d='M0 -3v%zu' stroke='#59636e'/>\n", g->subject_count * LINE);
}

void draw_heading(FILE *out, const char *title, const char *key, size_t width, size_t height)
{
    (void)fprintf(out,
                  "<svg xmlns='http://www.w3.org/2000/svg' width='%zu' height='%zu' "
                  "viewBox='0 0 %zu %zu' font-family='sans-serif' font-size='12' fill='#1f2328'>\n"
                  "<title>%s</title><rect width='100%%' height='100%%' fill='#fff'/>\n"
                  "<text x='%d' y='28' font-size='15' font-weight='bold'>%s</text>\n"
                  "<text x='%d' y='48' fill='#59636e'>%s</text>\n",
                  width, height, width, height, title, MARGIN, title, MARGIN, key);
}

static void draw_chart(FILE *out, const grid *g)
{
    size_t across = g->metric_count == 1 ? 1 : 3;
    if (g->metric_count == 2 || g->metric_count == 4)
        across = 2;
    size_t down = (g->metric_count + across - 1) / across;
    size_t panel_height = PANEL_HEADING + g->subject_count * LINE;
    draw_heading(out, g->figure->title,
                 "Shorter is better; thinloop is blue. Medians, with a line between the quartiles. "
                 "Each panel has its own scale.",
                 MARGIN + NAMES + PANELS, HEADING + down * panel_height + MARGIN);
    for (size_t m = 0; m < g->metric_count; m++) {
        (void)fprintf(out, "<g transform='translate(%zu %zu)'>\n",
                      MARGIN + NAMES + m % across * (PANELS / across),
                      HEADING + PANEL_HEADING + m / across * panel_height);
        draw_panel(out, g, m, across);
        (void)fputs("</g>\n", out);
    }
    (void)fputs("</svg>\n", out);
}

void draw_charts(const scenario *of, const char *directory)
{
    grid g;
    for (size_t i = 0; grid_at(of, i, &g); i++) {
        const char *name = of->is_sweep && i == 0 ? of->name : g.figure->name;
        if (!name)
            continue;
        char *path = NULL;
        SYS(asprintf(&path, "%s/%s.svg", directory, name));
        FILE *out = open_file(path, "we");
        if (of->is_sweep)
            draw_sweep(out, of);
        else
            draw_chart(out, &g);
        close_file(out, path);
        free(path);
    }
}
