/* The one table that a user chooses by: for each kind of work, thinloop beside the library that
 * does it best, set up in the same way. */
#include <string.h>

#include "bench/report/report.h"

typedef struct {
    const char *work;
    const char *column; /* as SCENARIO/COLUMN */
    const char *peer;
    const char *suffix; /* of thinloop's subjects */
} headline;

static const headline headlines[] = {
    {"Dispatch one ready fd of 1,000, level-triggered", "dispatch/one-of-1000", "libuv", ""},
    {"Post a task from another thread", "post/throughput", "libuv", ""},
    {"TCP round trip, when both servers sleep", "latency/p50", "libuv", ""},
    {"TCP round trip, when both servers spin", "latency/p50", "libuv-spin", "-spin"},
    {"Server CPU per TCP echo, over 256 connections", "tcp/echo-256", "libuv", ""},
    {"Memory of an idle TCP connection", "tcp/idle-bytes", "libuv", ""},
    {"Server CPU per TLS echo, over 256 connections", "tls/echo-256", "libevent", ""},
    {"CPU per UDP datagram in bursts, when both use GSO", "udp/bulk", "libuv-gso", ""},
    {"Random 4 KiB direct read, with eight workers", "files/randread-qd32", "libuv-8", ""},
    {"Cached 4 KiB read", "files/cached-read", "libuv", ""},
    {"Durable 4 KiB write, in one system call", "files/commit", "libuv-dsync", ""},
};

static const char *const backends[] = {"io_uring", "epoll"};

/* NULL unless it and the first row of its table have been measured. */
static const row *find_row(const char *column, label subject_name)
{
    label name = labelled("%s/%s", column, subject_name.text);
    for (size_t i = 0; experiment_at(i); i++) {
        const experiment *e = experiment_at(i);
        for (const row *r = e->rows; r < e->rows + e->row_count; r++) {
            if (strcmp(r->name.text, name.text) != 0 || !is_measured(r))
                continue;
            const comparison *c = comparison_with_first(r);
            return !c || is_measured(c->versus) ? r : NULL;
        }
    }
    return NULL;
}

/* Every row takes turns with its table's first, so a quotient of these has no drift in it. */
static double ratio_to_first(const row *r)
{
    const comparison *c = comparison_with_first(r);
    return c ? c->ratio.centre : 1;
}

static void write_headline(FILE *out, const headline *h)
{
    const row *theirs = find_row(h->column, labelled("%s", h->peer));
    if (!theirs)
        return;
    (void)fprintf(out, "| %s | %.*s, %s |", h->work, (int)strcspn(h->peer, "-"), h->peer,
                  format_amount(theirs->value.median, theirs->metric->unit).text);
    for (size_t i = 0; i < COUNT(backends); i++) {
        const row *ours = find_row(h->column, labelled("%s%s", backends[i], h->suffix));
        if (ours)
            (void)fprintf(out, " %.2f", ratio_to_first(ours) / ratio_to_first(theirs));
        (void)fputs(" |", out);
    }
    (void)fputc('\n', out);
}

void update_headlines(const char *path)
{
    page_part part = open_part(path, "headlines");
    (void)fputs("\n| Work | Peer | io_uring | epoll |\n|---|---|--:|--:|\n", part.out);
    for (size_t i = 0; i < COUNT(headlines); i++)
        write_headline(part.out, &headlines[i]);
    (void)fputc('\n', part.out);
    close_part(&part);
}
