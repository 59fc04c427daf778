/* Prints the name of each file that is written in a directory, until the directory is removed. */
#include <err.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <thinloop/thinloop.h>

static void on_readable(tl_ctx *ctx, void *self, const tl_event *event)
{
    (void)self;
    alignas(struct inotify_event) char bytes[4096];
    ssize_t size = read(event->fd, bytes, sizeof bytes);
    for (ssize_t at = 0; at < size;) {
        const struct inotify_event *change = (const struct inotify_event *)(bytes + at);
        if (change->mask & IN_CLOSE_WRITE)
            printf("%s was written\n", change->name);
        if (change->mask & IN_IGNORED)
            tl_quit(ctx);
        at += (ssize_t)(sizeof *change + change->len);
    }
    fflush(stdout);
}

int main(int argc, char **argv)
{
    const char *directory = argc > 1 ? argv[1] : ".";
    int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (fd < 0 || inotify_add_watch(fd, directory, IN_CLOSE_WRITE | IN_ONLYDIR) < 0)
        err(1, "%s", directory);

    tl_loop *loop;
    int error = tl_loop_new(NULL, &loop);
    if (error)
        errx(1, "cannot make a loop: %s", strerror(-error));
    tl_ctx *ctx = tl_loop_ctx(loop);

    tl_sub_opts opts = tl_sub_make(fd, TL_READ, on_readable);
    opts.flags = TL_OWN_FD;
    error = tl_add(ctx, &opts, NULL, NULL);
    if (!error) {
        warnx("watching %s on %s", directory, tl_backend_name(tl_backend_of(ctx)));
        error = tl_loop_run(loop);
    }
    if (error)
        warnx("%s", strerror(-error));
    tl_loop_free(loop);
    return error != 0;
}
