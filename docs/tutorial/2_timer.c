/* Says how many files were written in a directory, once it has been quiet for half a second. */
#include <err.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <thinloop/thinloop.h>

struct watcher {
    tl_timer quiet;
    unsigned written;
};

static void on_readable(tl_ctx *ctx, void *self, const tl_event *event)
{
    struct watcher *watcher = self;
    alignas(struct inotify_event) char bytes[4096];
    ssize_t size = read(event->fd, bytes, sizeof bytes);
    for (ssize_t at = 0; at < size;) {
        const struct inotify_event *change = (const struct inotify_event *)(bytes + at);
        if (change->mask & IN_CLOSE_WRITE) {
            watcher->written++;
            tl_timer_rearm_after(ctx, watcher->quiet, 500 * TL_MSEC);
        }
        if (change->mask & IN_IGNORED)
            tl_quit(ctx);
        at += (ssize_t)(sizeof *change + change->len);
    }
}

static void on_quiet(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    struct watcher *watcher = arg;
    printf("files written: %u\n", watcher->written);
    fflush(stdout);
    watcher->written = 0;
    tl_timer_rearm_after(ctx, tick->timer, TL_FOREVER); /* or the timer would end here */
}

static int add_watcher(tl_ctx *ctx, int fd)
{
    tl_sub_opts opts = tl_sub_make(fd, TL_READ, on_readable);
    opts.flags = TL_OWN_FD;
    opts.size = sizeof(struct watcher);
    tl_sub sub;
    void *self;
    int error = tl_add(ctx, &opts, &sub, &self);
    if (error)
        return error;

    struct watcher *watcher = self;
    tl_timer_opts quiet = tl_timer_make(on_quiet, watcher);
    quiet.owner = sub;
    return tl_timer_after(ctx, &quiet, TL_FOREVER, &watcher->quiet);
}

int main(int argc, char **argv)
{
    const char *directory = argc > 1 ? argv[1] : ".";
    int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (fd < 0 || inotify_add_watch(fd, directory, IN_CLOSE_WRITE | IN_ONLYDIR) < 0)
        err(1, "%s", directory);

    tl_loop *loop = NULL;
    int error = tl_loop_new(NULL, &loop);
    if (!error)
        error = add_watcher(tl_loop_ctx(loop), fd);
    if (!error) {
        warnx("watching %s", directory);
        error = tl_loop_run(loop);
    }
    if (error)
        warnx("%s", strerror(-error));
    tl_loop_free(loop);
    return error != 0;
}
