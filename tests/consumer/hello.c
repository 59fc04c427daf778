/* A program from outside, in the C that is also C++: passes a byte through a pipe and the loop. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <thinloop/thinloop.h>

static void take_byte(const tl_event *event, tl_ctx *ctx)
{
    char byte;
    if (read(event->fd, &byte, 1) == 1)
        printf("got %c\n", byte);
    tl_quit(ctx);
}
TL_HANDLER(on_readable, void, take_byte);

static int pass_byte(tl_loop *loop)
{
    int ends[2];
    if (pipe(ends) < 0 || write(ends[1], "x", 1) != 1)
        return -errno;
    close(ends[1]);

    tl_sub_opts opts = tl_sub_make(ends[0], TL_READ, on_readable);
    opts.flags = TL_OWN_FD;
    int err = tl_add(tl_loop_ctx(loop), &opts, NULL, NULL);
    return err ? err : tl_loop_run(loop);
}

int main(void)
{
    tl_loop *loop = NULL;
    int err = tl_loop_new(NULL, &loop);
    if (!err)
        err = pass_byte(loop);
    if (err)
        fprintf(stderr, "hello: %s\n", strerror(-err));
    tl_loop_free(loop);
    return err || tl_version() != TL_VERSION;
}
