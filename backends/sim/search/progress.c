/* A line of progress, which a terminal shows in place. */
#include <stdarg.h>
#include <unistd.h>

#include "backends/sim/search/search.h"

enum {
    SECONDS_BETWEEN_LINES = 10 /* where one cannot be written over */
};

struct progress tl__sim_progress_begin(const tl_sim_search_opts *search)
{
    return (struct progress){search, isatty(fileno(search->out)), time(NULL)};
}

void tl__sim_progress_show(struct progress *self, const char *format, ...)
{
    FILE *out = self->search->out;
    if (!self->is_terminal && time(NULL) - self->shown_at < SECONDS_BETWEEN_LINES)
        return;
    self->shown_at = time(NULL);
    va_list arguments;
    va_start(arguments, format);
    (void)fprintf(out, "%s: ", self->search->name);
    (void)vfprintf(out, format, arguments);
    va_end(arguments);
    (void)fputs(self->is_terminal ? "\033[K\r" : "\n", out);
    (void)fflush(out);
}

void tl__sim_progress_end(const struct progress *self)
{
    if (self->is_terminal)
        (void)fputs("\033[K", self->search->out);
}
