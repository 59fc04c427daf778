/* Which backend a loop gets. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <thinloop/backend.h>
#include <thinloop/runtime.h>

#include "core/loop/open.h"

#ifdef WITH_IO_URING
#include "backends/io_uring/io_uring.h"
#endif
#ifdef WITH_EPOLL
#include "backends/epoll/epoll.h"
#endif
#ifdef WITH_POLL
#include "backends/poll/poll.h"
#endif

static const tl_backend *const backends[] = {
#ifdef WITH_IO_URING
    &tl__io_uring_backend,
#endif
#ifdef WITH_EPOLL
    &tl__epoll_backend,
#endif
#ifdef WITH_POLL
    &tl__poll_backend,
#endif
    NULL,
};

const tl_backend *tl_backend_at(size_t index)
{
    return index < sizeof backends / sizeof(const tl_backend *) ? backends[index] : NULL;
}

const tl_backend *tl_backend_find(const char *name)
{
    const tl_backend *const *backend = backends;
    while (*backend && (!name || strcmp((*backend)->name, name) != 0))
        backend++;
    return *backend;
}

static int open_named(const tl_loop_opts *opts, const char *where, tl_loop **out)
{
    if (!opts->backend)
        return -ENOENT;
    char reason[REASON_SIZE];
    (void)snprintf(reason, sizeof reason, "%s was named %s", opts->backend->name, where);
    bool passed_over;
    return tl__loop_open(opts, reason, out, &passed_over);
}

/* glibc's strerror_r returns the text, and the one of POSIX, which musl has, only fills it in. */
static const char *error_text(int error, char *buffer, size_t size)
{
#ifdef __GLIBC__
    return strerror_r(-error, buffer, size);
#else
    return strerror_r(-error, buffer, size) ? "Unknown error" : buffer;
#endif
}

static void append(char reason[REASON_SIZE], const char *name, const char *verdict, int error)
{
    size_t length = strlen(reason);
    char buffer[64];
    (void)snprintf(reason + length, REASON_SIZE - length, error ? "%s %s (%s); " : "%s %s", name,
                   verdict, error_text(error, buffer, sizeof buffer));
}

static int open_best(tl_loop_opts *opts, tl_loop **out)
{
    char reason[REASON_SIZE] = "";
    int error = -ENOENT;
    bool passed_over = true;
    for (size_t i = 0; passed_over && backends[i]; i++) {
        opts->backend = backends[i];
        size_t length = strlen(reason);
        append(reason, backends[i]->name, "is the best that works here", 0);
        error = tl__loop_open(opts, reason, out, &passed_over);
        reason[length] = '\0';
        append(reason, backends[i]->name, "was passed over", error);
    }
    return error;
}

int tl_loop_new(const tl_loop_opts *opts, tl_loop **out)
{
    tl_loop_opts read;
    int error = tl__loop_opts_read(&read, opts);
    if (error)
        return error;
    if (read.backend)
        return open_named(&read, "in the options", out);
    if (tl_runtime_current()) {
        read.backend = tl_runtime_current()->backend;
        return open_named(&read, "by the thread's runtime", out);
    }
    const char *name = secure_getenv("THINLOOP_BACKEND");
    if (!name || !*name)
        return open_best(&read, out);
    read.backend = tl_backend_find(name);
    return open_named(&read, "by THINLOOP_BACKEND", out);
}

int tl_thread_start(const tl_thread_opts *opts, tl_thread **out)
{
    return tl__thread_start(opts, tl_loop_new, NULL, out);
}
