/* A search's command line. */
#include <getopt.h>

#include "backends/sim/search/search.h"

enum exit_status {
    ALL_PASSED,
    ONE_FAILED,
    TROUBLE,
};

/* In the order of their bits. */
static const char *const fault_names[FAULT_KINDS] = {
    "crash", "kill", "partition", "one-way",   "clog",     "reset",       "full-disk",     "split",
    "delay", "loss", "duplicate", "slow-disk", "io-error", "failed-sync", "failed-lookup", "point",
};

static void list_faults(FILE *out)
{
    for (size_t i = 0; i < FAULT_KINDS; i++)
        (void)fprintf(out, "%s%s", !i ? "" : i % 9 ? ", " : ",\n", fault_names[i]);
    (void)fputs(".\n", out);
}

static void print_help(void)
{
    (void)printf("usage: %s [OPTION...]\n\n"
                 "Runs a simulated scenario with one seed after another, until one fails.\n\n"
                 "  --seeds N         how many to try\n"
                 "  --first-seed N    where to begin\n"
                 "  --jobs N          how many processes to use (one for each CPU)\n"
                 "  --twice           run each seed twice, and name the first step that differs\n"
                 "  --without FAULTS  draw none of these kinds, with commas between them\n"
                 "  --trace FILE      write the trace of a failure, for Perfetto\n\n"
                 "The kinds of fault are:\n",
                 program_invocation_short_name);
    list_faults(stdout);
}

static bool read_faults(const char *text, uint64_t *set)
{
    for (size_t length; *(text += strspn(text, ", ")); text += length) {
        size_t kind = 0;
        length = strcspn(text, ", ");
        while (kind < FAULT_KINDS && (strlen(fault_names[kind]) != length ||
                                      memcmp(text, fault_names[kind], length) != 0))
            kind++;
        if (kind == FAULT_KINDS) {
            (void)fprintf(stderr, "%s: \"%.*s\" is no kind of fault. The kinds are:\n",
                          program_invocation_short_name, (int)length, text);
            list_faults(stderr);
            return false;
        }
        *set |= UINT64_C(1) << kind;
    }
    return true;
}

static bool read_count(const char *option, uint64_t least, uint64_t *out)
{
    const char *text = optarg;
    if (tl__sim_read_number(&text, 10, "", out) && *out >= least)
        return true;
    (void)fprintf(stderr,
                  "%s: --%s takes a whole number from %" PRIu64 " to %" PRIu64
                  ", in digits alone, and not \"%s\".\n",
                  program_invocation_short_name, option, least, UINT64_MAX, optarg);
    return false;
}

static bool read_option(int letter, tl_sim_search_opts *search)
{
    switch (letter) {
    case 's':
        return read_count("seeds", 1, &search->seeds);
    case 'f':
        return read_count("first-seed", 0, &search->first_seed);
    case 'j':
        return read_count("jobs", 1, &search->jobs);
    case 'w':
        return read_faults(optarg, &search->without);
    case '2':
        search->flags |= TL_SIM_TWICE;
        return true;
    case 't':
        search->trace_path = optarg;
        return true;
    default:
        (void)fprintf(stderr, "Try %s --help.\n", program_invocation_short_name);
        return false;
    }
}

int tl_sim_main(const tl_sim_search_opts *opts, int argc, char **argv)
{
    static const struct option options[] = {
        {"seeds", required_argument, NULL, 's'},   {"first-seed", required_argument, NULL, 'f'},
        {"jobs", required_argument, NULL, 'j'},    {"twice", no_argument, NULL, '2'},
        {"without", required_argument, NULL, 'w'}, {"trace", required_argument, NULL, 't'},
        {"help", no_argument, NULL, 'h'},          {0},
    };
    tl_sim_search_opts search;
    if (tl_opts_read(&search, sizeof search, opts)) {
        (void)tl_sim_search(opts, NULL); /* which says what is wrong */
        return TROUBLE;
    }
    search.struct_size = sizeof search;
    optind = 0;
    for (int letter; (letter = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (letter == 'h')
            print_help();
        if (letter == 'h' || !read_option(letter, &search))
            return letter == 'h' ? ALL_PASSED : TROUBLE;
    }
    if (optind < argc) {
        (void)fprintf(stderr, "%s: \"%s\" is no option. Try --help.\n",
                      program_invocation_short_name, argv[optind]);
        return TROUBLE;
    }
    int result = tl_sim_search(&search, NULL);
    return result < 0 ? TROUBLE : result ? ONE_FAILED : ALL_PASSED;
}
