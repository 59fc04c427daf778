/* A tl_tls in use: replacing it, releasing it, and reaching OpenSSL through it. */
#include <stdlib.h>

#include "tests/tls/peer.h"

enum {
    THREADS = 2
};

static side clients[2 * THREADS];

static void expect_echo_from(side *client, const certificate *identity)
{
    expect_delivery(client, client, "echo");
    EXPECT(has_met(client, identity));
}

static tl_pool *start_on(size_t threads, tl_tls *host)
{
    tl_pool *pool = NULL;
    WAIT_UNTIL(tl_pool_start(fx.ctx, threads, NULL, &pool) != -ENOMEM);
    start_tls_server(host, pool);
    return pool;
}

static void stop(tl_pool *pool)
{
    MUST(tl_server_stop(fx.ctx, server.id, 0));
    RUN_UNTIL(server.drops);
    MUST(tl_pool_stop(pool));
}

LOOP_TEST_EACH(a_replace_serves_new_connections_and_leaves_the_old, 2)
{
    tl_tls *host = usual_server();
    tl_pool *pool = start_on(_i * THREADS, host);
    tl_tls_opts renewed = server_opts(&pki.renewed);
    for (int i = 0; i < COUNT_OF(clients); i++) {
        if (i == THREADS)
            MUST(tl_tls_replace(host, &renewed, NULL));
        connect_side(&clients[i], usual_client(), NULL);
        for (int j = 0; j <= i; j++)
            expect_echo_from(&clients[j], j < THREADS ? &pki.localhost : &pki.renewed);
    }
    EXPECT(!_i || served[THREADS].ctx != served[THREADS + 1].ctx);
    stop(pool);
}

LOOP_TEST(replacing_while_a_pool_shakes_hands_fails_no_connection)
{
    tl_tls *host = usual_server(), *client = usual_client();
    tl_pool *pool = start_on(THREADS, host);
    for (int i = 0; i < COUNT_OF(clients); i++)
        connect_side(&clients[i], client, NULL);
    for (int i = 0; i < 8; i++) {
        tl_tls_opts opts = server_opts(i % 2 ? &pki.localhost : &pki.renewed);
        turn(0);
        MUST(tl_tls_replace(host, &opts, NULL));
    }
    for (int i = 0; i < COUNT_OF(clients); i++)
        expect_delivery(&clients[i], &clients[i], "echo");
    ck_assert_int_eq(server.errors, 0);
    stop(pool);
}

LOOP_TEST(a_failed_replace_changes_nothing)
{
    tl_tls *host = usual_server(), *client = usual_client();
    join(client, host);
    expect_talk();
    hang_up();
    tl_tls_message why;
    tl_tls_opts good = server_opts(&pki.renewed), bad = good, of_client = client_opts("a.test");
    bad.key = text_pem(pki.alice.key_pem);
    good.next = &bad;
    ck_assert_int_eq(tl_tls_replace(host, &good, &why), -EKEYREJECTED);
    EXPECT_WORDS(why.text, "does not match");
    ck_assert_int_eq(tl_tls_replace(host, &of_client, &why), -EINVAL);
    EXPECT_WORDS(why.text, "cannot change places");
    good.next = NULL;
    ck_assert_int_eq(tl_tls_replace(client, &good, NULL), -EINVAL);
    join(client, host);
    expect_talk();
    EXPECT(has_met(&caller, &pki.localhost) && SSL_session_reused(ssl_of(&caller)));
}

static int freed_contexts;

static void count_free(void *parent UNUSED, void *data, CRYPTO_EX_DATA *all UNUSED,
                       int index UNUSED, long number UNUSED, void *pointer UNUSED)
{
    freed_contexts += data != NULL;
}

static int mark_context(void *arg, SSL_CTX *context)
{
    return SSL_CTX_set_ex_data(context, *(int *)arg, arg) ? 0 : -ENOMEM;
}

/* What the options point to is freed at once, so that ASan sees any later use. */
static tl_tls *new_marked(tl_tls_opts opts)
{
    int index = SSL_CTX_get_ex_new_index(0, NULL, NULL, NULL, count_free);
    char *alpn = strdup("h2"), *name = opts.name ? strdup(opts.name) : NULL;
    opts.on_context = mark_context;
    opts.arg = &index;
    opts.alpn = alpn;
    opts.name = name;
    tl_tls *tls = NULL;
    MUST(tl_tls_new(&opts, &tls, NULL));
    free(alpn);
    free(name);
    return tls;
}

LOOP_TEST(a_released_tls_lasts_as_long_as_its_server_and_its_connections)
{
    tl_tls *host = new_marked(server_opts(&pki.localhost));
    tl_tls *client = new_marked(client_opts("localhost"));
    start_tls_server(host, NULL);
    tl_tls_release(host);
    connect_side(&caller, client, NULL);
    tl_tls_release(client);
    tl_tls_release(NULL);
    expect_echo_from(&caller, &pki.localhost);
    MUST(tl_server_stop(fx.ctx, server.id, TL_FOREVER));
    expect_echo_from(&caller, &pki.localhost);
    ck_assert_int_eq(freed_contexts, 0);
    MUST(tl_server_stop(fx.ctx, server.id, 0));
    RUN_UNTIL(freed_contexts == 2);
    EXPECT(caller.probe.closed);
}

LOOP_TEST(replaced_settings_last_as_long_as_a_connection_that_began_with_them)
{
    tl_tls *host = new_marked(server_opts(&pki.localhost));
    tl_tls_opts client = client_opts("localhost"), renewed = server_opts(&pki.renewed);
    client.alpn = "h2";
    join(new_tls(client), host);
    MUST(tl_tls_replace(host, &renewed, NULL));
    expect_talk();
    EXPECT(has_met(&caller, &pki.localhost) && !freed_contexts);
    ck_assert_pstr_eq(tl_tls_alpn(fx.ctx, callee.probe.conn), "h2");
    hang_up();
    RUN_UNTIL(freed_contexts == 1);
    tl_tls_release(host);
}

typedef struct {
    SSL_CTX *context;
    SSL *ssl;
    int calls, result;
} hook_record;

static int note_context(void *arg, SSL_CTX *context)
{
    ((hook_record *)arg)->context = context;
    return 0;
}

static int note_ssl(void *arg, SSL *ssl)
{
    hook_record *record = arg;
    EXPECT(SSL_get_SSL_CTX(ssl) == record->context && !SSL_is_init_finished(ssl));
    record->ssl = ssl;
    record->calls++;
    return record->result;
}

static tl_tls_opts hooked(tl_tls_opts opts, hook_record *record)
{
    opts.on_context = note_context;
    opts.on_ssl = note_ssl;
    opts.arg = record;
    return opts;
}

LOOP_TEST(the_hooks_get_the_context_and_the_ssl_of_the_chosen_site)
{
    static hook_record client, first, second;
    tl_tls_opts sites[] = {hooked(server_opts(&pki.www), &first),
                           hooked(server_opts(&pki.localhost), &second)};
    sites[0].next = &sites[1];
    join(new_tls(hooked(client_opts("localhost"), &client)), new_tls(sites[0]));
    expect_talk();
    EXPECT(client.calls == 1 && client.ssl == ssl_of(&caller));
    EXPECT(second.calls == 1 && second.ssl == ssl_of(&callee));
    EXPECT(first.calls == 0 && first.context && first.context != second.context);
}

LOOP_TEST(an_error_from_on_ssl_fails_a_clients_call_and_a_servers_connection)
{
    static hook_record client = {.result = -EDOM}, host = {.result = -EACCES};
    tl_conn_opts opts = tls_conn_opts(new_tls(hooked(client_opts("localhost"), &client)));
    ck_assert_int_eq(tl_conn_adopt(fx.ctx, &opts, make_socket_pair().near, NULL, NULL), -EDOM);
    join(usual_client(), new_tls(hooked(server_opts(&pki.localhost), &host)));
    EXPECT_FAILURE(&callee, -EACCES, strerror(EACCES));
    EXPECT_FAILURE(&caller, -EPROTO, "internal error");
}

LOOP_TEST(on_ssl_cannot_put_a_handshake_off)
{
    static hook_record host = {.result = -EAGAIN};
    join(usual_client(), new_tls(hooked(server_opts(&pki.localhost), &host)));
    EXPECT_FAILURE(&callee, -ECANCELED, strerror(ECANCELED));
}

static void count_drop(void *arg)
{
    ++*(int *)arg;
}

static tl_tls_opts counting_drops(tl_tls_opts opts, int *drops)
{
    opts.on_drop = count_drop;
    opts.arg = drops;
    return opts;
}

LOOP_TEST(on_drop_waits_for_the_last_connection_and_skips_refused_options)
{
    static int first, second, refused;
    tl_tls *host = NULL;
    tl_tls_opts opts = counting_drops(server_opts(&pki.localhost), &first);
    MUST(tl_tls_new(&opts, &host, NULL));
    join(usual_client(), host);
    expect_talk();
    opts = counting_drops(client_opts(NULL), &refused);
    ck_assert_int_eq(tl_tls_replace(host, &opts, NULL), -EINVAL);
    opts.alpn = "";
    expect_refusal(opts, -EINVAL, "ALPN");
    opts = counting_drops(server_opts(&pki.renewed), &second);
    MUST(tl_tls_replace(host, &opts, NULL));
    tl_tls_release(host);
    EXPECT(first == 0 && second == 0);
    hang_up();
    RUN_UNTIL(first && second);
    EXPECT(first == 1 && second == 1 && refused == 0);
}

LOOP_TEST(a_plain_or_dead_connection_has_no_ssl_and_no_protocol)
{
    join(NULL, usual_server());
    EXPECT(!tl_tls_ssl(fx.ctx, caller.probe.conn) && !tl_tls_alpn(fx.ctx, caller.probe.conn));
    EXPECT(tl_tls_ssl(fx.ctx, callee.probe.conn) && !tl_tls_alpn(fx.ctx, callee.probe.conn));
    MUST(tl_conn_abort(fx.ctx, callee.probe.conn, -EIO));
    EXPECT(!tl_tls_ssl(fx.ctx, callee.probe.conn) && !tl_tls_alpn(fx.ctx, callee.probe.conn));
}
