/* A server that answers each line with its number and its length. */
#include <err.h>
#include <stdio.h>
#include <string.h>

#include <thinloop/thinloop.h>

struct client {
    unsigned lines;
};

static void on_data(tl_ctx *ctx, void *self, tl_conn conn, tl_buffer *input)
{
    struct client *client = self;
    for (size_t size, length; (size = tl_buffer_find_line(input, &length));) {
        char reply[64];
        snprintf(reply, sizeof reply, "line %u has %zu bytes\n", ++client->lines, length);
        tl_buffer_consume(input, size);
        int error = tl_conn_send(ctx, conn, reply, strlen(reply));
        if (error) {
            tl_conn_abort(ctx, conn, error);
            return;
        }
    }
}

static int start_server(tl_ctx *ctx, tl_address *address)
{
    tl_conn_opts conn = tl_conn_make(on_data, NULL);
    conn.size = sizeof(struct client);
    conn.max_input = 4096;
    conn.idle_ns = 60 * TL_SEC;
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
