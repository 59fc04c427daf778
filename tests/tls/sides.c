#include "tests/tls/sides.h"

#include <stdio.h>

side caller, callee;
char server_why[256];
tl_address server_why_peer;

static void keep_why(tl_ctx *ctx, char out[256], tl_address *peer)
{
    const char *why = tl_conn_why(ctx, peer);
    SYS(snprintf(out, 256, "%s", why ? why : ""));
}

static void after_callback(tl_ctx *ctx, probe *record, int event)
{
    side *self = (side *)record;
    if (event == CLOSE)
        keep_why(ctx, self->why, NULL);
    if (self->then)
        self->then(self, event);
}

tl_conn_opts tls_conn_opts(tl_tls *tls)
{
    tl_conn_opts opts = probe_opts();
    opts.filter = tls ? tl_tls_filter(tls) : NULL;
    opts.handshake_ns = TL_FOREVER;
    opts.on_drained = opts.on_high_water = NULL;
    return opts;
}

void reset_side(side *self)
{
    EXPECT(!self->probe.conn.sub.bits || self->probe.closed);
    *self = (side){.probe.then = after_callback};
}

int adopt_side(side *self, tl_conn_opts opts, fd_pair pair)
{
    reset_side(self);
    return adopt_pair(&self->probe, opts, pair);
}

void join(tl_tls *client, tl_tls *host)
{
    int far = adopt_side(&callee, tls_conn_opts(host), make_tcp_pair());
    adopt_side(&caller, tls_conn_opts(client), (fd_pair){.near = far});
}

void join_as(const char *name, tl_tls *client, tl_tls *host)
{
    join(NULL, host);
    MUST(tl_conn_start_filter(fx.ctx, caller.probe.conn, tl_tls_filter(client), name, NULL));
}

void expect_delivery(side *from, side *to, const char *text)
{
    size_t before = to->probe.got;
    say(&from->probe, text);
    RUN_UNTIL(to->probe.got >= before + strlen(text) || to->probe.closed);
    ck_assert_msg(strcmp(to->probe.text + before, text) == 0, "\"%s\" came as \"%s\". %s %s", text,
                  to->probe.text + before, from->why, to->why);
}

void expect_talk(void)
{
    expect_delivery(&caller, &callee, "ping");
    expect_delivery(&callee, &caller, "pong");
    ck_assert_int_eq(SSL_version(ssl_of(&caller)), tls_version);
}

void hang_up(void)
{
    MUST(tl_conn_shutdown(fx.ctx, caller.probe.conn));
    MUST(tl_conn_shutdown(fx.ctx, callee.probe.conn));
    EXPECT_CLOSE(&caller.probe, 0);
    EXPECT_CLOSE(&callee.probe, 0);
}

SSL *ssl_of(const side *self)
{
    SSL *ssl = tl_tls_ssl(fx.ctx, self->probe.conn);
    if (!ssl)
        fail_at(__FILE__, __LINE__, "the connection has no SSL", self->why);
    return ssl;
}

bool has_met(const side *self, const certificate *identity)
{
    const X509 *shown = SSL_get0_peer_certificate(ssl_of(self));
    return shown && identity ? X509_cmp(shown, identity->x509) == 0 : !shown && !identity;
}

static void on_server_error(tl_ctx *ctx, void *arg UNUSED, int error)
{
    keep_why(ctx, server_why, &server_why_peer);
    server.error = error;
    server.errors++;
}

void start_tls_server(tl_tls *tls, tl_pool *pool)
{
    model.echo = true;
    plan_server("127.0.0.1:0");
    server.conn = tls_conn_opts(tls);
    server.opts.on_error = on_server_error;
    server.opts.pool = pool;
    start_server();
}

void connect_side(side *self, tl_tls *tls, const char *to)
{
    tl_address_text text;
    tl_conn_opts opts = tls_conn_opts(tls);
    reset_side(self);
    probe_connect(&self->probe,
                  tl_client_make(to ? to : tl_address_name(&server.address, &text), &opts));
}
