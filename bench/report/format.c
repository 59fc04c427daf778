#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/utsname.h>

#include "bench/report/report.h"

label format_number(double number)
{
    double size = fabs(number);
    int decimals = (size < 99.95) + (size < 9.995) + (size < 0.9995);
    return labelled("%.*f", decimals, number);
}

label format_amount(double amount, const char *unit)
{
    bool is_time = strcmp(unit, "ns") == 0;
    if (is_time && fabs(amount) >= 1e6)
        return labelled("%s ms", format_number(amount / 1e6).text);
    if (is_time && fabs(amount) >= 1e3)
        return labelled("%s us", format_number(amount / 1e3).text);
    if (strcmp(unit, "bytes") == 0 && fabs(amount) >= 1e5)
        return labelled("%s MiB", format_number(amount / (1 << 20)).text);
    return labelled("%s %s", format_number(amount).text, unit);
}

label format_spread(summary of)
{
    return labelled("%.1f%%", of.high > of.low ? 50 * (of.high - of.low) / fabs(of.median) : 0);
}

label format_ratio(double ratio)
{
    if (ratio > 0 && ratio < 0.01)
        return labelled("%.*f", 1 - (int)floor(log10(ratio)), ratio);
    return fabs(ratio) < 9.9995 ? labelled("%.3f", ratio) : format_number(ratio);
}

static label bracket(estimate ends, label low, label high)
{
    return isfinite(ends.high) ? labelled("[%s, %s]", low.text, high.text) : labelled("[?, ?]");
}

label format_interval(estimate ratio)
{
    return bracket(ratio, format_ratio(ratio.low), format_ratio(ratio.high));
}

label format_bound(const row *of, const verdict *v)
{
    if (v->comparison)
        return labelled("%.*f of %s", v->target->limit < 0.01 ? 3 : 2, v->target->limit,
                        v->target->versus);
    return format_amount(v->target->limit, of->metric->unit);
}

label format_result(const row *of, const verdict *v)
{
    if (!v->known)
        return labelled("-");
    return v->comparison ? format_ratio(v->result.centre)
                         : format_amount(v->result.centre, of->metric->unit);
}

label format_result_interval(const row *of, const verdict *v)
{
    if (!v->known)
        return labelled("-");
    if (v->comparison)
        return format_interval(v->result);
    const char *unit = of->metric->unit;
    return bracket(v->result, format_amount(v->result.low, unit),
                   format_amount(v->result.high, unit));
}

const char *format_outcome(const verdict *v)
{
    static const char *const names[] = {
        [UNDECIDED] = "undecided", [MET] = "met", [MISSED] = "MISSED"};
    if (!v->known || settings.quick)
        return "not judged";
    return names[judge_at_most(v->result, v->target->limit)];
}

label describe_machine(void)
{
    struct utsname system;
    SYS(uname(&system));
    label processor = labelled("%s", system.machine);
    FILE *cpuinfo = open_file("/proc/cpuinfo", "re");
    for (label line; fgets(line.text, sizeof line.text, cpuinfo);)
        if (sscanf(line.text, "model name : %255[^\n]", processor.text) == 1)
            break;
    close_file(cpuinfo, "/proc/cpuinfo");
    return labelled("%s, %d CPUs, Linux %s", processor.text, CPU_COUNT(&settings.cpus),
                    system.release);
}

static bool same_absence(const row *a, const row *b)
{
    return strcmp(a->absence.text, b->absence.text) == 0;
}

typedef const char *name_part_fn(const row *of);

static const char *metric_name(const row *of)
{
    return of->metric->name.text;
}

static const char *subject_name(const row *of)
{
    return of->subject->name.text;
}

/* One part of the names of the rows that share `first`'s absence: a, {a,b}, or * for many. */
static label name_absent(const scenario *of, const row *first, name_part_fn *part)
{
    label list = {","};
    size_t count = 0;
    for (const row *r = first; r; r = next_row(of, r)) {
        if (!same_absence(r, first) || strstr(list.text, labelled(",%s,", part(r)).text))
            continue;
        if (++count > 5)
            return labelled("*");
        list = labelled("%s%s,", list.text, part(r));
    }
    return labelled(count > 1 ? "{%.*s}" : "%.*s", (int)strlen(list.text) - 2, list.text + 1);
}

void print_absences(FILE *out, const scenario *of, const char *bullet)
{
    for (const row *r = next_row(of, NULL); r; r = next_row(of, r)) {
        const row *first = next_row(of, NULL);
        while (!same_absence(first, r))
            first = next_row(of, first);
        if (!is_measured(r) && first == r)
            (void)fprintf(out, "%sLeft out `%s/%s/%s`: %s\n", bullet, of->name,
                          name_absent(of, r, metric_name).text,
                          name_absent(of, r, subject_name).text, r->absence.text);
    }
}

FILE *open_file(const char *path, const char *mode)
{
    FILE *file = fopen(path, mode);
    if (!file)
        fail("%s: %s", path, strerror(errno));
    return file;
}

void close_file(FILE *file, const char *path)
{
    bool failed = ferror(file);
    if (fclose(file) != 0 || failed)
        fail("%s: %s", path, strerror(errno));
}
