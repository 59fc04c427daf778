/* An example server's command line. */
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "tools/examples/common/activation.h"
#include "tools/examples/common/example.h"

enum {
    SHARED_OPTIONS = 5,
    OPTION_LIMIT = SHARED_OPTIONS + EXAMPLE_OPTION_LIMIT,
    HELP = 256,
    FIRST_OPTION, /* getopt_long's value for options[0]: past every character */
};

typedef struct {
    char text[32];
} option_text;

/* "--name VALUE", or "--name" for a flag. */
static const char *spell(const example_option *option, option_text *out)
{
    (void)snprintf(out->text, sizeof out->text, "--%s%s%s", option->name, option->flag ? "" : " ",
                   option->flag ? "" : option->value);
    return out->text;
}

static _Noreturn void help(const example *server, const example_option *options, size_t port)
{
    option_text text;
    printf("usage: %s", program_invocation_short_name);
    for (const example_option *option = options; option->name; option++)
        printf(option->required ? " %s" : " [%s]", spell(option, &text));
    printf("\n\n%s\n\n", server->summary);
    for (const example_option *option = options; option->name; option++)
        printf("  %-19s %s\n", spell(option, &text), option->help);
    printf("  %-19s print this\n\nThe default port is %zu. SIGINT or SIGTERM stops the server.\n",
           "--help", port);
    puts("A socket that is passed with LISTEN_FDS and LISTEN_PID replaces --bind and --port.");
    exit(EXIT_SUCCESS);
}

/* A name may really have spaces around it. A file called " " or "--port=80" came of a mistake. */
static bool names_a_file(const char *value)
{
    return value[strspn(value, " \t\r\n")] && strncmp(value, "--", 2) != 0 &&
           access(value, F_OK) == 0;
}

static void set_option(const example_option *option, char *value)
{
    char what[32];
    (void)snprintf(what, sizeof what, "--%s", option->name);
    if (option->flag)
        *option->flag = true;
    else if (option->number)
        *option->number = example_number(what, value, option->least, option->limit);
    else if (option->is_path && names_a_file(value))
        *option->text = value;
    else
        *option->text = example_text(what, value);
}

static _Noreturn void refuse(int complaint, const char *argument)
{
    if (complaint == ':')
        errx(EXAMPLE_USAGE, "%s needs a value", argument);
    if (optopt >= HELP)
        errx(EXAMPLE_USAGE, "%.*s takes no value", (int)strcspn(argument, "="), argument);
    if (optopt > 0)
        errx(EXAMPLE_USAGE, "unknown option '-%c'; try --help", optopt);
    errx(EXAMPLE_USAGE, "unknown option '%s'; try --help", argument);
}

/* `options` ends with one that has no name. */
static void read_options(const example *server, const example_option *options, int argc,
                         char **argv)
{
    const size_t default_port = server->port;
    bool given[OPTION_LIMIT] = {false};
    struct option known[OPTION_LIMIT + 2] = {{"help", no_argument, NULL, HELP}};
    for (int i = 0; options[i].name; i++)
        known[i + 1] =
            (struct option){options[i].name, options[i].flag ? no_argument : required_argument,
                            NULL, FIRST_OPTION + i};

    for (int found; (found = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        if (found == HELP || found == 'h')
            help(server, options, default_port);
        if (found < FIRST_OPTION)
            refuse(found, argv[optind - 1]);
        set_option(&options[found - FIRST_OPTION], optarg);
        given[found - FIRST_OPTION] = true;
    }
    if (optind < argc)
        errx(EXAMPLE_USAGE, "unexpected argument '%s'; try --help", argv[optind]);
    for (int i = 0; options[i].name; i++)
        if (options[i].required && !given[i])
            errx(EXAMPLE_USAGE, "--%s %s is required", options[i].name, options[i].value);
}

static void set_backend(example *server, const char *name)
{
    const char *spelled = strcasecmp(name, "io-uring") == 0 ? "io_uring" : name;
    for (size_t i = 0; (server->backend = tl_backend_at(i)); i++)
        if (strcasecmp(spelled, tl_backend_name(server->backend)) == 0)
            return;
    errx(EXAMPLE_USAGE, "--backend: '%s' is not io_uring, epoll or poll", name);
}

static void set_address(example *server, const char *host)
{
    char text[2 * TL_ADDRESS_LIMIT];
    if (strcasecmp(host, "localhost") == 0)
        host = "127.0.0.1";
    bool bare_ipv6 = strchr(host, ':') && !strchr(host, '[');
    (void)snprintf(text, sizeof text, bare_ipv6 ? "[%s]:%zu" : "%s:%zu", host, server->port);
    if (tl_address_parse(text, &server->address, NULL) < 0 ||
        server->address.as.any.sa_family == AF_UNIX)
        errx(EXAMPLE_USAGE, "--bind: '%s' is not an IP address, such as 127.0.0.1 or ::1", host);
}

void example_parse(example *server, int argc, char **argv)
{
    const char *backend = NULL;
    const char *address = "127.0.0.1";
    example_option options[OPTION_LIMIT + 1] = {
        {"backend", "NAME", "io_uring, epoll or poll (the best that works)", .text = &backend},
        {"bind", "ADDRESS", "the IP address to listen on (127.0.0.1)", .text = &address},
        {"port", "N", "the port to listen on; 0 picks a free one", .number = &server->port,
         .limit = UINT16_MAX},
        {"trace", "FILE", "write a trace for Perfetto there, at SIGUSR1 and at the end",
         .text = &server->tracing.path, .is_path = true},
        {"trace-slow", "US", "keep the slowest turn above this there, and not the end",
         .number = &server->tracing.slow_us, .least = 1, .limit = INT32_MAX},
    };
    memcpy(options + SHARED_OPTIONS, server->options, sizeof server->options);
    read_options(server, options, argc, argv);
    if (backend)
        set_backend(server, backend);
    set_address(server, address);
    server->given_fd = activation_take(server->udp, &server->address);
    tracing_start(&server->tracing);
}
