/* Writing out the results of a scenario. */
#ifndef BENCH_REPORT_REPORT_H
#define BENCH_REPORT_REPORT_H

#include <stdio.h>

#include "bench/harness/plan.h"

/* To standard output; with CSV, the notes on missing rows go to standard error. */
void print_table(const scenario *of);
void print_csv_header(void);
void print_csv(const scenario *of);

/* Writes NAME.svg into `directory` for each figure, or for the whole of a sweep. */
void draw_charts(const scenario *of, const char *directory);
void draw_sweep(FILE *out, const scenario *of);

/* Opens a chart, with its title and a line that says how to read it. */
void draw_heading(FILE *out, const char *title, const char *key, size_t width, size_t height);

/* Replaces what stands between the scenario's marks in a Markdown file, or appends it. */
void update_page(const scenario *of, const char *path);

/* The same for the table of headline figures, which has those that this run has measured. */
void update_headlines(const char *path);

/* What the forms share. */

/* A marked part of a page, while it is being replaced by what is written to `out`. */
typedef struct {
    FILE *out;
    const char *path;
    char *draft, *text;
    const char *rest; /* of `text`, from the closing mark; NULL if the part is new */
    label closing;
} page_part;

page_part open_part(const char *path, const char *name);
void close_part(page_part *part);

/* Three significant digits, and more only for whole numbers. */
label format_number(double number);

/* The same with its unit; a time or a size takes the unit that suits it. */
label format_amount(double amount, const char *unit);

/* Half the distance between the quartiles, as a share of the median. */
label format_spread(summary of);

/* A ratio, and its confidence interval as "[LOW, HIGH]". */
label format_ratio(double ratio);
label format_interval(estimate ratio);

label format_bound(const row *of, const verdict *v);
label format_result(const row *of, const verdict *v);
label format_result_interval(const row *of, const verdict *v);
const char *format_outcome(const verdict *v);

/* The processor and the kernel. */
label describe_machine(void);

/* One line, starting with `bullet`, for each reason that rows are missing. */
void print_absences(FILE *out, const scenario *of, const char *bullet);

/* A figure's measured rows, as a grid. */
enum {
    MAX_COLUMNS = 12
};

typedef struct {
    const figure *figure;
    const metric *metrics[MAX_COLUMNS];
    const subject *subjects[MAX_SUBJECTS];
    const row *cells[MAX_COLUMNS][MAX_SUBJECTS]; /* NULL where there is none */
    size_t metric_count, subject_count;
} grid;

/* Fills in the scenario's figure number `index`. False past the last. */
bool grid_at(const scenario *of, size_t index, grid *out);

/* fopen(3) and fclose(3), or fail. */
FILE *open_file(const char *path, const char *mode);
void close_file(FILE *file, const char *path);

#endif
