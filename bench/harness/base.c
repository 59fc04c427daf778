#include "bench/harness/base.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

bench_settings settings = {.precision = DEFAULT_PRECISION};

static last_word *word_for_harness;

#define FORMAT_INTO(out, format)                                                                   \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        (void)vsnprintf((out).text, sizeof(out).text, format, arguments);                          \
        va_end(arguments);                                                                         \
    } while (0)

label labelled(const char *format, ...)
{
    label out;
    FORMAT_INTO(out, format);
    return out;
}

void send_last_word_to(last_word *word)
{
    word_for_harness = word;
}

static _Noreturn void give_up(const last_word *word)
{
    if (word_for_harness) {
        if (!word_for_harness->reason.text[0]) /* or a server has given the cause already */
            *word_for_harness = *word;
        _exit(1);
    }
    (void)fprintf(stderr, "bench: %s\n", word->reason.text);
    exit(1);
}

void fail(const char *format, ...)
{
    last_word word = {.left_out = false};
    FORMAT_INTO(word.reason, format);
    give_up(&word);
}

void leave_out(const char *format, ...)
{
    last_word word = {.left_out = true};
    FORMAT_INTO(word.reason, format);
    give_up(&word);
}

int checked_errno(long result, const char *call)
{
    return checked_code(result < 0 ? -errno : (int)result, call);
}

int checked_code(int result, const char *call)
{
    if (result < 0)
        fail("%.*s: %s", (int)strcspn(call, "("), call, strerror(-result));
    return result;
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory)
        fail("out of memory");
    return memory;
}

int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * TL_SEC + now.tv_nsec;
}

size_t scaled(size_t amount)
{
    return settings.quick ? amount / 50 + 1 : amount;
}

/* From the last CPU down, since the first takes most of the interrupts. */
int cpu_for(cpu_role role)
{
    unsigned passed = 0;
    for (size_t cpu = CPU_SETSIZE; cpu-- > 0;)
        if (CPU_ISSET(cpu, &settings.cpus) && passed++ == role)
            return (int)cpu;
    return -1;
}

void pin_to(cpu_role role)
{
    int cpu = cpu_for(role);
    if (cpu < 0)
        leave_out("needs %u CPUs", role + 1);
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET((size_t)cpu, &only);
    SYS(sched_setaffinity(0, sizeof only, &only));
}

void unpin(void)
{
    SYS(sched_setaffinity(0, sizeof settings.cpus, &settings.cpus));
}

char *scratch_template(void)
{
    char *name = NULL;
    SYS(asprintf(&name, "%s/thinloop-bench-XXXXXX",
                 settings.directory ? settings.directory : "/var/tmp"));
    return name;
}

int open_scratch_file(void)
{
    char *path = scratch_template();
    int file = checked_errno(mkostemp(path, O_CLOEXEC), path);
    SYS(unlink(path));
    free(path);
    return file;
}

void fill_scratch_file(int file, const void *data, size_t size)
{
    if ((size_t)SYS(write(file, data, size)) != size)
        fail("there is no room for the scratch file: see --dir");
}

void need_fds(size_t count)
{
    const size_t margin = 64;
    struct rlimit limit;
    SYS(getrlimit(RLIMIT_NOFILE, &limit));
    if (count + margin > limit.rlim_max)
        leave_out("needs %zu fds, and the hard limit is %lu", count + margin, limit.rlim_max);
    limit.rlim_cur = limit.rlim_max;
    SYS(setrlimit(RLIMIT_NOFILE, &limit));
}

void append(series *to, double value)
{
    if (to->count == to->capacity) {
        to->capacity = 2 * to->capacity + 16;
        double *values = reallocarray(to->values, to->capacity, sizeof *values);
        if (!values)
            fail("out of memory");
        to->values = values;
    }
    to->values[to->count++] = value;
}
