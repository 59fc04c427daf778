/* The notes service over TLS, with the certificate in cert.pem and its key in key.pem. */
#include <err.h>
#include <string.h>

#include <thinloop/tls.h>

#include "notes.h"

static void on_error(tl_ctx *ctx, void *arg, int error)
{
    (void)arg;
    const char *why = tl_conn_why(ctx, NULL);
    warnx("%s", why ? why : strerror(-error));
}

static int start_server(tl_ctx *ctx, tl_address *address)
{
    tl_tls_opts identity = tl_tls_server_make("cert.pem", "key.pem");
    tl_tls *tls;
    tl_tls_message why;
    if (tl_tls_new(&identity, &tls, &why))
        errx(1, "%s", why.text);

    tl_conn_opts conn = notes_conn_opts();
    conn.filter = tl_tls_filter(tls);
    tl_server_opts opts = tl_server_make(address, &conn);
    opts.on_error = on_error;
    tl_server server;
    int error = tl_server_start(ctx, &opts, &server);
    tl_tls_release(tls); /* the server has a reference of its own */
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
