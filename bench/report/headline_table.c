/* The table of headline figures, in Markdown. */
#include <string.h>

#include "bench/harness/headlines.h"
#include "bench/report/report.h"

/* NULL unless it has been measured. */
static const row *find_row(label name)
{
    for (size_t i = 0; experiment_at(i); i++) {
        const experiment *e = experiment_at(i);
        for (const row *r = e->rows; r < e->rows + e->row_count; r++)
            if (strcmp(r->name.text, name.text) == 0 && is_measured(r))
                return r;
    }
    return NULL;
}

static void write_headline(FILE *out, const headline *h)
{
    const row *theirs = find_row(labelled("%s/%s", h->column, h->peer));
    if (!theirs)
        return;
    (void)fprintf(out, "| %s | %.*s, %s |", h->work, (int)strcspn(h->peer, "-"), h->peer,
                  format_amount(theirs->value.median, theirs->metric->unit).text);
    for (const char *const *backend = headline_backends; *backend; backend++) {
        const row *ours = find_row(headline_row(h, *backend));
        if (ours)
            (void)fprintf(out, " %.2f", comparison_with(ours, theirs->subject)->ratio.centre);
        (void)fputs(" |", out);
    }
    (void)fputc('\n', out);
}

void update_headlines(const char *path)
{
    page_part part = open_part(path, "headlines");
    (void)fputs("\n| Work | Peer |", part.out);
    for (const char *const *backend = headline_backends; *backend; backend++)
        (void)fprintf(part.out, " %s |", *backend);
    (void)fputs("\n|---|---|--:|--:|\n", part.out);
    for (const headline *h = headlines; h->work; h++)
        write_headline(part.out, h);
    (void)fputc('\n', part.out);
    close_part(&part);
}
