#include "tools/examples/common/tracing.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/examples/common/example.h"

/* The loops of a pool share the one file. */
static atomic_bool is_saving;
static _Atomic int64_t slowest_saved_ns;

/* A slip of the hand must not cost a server its log or its disk image. */
static bool holds_other_data(const char *path)
{
    static const char opening[] = "{\"traceEvents\":";
    struct stat file;
    if (stat(path, &file) < 0 || !(S_ISREG(file.st_mode) || S_ISBLK(file.st_mode)))
        return false;
    char found[sizeof opening - 1];
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : read(fd, found, sizeof found);
    if (fd >= 0)
        close(fd);
    return size < 0 || memcmp(found, opening, (size_t)size) != 0;
}

static void complain(const tracing *self, int error)
{
    warnx("cannot write the trace to '%s': %s", self->path,
          error == -EEXIST ? "it holds something other than a trace" : strerror(-error));
}

static void write_or_exit(const tracing *self)
{
    FILE *file = NULL;
    int error = holds_other_data(self->path) ? -EEXIST : 0;
    if (!error)
        error = (file = fopen(self->path, "we")) ? tl_trace_write(self->trace, file) : -errno;
    if (file && fclose(file) && !error)
        error = -errno;
    if (error) {
        complain(self, error);
        exit(EXIT_FAILURE);
    }
}

void tracing_start(tracing *self)
{
    if (self->slow_us && !self->path)
        errx(EXAMPLE_USAGE, "--trace-slow needs --trace FILE");
    if (!self->path)
        return;
    example_check(tl_trace_new(0, &self->trace), "cannot make a trace");
    /* An empty trace shows at once whether the file can be written. One from before is kept. */
    struct stat file;
    if (stat(self->path, &file) < 0 || S_ISDIR(file.st_mode) || access(self->path, W_OK) < 0 ||
        holds_other_data(self->path))
        write_or_exit(self);
}

static void on_saved(tl_ctx *ctx, void *arg, int error)
{
    (void)ctx;
    is_saving = false;
    if (error && error != -ECANCELED)
        complain(arg, error);
}

/* False if another save is under way. */
static bool save(tl_ctx *ctx, tracing *self)
{
    if (atomic_exchange(&is_saving, true))
        return false;
    int error =
        holds_other_data(self->path) ? -EEXIST : tl_trace_save(ctx, self->path, on_saved, self);
    if (error)
        on_saved(ctx, self, error);
    return true;
}

static void on_slow_turn(tl_ctx *ctx, void *arg, const tl_turn_report *report)
{
    if (report->duration_ns > slowest_saved_ns && save(ctx, arg))
        slowest_saved_ns = report->duration_ns;
}

static void on_save_signal(tl_ctx *ctx, void *arg, const tl_signal_event *event)
{
    (void)event;
    (void)save(ctx, arg);
}

static int join(tracing *self, tl_ctx *ctx, const char *name)
{
    int error = self->trace ? tl_trace_join(ctx, self->trace, name) : 0;
    if (error || !self->slow_us)
        return error;
    return tl_report_slow_turns(ctx, (int64_t)self->slow_us * TL_USEC, on_slow_turn, self);
}

void tracing_join_main(tracing *self, tl_ctx *ctx)
{
    example_check(join(self, ctx, "main"), "cannot start the trace");
    if (self->trace)
        example_on_signal(ctx, tl_signal_make(SIGUSR1, on_save_signal, self));
}

int tracing_join(tl_ctx *ctx, void *arg, size_t index)
{
    char name[32];
    (void)snprintf(name, sizeof name, "thread %zu", index);
    int error = join(arg, ctx, name);
    return error == -EBUSY ? 0 : error; /* in a pool of no threads, this is the main loop */
}

void tracing_finish(tracing *self)
{
    if (self->trace && !self->slow_us)
        write_or_exit(self);
    tl_trace_release(self->trace);
    self->trace = NULL;
}
