/* The story of a run, and its verdict. */
#include <inttypes.h>
#include <stdarg.h>

#include "backends/sim/world/world.h"

enum {
    LINE_SIZE = 512
};

const char *tl__sim_span_name(int64_t span_ns, struct span_text *out)
{
    if (span_ns == TL_FOREVER)
        return "ever";
    int64_t unit = span_ns >= TL_SEC ? TL_SEC : span_ns >= TL_MSEC ? TL_MSEC : TL_USEC;
    const char *name = unit == TL_SEC ? "s" : unit == TL_MSEC ? "ms" : "us";
    int tenths = (int)(span_ns % unit / (unit / 10));
    if (tenths && span_ns / unit < 100)
        (void)snprintf(out->text, sizeof out->text, "%" PRId64 ".%d %s", span_ns / unit, tenths,
                       name);
    else
        (void)snprintf(out->text, sizeof out->text, "%" PRId64 " %s", span_ns / unit, name);
    return out->text;
}

/* Notes and files' names are the user's bytes, which must neither break the line nor reach a
 * terminal as commands. */
__attribute__((format(printf, 3, 0))) static void write_line(char *line, size_t size,
                                                             const char *format, va_list arguments)
{
    char raw[LINE_SIZE];
    (void)vsnprintf(raw, sizeof raw, format, arguments);
    size_t length = 0;
    for (const char *at = raw; *at && length + sizeof "\\x00" <= size; at++) {
        unsigned char byte = (unsigned char)*at;
        if (byte < ' ' || byte == 0x7f)
            length += (size_t)snprintf(line + length, size - length, "\\x%02x", byte);
        else
            line[length++] = *at;
    }
    line[length] = '\0';
}

#define FORMAT(line, format)                                                                       \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        write_line(line, sizeof(line), format, arguments);                                         \
        va_end(arguments);                                                                         \
    } while (0)

/* It is flushed, since the run may be about to die. */
void tl__sim_tell(tl_sim *sim, const char *format, ...)
{
    char line[LINE_SIZE];
    FORMAT(line, format);
    int64_t time = tl_sim_elapsed(sim);
    (void)fprintf(sim->opts.story, "%4" PRId64 ".%06" PRId64 " s: %s\n", time / TL_SEC,
                  time % TL_SEC / TL_USEC, line);
    (void)fflush(sim->opts.story);
}

void tl_sim_note(const char *format, ...)
{
    tl_sim *sim = tl_sim_current();
    if (!sim)
        return;
    char line[LINE_SIZE];
    FORMAT(line, format);
    const tl_sim_host *host = running_host(sim);
    tl__sim_step(sim, host, STEP_NOTE, (int64_t)strlen(line), hash_of_text(line));
    TELL(sim, "%s%s%s", host ? host->name : "", host ? ": " : "", line);
}

static void conclude(tl_sim *sim, tl_sim_verdict verdict, const char *format, const char *why)
{
    struct run_record *record = sim->chronicle.record;
    if (has_failed(&sim->chronicle))
        return;
    record->verdict = verdict;
    record->signature = hash_of_text(format);
    (void)snprintf(record->why, sizeof record->why, "%s", why);
    TELL(sim, "FAILED: %s", why);
}

void tl__sim_conclude(tl_sim *sim, tl_sim_verdict verdict, const char *format, ...)
{
    char why[LINE_SIZE];
    FORMAT(why, format);
    conclude(sim, verdict, format, why);
}

void tl_sim_fail(const char *format, ...)
{
    char why[LINE_SIZE];
    FORMAT(why, format);
    tl_sim *sim = tl_sim_current();
    if (!sim) {
        (void)fprintf(stderr, "%s\n", why);
        abort();
    }
    conclude(sim, TL_SIM_BROKEN, format, why);
}

tl_sim_verdict tl_sim_verdict_of(const tl_sim *sim, const char **why)
{
    if (why)
        *why = sim->chronicle.record->why;
    return sim->chronicle.record->verdict;
}

int tl__sim_unsupported(tl_sim_host *host, const char *format, ...)
{
    tl_sim *sim = host->sim;
    struct run_record *record = sim->chronicle.record;
    char call[sizeof record->unsupported];
    FORMAT(call, format);
    bool is_new = strcmp(call, record->unsupported) != 0;
    memcpy(record->unsupported, call, sizeof call);
    if (sim->opts.story)
        tl__sim_tell(sim, "%s gets EOPNOTSUPP, since %s cannot be simulated", host->name, call);
    else if (is_new)
        (void)fprintf(stderr, "thinloop: %s cannot be simulated\n", call);
    return -EOPNOTSUPP;
}
