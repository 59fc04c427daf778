/* A sweep as a chart: a panel for each figure and backend, with a line for each subject. */
#include <math.h>
#include <string.h>

#include "bench/report/report.h"

/* In pixels. */
enum {
    WIDTH = 900,
    HEADING = 112,
    LEFT = 72,
    PANEL_WIDTH = 220,
    PANEL_HEIGHT = 190,
    ACROSS = 288, /* from one panel to the next */
    DOWN = 256,
    KEY_WIDTH = 165,
};

/* By what follows the backend in a subject's name. The first is for a peer. */
static const struct line {
    const char *suffix, *meaning, *style;
} lines[] = {
    {NULL, "libuv", "stroke='#8c959f' stroke-dasharray='2 3'"},
    {"", "sleeping", "stroke='#1f2328'"},
    {"-fixed", "fixed spin of 50 us", "stroke='#d9730d' stroke-dasharray='7 3'"},
    {"-spin", "endless spin", "stroke='#1a7f37' stroke-dasharray='7 3 2 3'"},
    {"-adaptive", "adaptive spin", "stroke='#2a78d6'"},
};

typedef struct {
    double low, high;
    bool is_log;
} scale;

static double share_of(scale along, double value)
{
    return along.is_log ? log(value / along.low) / log(along.high / along.low) : value / along.high;
}

/* 1, 2, 5, 10 and so on: the first of them above `value`, which is at least 1. */
static double next_tick(double value)
{
    double power = pow(10, floor(log10(value * 1.001)));
    return power * (value < 1.999 * power ? 2 : value < 4.999 * power ? 5 : 10);
}

static double rate_of(const row *r)
{
    return (double)r->subject->experiment->size;
}

static double value_of(const row *r)
{
    return r->value.median;
}

/* From tick to tick, around all of the figure's rows. */
static scale log_scale(const grid *g, double (*of)(const row *))
{
    double least = INFINITY, most = 1;
    for (size_t m = 0; m < g->metric_count; m++) {
        for (const row *const *r = g->cells[m]; r < g->cells[m] + g->subject_count; r++) {
            least = *r ? fmin(least, of(*r)) : least;
            most = *r ? fmax(most, of(*r)) : most;
        }
    }
    scale found = {.low = 1, .is_log = true};
    while (next_tick(found.low) <= least)
        found.low = next_tick(found.low);
    for (found.high = next_tick(found.low); found.high < most;)
        found.high = next_tick(found.high);
    return found;
}

/* A logarithmic scale is of times, and the other of percentages. */
static label name_of_tick(size_t tick, scale along)
{
    if (!along.is_log)
        return labelled("%zu%%", tick);
    return tick >= 1000000 ? labelled("%zu ms", tick / 1000000)
                           : labelled("%g us", (double)tick / 1000);
}

static void draw_axes(FILE *out, scale x, scale y)
{
    for (size_t tick = (size_t)y.low; (double)tick <= y.high;
         tick = y.is_log ? (size_t)next_tick((double)tick) : tick + 25) {
        double at = PANEL_HEIGHT * (1 - share_of(y, (double)tick));
        (void)fprintf(out,
                      "<path d='M0 %.1fh%d' stroke='#e4e7eb'/>"
                      "<text x='-6' y='%.1f' text-anchor='end'>%s</text>\n",
                      at, PANEL_WIDTH, at + 4, name_of_tick(tick, y).text);
    }
    for (size_t tick = (size_t)x.low; (double)tick <= x.high;
         tick = (size_t)next_tick((double)tick))
        (void)fprintf(out, "<text x='%.1f' y='%d' text-anchor='middle'>%zuk</text>\n",
                      PANEL_WIDTH * share_of(x, (double)tick), PANEL_HEIGHT + 17, tick / 1000);
}

static bool is_on(const struct line *line, const char *backend, const subject *s)
{
    if (!line->suffix)
        return s->peer;
    return strcmp(s->name.text, labelled("%s%s", backend, line->suffix).text) == 0;
}

static void draw_line(FILE *out, const grid *g, size_t index, const char *style, scale x, scale y)
{
    (void)fprintf(out, "<polyline fill='none' stroke-width='2' %s points='", style);
    for (size_t m = 0; m < g->metric_count; m++) {
        const row *r = g->cells[m][index];
        if (r)
            (void)fprintf(out, "%.1f,%.1f ", PANEL_WIDTH * share_of(x, rate_of(r)),
                          PANEL_HEIGHT * (1 - share_of(y, value_of(r))));
    }
    (void)fputs("'/>\n", out);
}

static void draw_panel(FILE *out, const grid *g, const char *backend)
{
    scale x = log_scale(g, rate_of);
    scale y = strcmp(g->metrics[0]->unit, "%") == 0 ? (scale){.high = 100} : log_scale(g, value_of);
    (void)fprintf(out, "<text x='-50' y='-14' font-weight='bold'>%s: %s</text>\n", backend,
                  g->figure->title);
    draw_axes(out, x, y);
    for (const struct line *line = lines; line < lines + COUNT(lines); line++)
        for (size_t s = 0; s < g->subject_count; s++)
            if (is_on(line, backend, g->subjects[s]))
                draw_line(out, g, s, line->style, x, y);
}

void draw_sweep(FILE *out, const scenario *of)
{
    draw_heading(out, "Latency and server CPU against the offered rate",
                 "Lower is better. Across: requests a second. Latency is from when a request was "
                 "due, on a logarithmic scale.",
                 WIDTH, HEADING + COUNT(main_backends) * DOWN - 24);
    for (size_t i = 0; i < COUNT(lines); i++)
        (void)fprintf(out,
                      "<path d='M%zu 68h30' stroke-width='2' %s/><text x='%zu' y='72'>%s</text>\n",
                      16 + i * KEY_WIDTH, lines[i].style, 52 + i * KEY_WIDTH, lines[i].meaning);
    grid g;
    for (size_t across = 0; grid_at(of, across, &g); across++) {
        for (size_t down = 0; down < COUNT(main_backends); down++) {
            (void)fprintf(out, "<g transform='translate(%zu %zu)'>\n", LEFT + across * ACROSS,
                          HEADING + down * DOWN);
            draw_panel(out, &g, main_backends[down]);
            (void)fputs("</g>\n", out);
        }
    }
    (void)fputs("</svg>\n", out);
}
