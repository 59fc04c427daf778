/* The command line. */
#include "bench/bench.h"

#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bench/harness/run.h"
#include "bench/report/report.h"
#include "bench/scenarios/client.h"
#include "bench/scenarios/scenarios.h"

enum {
    MAX_STARTS = 1000,
    MAX_SECONDS = 3600,
    MAX_HEADLINE_PAGES = 4,
};

static const scenario *const scenarios[] = {
    &dispatch_scenario, &post_scenario,  &timers_scenario, &latency_scenario,
    &load_scenario,     &files_scenario, &echo_scenario,   &tcp_scenario,
    &tls_scenario,      &udp_scenario,   &kv_scenario,     &sim_scenario,
};

static const char USAGE[] =
    "usage: bench [OPTION...] [SCENARIO...]\n"
    "\n"
    "A SCENARIO is one of those below, or the start of a row's name, such as\n"
    "dispatch/all-256. With none, all are run. A missed target is not an error.\n"
    "\n"
    "  --csv            print name,value,unit,baseline,ratio instead of a table\n"
    "  --list           print the names of the rows, and run nothing\n"
    "  --svg DIR        also draw charts into DIR\n"
    "  --markdown FILE  also write tables into FILE, in place of those that it has\n"
    "  --headlines FILE the same for the table of headline figures; may be repeated\n"
    "  --precision P    go on until each ratio's 95% interval is within P percent (1)\n"
    "  --seconds N      but give no experiment more than N seconds (5 to 60, by experiment)\n"
    "  --starts N       instead of those two, start each subject and its baseline N times\n"
    "  --quick          only check that everything runs; the figures mean nothing\n"
    "  --dir DIR        keep scratch files on this disk (/var/tmp)\n"
    "  --examples DIR   where the example servers are (../tools/examples from here)\n"
    "  --serve SUBJECT  only run the echo server of this subject of tcp, for a profiler\n"
    "\n";

typedef struct {
    const char *charts;
    const char *page;
    const char *headline_pages[MAX_HEADLINE_PAGES];
    size_t headline_page_count;
    const char *served;
    bool csv, list;
} outputs;

static _Noreturn void refuse(label why)
{
    (void)fprintf(stderr, "bench: %s (see --help)\n", why.text);
    exit(2);
}

static _Noreturn void help(void)
{
    (void)fputs(USAGE, stdout);
    for (size_t i = 0; i < COUNT(scenarios); i++)
        printf("  %-16s %s\n", scenarios[i]->name, scenarios[i]->summary);
    exit(0);
}

static unsigned parse_count(const char *option, const char *text, int most)
{
    char *end = NULL;
    long count = strtol(text, &end, 10);
    if (*end || count < 1 || count > most)
        refuse(labelled("%s takes a number from 1 to %d, not '%s'", option, most, text));
    return (unsigned)count;
}

static double parse_precision(const char *text)
{
    char *end = NULL;
    double percent = strtod(text, &end);
    if (*end || !(percent > 0 && percent <= 100))
        refuse(labelled("--precision takes a percentage above 0 and up to 100, not '%s'", text));
    return percent / 100;
}

static void add_headline_page(outputs *out, const char *path)
{
    if (out->headline_page_count == MAX_HEADLINE_PAGES)
        refuse(labelled("--headlines may be given %d times at most", MAX_HEADLINE_PAGES));
    out->headline_pages[out->headline_page_count++] = path;
}

static outputs parse_options(int argc, char **argv)
{
    static const struct option options[] = {
        {"csv", no_argument, NULL, 'c'},
        {"list", no_argument, NULL, 'l'},
        {"svg", required_argument, NULL, 's'},
        {"markdown", required_argument, NULL, 'm'},
        {"headlines", required_argument, NULL, 'H'},
        {"starts", required_argument, NULL, 'n'},
        {"quick", no_argument, NULL, 'q'},
        {"dir", required_argument, NULL, 'd'},
        {"examples", required_argument, NULL, 'e'},
        {"seconds", required_argument, NULL, 't'},
        {"precision", required_argument, NULL, 'p'},
        {"serve", required_argument, NULL, 'v'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    static char name[] = "bench";
    argv[0] = name; /* for getopt's messages */
    outputs out = {0};
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        /* clang-format off */
        switch (option) {
        case 'c': out.csv = true; break;
        case 'l': out.list = true; break;
        case 's': out.charts = optarg; break;
        case 'm': out.page = optarg; break;
        case 'H': add_headline_page(&out, optarg); break;
        case 'n': settings.starts = parse_count("--starts", optarg, MAX_STARTS); break;
        case 't': settings.seconds = parse_count("--seconds", optarg, MAX_SECONDS); break;
        case 'p': settings.precision = parse_precision(optarg); break;
        case 'q': settings.quick = true; break;
        case 'd': settings.directory = optarg; break;
        case 'e': settings.examples = optarg; break;
        case 'v': out.served = optarg; break;
        case 'h': help();
        default: exit(2);
        }
        /* clang-format on */
    }
    if (settings.starts && (settings.seconds || settings.precision != DEFAULT_PRECISION))
        refuse(labelled("--starts cannot be given with --seconds or --precision"));
    return out;
}

static void need_directory(const char *option, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || access(path, W_OK) != 0)
        refuse(labelled("%s %s: %s", option, path, strerror(errno)));
    if (!S_ISDIR(status.st_mode))
        refuse(labelled("%s %s: %s", option, path, strerror(ENOTDIR)));
}

static void need_page(const char *option, const char *path)
{
    FILE *page = fopen(path, "ae");
    if (!page)
        refuse(labelled("%s %s: %s", option, path, strerror(errno)));
    close_file(page, path);
}

/* Before the run, so that a slip does not cost minutes. */
static void check_paths(const outputs *out)
{
    if (settings.directory)
        need_directory("--dir", settings.directory);
    if (out->charts && mkdir(out->charts, 0777) != 0 && errno != EEXIST)
        refuse(labelled("--svg %s: %s", out->charts, strerror(errno)));
    if (out->charts)
        need_directory("--svg", out->charts);
    if (out->page)
        need_page("--markdown", out->page);
    for (size_t i = 0; i < out->headline_page_count; i++)
        need_page("--headlines", out->headline_pages[i]);
}

static void choose_rows(char **prefixes)
{
    for (size_t i = 0; i < COUNT(scenarios); i++)
        plan_scenario(scenarios[i]);
    if (!*prefixes)
        want_rows("");
    for (; *prefixes; prefixes++)
        if (!want_rows(*prefixes))
            refuse(labelled("no scenario or row starts with '%s'", *prefixes));
}

static void list_rows(void)
{
    for (size_t i = 0; i < COUNT(scenarios); i++)
        for (const row *r = next_row(scenarios[i], NULL); r; r = next_row(scenarios[i], r))
            puts(r->name.text);
}

/* It prints its address, and runs until it is killed. */
static _Noreturn void serve(const char *name)
{
    plan_scenario(&tcp_scenario);
    const experiment *e = experiment_at(0);
    const row *r = row_of(e, e->metrics, name);
    if (!r)
        refuse(labelled("--serve: tcp has no subject called '%s'", name));
    if (r->subject->peer && r->subject->peer->lacks)
        fail("built without %s", r->subject->peer->lacks);
    serve_echo(r->subject);
    fail("the server's loop ended");
}

static void print_heading(const outputs *out)
{
#ifndef __OPTIMIZE__
    if (!settings.quick)
        (void)fputs("bench: this build is not optimised: give Bazel -c opt\n", stderr);
#endif
    if (out->csv)
        print_csv_header();
    else
        puts(describe_machine().text);
}

static bool run_scenario(const scenario *s, const outputs *out)
{
    bool passed = true;
    SYS(fflush(stdout));
    for (size_t i = 0; experiment_at(i); i++) {
        if (experiment_at(i)->scenario == s) {
            passed &= run_experiment(experiment_at(i));
            summarise(experiment_at(i));
        }
    }
    (out->csv ? print_csv : print_table)(s);
    if (out->charts)
        draw_charts(s, out->charts);
    if (out->page)
        update_page(s, out->page);
    return passed;
}

int bench_main(int argc, char **argv, const tl_backend *outside)
{
    /* So that under `bazel run` a path means what it did where it was typed. */
    const char *typed_in = getenv("BUILD_WORKING_DIRECTORY");
    if (typed_in)
        SYS(chdir(typed_in));
    settings.outside = outside;
    SYS(sched_getaffinity(0, sizeof settings.cpus, &settings.cpus));
    outputs out = parse_options(argc, argv);
    if (out.served)
        serve(out.served);
    choose_rows(argv + optind);
    if (out.list) {
        list_rows();
        return 0;
    }
    check_paths(&out);
    print_heading(&out);
    bool passed = true;
    for (size_t i = 0; i < COUNT(scenarios); i++)
        if (next_row(scenarios[i], NULL))
            passed &= run_scenario(scenarios[i], &out);
    for (size_t i = 0; i < out.headline_page_count; i++)
        update_headlines(out.headline_pages[i]);
    SYS(fflush(stdout));
    return passed ? 0 : 1;
}
