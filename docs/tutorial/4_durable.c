/* The notes service on one loop. It saves its notes in the working directory. */
#include <err.h>
#include <string.h>

#include "notes.h"

static int start_server(tl_ctx *ctx, tl_address *address)
{
    tl_conn_opts conn = notes_conn_opts();
    tl_server_opts opts = tl_server_make(address, &conn);
    tl_server server;
    int error = tl_server_start(ctx, &opts, &server);
    return error ? error : tl_server_address(ctx, server, address);
}

int main(int argc, char **argv)
{
    tl_address address;
    const char *why;
    if (tl_address_parse(argc > 1 ? argv[1] : "127.0.0.1:7000", &address, &why))
        errx(2, "bad address: %s", why);

    tl_loop *loop = NULL;
    int error = tl_loop_new(NULL, &loop);
    if (!error)
        error = start_server(tl_loop_ctx(loop), &address);
    if (!error) {
        warnx("listening on %s", tl_address_name(&address, &(tl_address_text){0}));
        error = tl_loop_run(loop);
    }
    if (error)
        warnx("%s", strerror(-error));
    tl_loop_free(loop);
    return error != 0;
}
