/* A program from outside, in the C that is also C++: passes a byte through TLS on a socket pair.
 * Its argument is a file with a key and a self-signed certificate for localhost. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include <thinloop/thinloop.h>
#include <thinloop/tls.h>

static void on_open(tl_ctx *ctx, void *self, tl_conn conn, void *arg)
{
    (void)self, (void)arg;
    if (tl_tls_ssl(ctx, conn))
        tl_conn_send(ctx, conn, "x", 1);
}

static void on_data(tl_ctx *ctx, void *self, tl_conn conn, tl_buffer *input)
{
    (void)self;
    printf("got %c\n", input->data[0]);
    tl_conn_close(ctx, conn);
}

static void on_close(tl_ctx *ctx, void *self, tl_conn conn, int reason)
{
    (void)self, (void)conn, (void)reason;
    const char *why = tl_conn_why(ctx, NULL);
    if (why)
        fprintf(stderr, "secret: %s\n", why);
    tl_quit(ctx);
}

/* The server sends, and the client receives. */
static int adopt(tl_ctx *ctx, const tl_tls_opts *settings, int fd)
{
    tl_tls *tls = NULL;
    tl_tls_message why;
    int err = tl_tls_new(settings, &tls, &why);
    if (err) {
        fprintf(stderr, "secret: %s\n", why.text);
        return err;
    }
    tl_conn_opts opts = tl_conn_make(on_data, NULL);
    opts.on_open = settings->flags & TL_TLS_SERVER ? on_open : NULL;
    opts.on_close = on_close;
    opts.filter = tl_tls_filter(tls);
    err = tl_conn_adopt(ctx, &opts, fd, NULL, NULL);
    tl_tls_release(tls);
    return err;
}

static int pass_byte(tl_loop *loop, const char *file)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0)
        return -errno;
    tl_tls_opts server = tl_tls_server_make(file, NULL);
    tl_tls_opts client = tl_tls_client_make(file);
    client.name = "localhost";
    int err = adopt(tl_loop_ctx(loop), &server, ends[0]);
    if (!err)
        err = adopt(tl_loop_ctx(loop), &client, ends[1]);
    return err ? err : tl_loop_run(loop);
}

int main(int argc, char **argv)
{
    tl_loop *loop = NULL;
    int err = argc == 2 ? tl_loop_new(NULL, &loop) : -EINVAL;
    if (!err)
        err = pass_byte(loop, argv[1]);
    if (err)
        fprintf(stderr, "secret: %s\n", strerror(-err));
    tl_loop_free(loop);
    return err != 0;
}
