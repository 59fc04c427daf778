/* The table of headline figures, in Markdown. */
#include <string.h>

#include "bench/harness/headlines.h"
#include "bench/report/report.h"

static void write_headline(FILE *out, const headline *h)
{
    const row *theirs = row_named(labelled("%s/%s", h->column, h->peer));
    if (!is_measured(theirs))
        return;
    (void)fprintf(out, "| %s | %.*s, %s |", h->work, (int)strcspn(h->peer, "-"), h->peer,
                  format_amount(theirs->value.median, theirs->metric->unit).text);
    for (size_t i = 0; i < COUNT(main_backends); i++) {
        const row *ours = row_named(headline_row(h, main_backends[i]));
        if (is_measured(ours))
            (void)fprintf(out, " %.2f", comparison_with(ours, theirs->subject)->ratio.centre);
        (void)fputs(" |", out);
    }
    (void)fputc('\n', out);
}

void update_headlines(const char *path)
{
    page_part part = open_part(path, "headlines");
    (void)fputs("\n| Work | Peer |", part.out);
    for (size_t i = 0; i < COUNT(main_backends); i++)
        (void)fprintf(part.out, " %s |", main_backends[i]);
    (void)fputs("\n|---|---|--:|--:|\n", part.out);
    for (const headline *h = headlines; h->work; h++)
        write_headline(part.out, h);
    (void)fputc('\n', part.out);
    close_part(&part);
}
