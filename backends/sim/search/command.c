/* The command that repeats a run. It sets THINLOOP_SIM to NAME:SEED, or to NAME:SEED:FAULTS, where
 * FAULTS is "none" or has commas between faults, and a fault is its members in hex between dots. */
#include <ctype.h>
#include <limits.h>
#include <unistd.h>

#include "backends/sim/search/search.h"

enum {
    MOST_FAULTS_LISTED = 64 /* with more, the seed is shrunk again */
};

static void print_faults(FILE *out, const struct fault_list *faults)
{
    (void)fputs(faults->count ? "" : ":none", out);
    for (const struct fault *at = faults->all; at < faults->all + faults->count; at++)
        (void)fprintf(out, "%c%x.%x.%x.%x.%" PRIx64 ".%x.%" PRIx64 ".%x",
                      at == faults->all ? ':' : ',', at->kind, at->trigger, at->host, at->peer,
                      (uint64_t)at->time, at->ordinal, (uint64_t)at->span, at->dice);
}

static void print_for_shell(FILE *out, const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+,-./:=@_";
    bool needs_quotes = !*word || word[strspn(word, plain)];
    (void)fputs(needs_quotes ? " '" : " ", out);
    for (; *word; word++)
        (void)(*word == '\'' ? fputs("'\\''", out) : fputc(*word, out));
    (void)fputs(needs_quotes ? "'" : "", out);
}

/* The program is named by its whole path, since Bazel and others run it in a folder of their own.
 */
void tl__sim_print_command(const struct run *run, const struct fault_list *faults)
{
    FILE *out = run->search->out, *arguments = fopen("/proc/self/cmdline", "re");
    (void)fprintf(out, "THINLOOP_SIM=%s:%" PRIu64, run->search->name, run->seed);
    if (faults && faults->count <= MOST_FAULTS_LISTED)
        print_faults(out, faults);
    char path[PATH_MAX], *word = NULL;
    print_for_shell(out, realpath("/proc/self/exe", path) ? path : program_invocation_name);
    for (size_t size = 0, i = 0; arguments && getdelim(&word, &size, '\0', arguments) > 0; i++)
        if (i)
            print_for_shell(out, word);
    (void)fputc('\n', out);
    free(word);
    if (arguments)
        (void)fclose(arguments);
}

bool tl__sim_read_number(const char **text, int base, const char *ends, uint64_t *out)
{
    char *end = NULL;
    errno = 0;
    *out = strtoull(*text, &end, base);
    if (!isxdigit((unsigned char)**text) || end == *text || errno || !strchr(ends, *end))
        return false;
    *text = end;
    return true;
}

static bool is_possible(const struct fault *fault, int64_t earliest)
{
    uint32_t kind = fault->kind;
    uint32_t suitable = fault->trigger == AT_ITS_TIME   ? TIMED_FAULTS
                        : fault->trigger == AT_ITS_STEP ? ~(uint32_t)TIMED_FAULTS
                                                        : TL_SIM_HOST_FAULTS;
    return kind & suitable && !(kind & (kind - 1)) && fault->time >= earliest &&
           !(kind & LINK_FAULTS && fault->peer == fault->host);
}

static bool read_fault(const char **text, struct fault *out)
{
    static const uint64_t limits[] = {UINT16_MAX,    TRIGGERS - 1, UINT16_MAX,    UINT16_MAX,
                                      INT64_MAX / 4, UINT32_MAX,   INT64_MAX / 4, UINT32_MAX};
    uint64_t n[sizeof limits / sizeof *limits];
    for (size_t i = 0; i < sizeof n / sizeof *n; i++)
        if ((i && *(*text)++ != '.') || !tl__sim_read_number(text, 16, ".,", &n[i]) ||
            n[i] > limits[i])
            return false;
    *out = (struct fault){.kind = (uint16_t)n[0],
                          .trigger = (uint16_t)n[1],
                          .host = (uint16_t)n[2],
                          .peer = (uint16_t)n[3],
                          .time = (int64_t)n[4],
                          .ordinal = (uint32_t)n[5],
                          .span = (int64_t)n[6],
                          .dice = (uint32_t)n[7]};
    return true;
}

static bool read_faults(const char *text, struct fault_list *out)
{
    out->count = 0;
    if (strcmp(text, "none") == 0)
        return true;
    do {
        struct fault *fault = &out->all[out->count];
        if (out->count == MOST_FAULTS_LISTED || !read_fault(&text, fault) ||
            !is_possible(fault, out->count++ ? fault[-1].time : 0))
            return false;
    } while (*text++ == ',');
    return !text[-1];
}

int tl__sim_read_request(const tl_sim_search_opts *search, uint64_t *seed, struct fault_list *plan)
{
    const char *text = secure_getenv("THINLOOP_SIM");
    if (!text || !*text)
        return NO_REQUEST;
    size_t length = strcspn(text, ":");
    const char *rest = text + length;
    if (!length || *rest++ != ':' || !tl__sim_read_number(&rest, 10, ":", seed) ||
        (*rest && !read_faults(rest + 1, plan))) {
        (void)fprintf(search->out,
                      "%s: THINLOOP_SIM must be NAME:SEED, as in %s:7, or the whole of what a "
                      "search has printed.\n",
                      search->name, search->name);
        return -EINVAL;
    }
    if (length == strlen(search->name) && memcmp(text, search->name, length) == 0)
        return *rest ? ONE_RUN : ONE_SEED;
    (void)fprintf(search->out,
                  "%s: THINLOOP_SIM names another search, so this one runs as usual.\n",
                  search->name);
    return NO_REQUEST;
}
