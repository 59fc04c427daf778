/* The reason and the sentence of each failure, on both sides. */
#include "tests/tls/peer.h"

static const struct {
    const certificate *identity;
    const char *found, *told; /* by the side that verifies it, and by the side that has it */
} faults[] = {
    {&pki.expired, "certificate has expired", "because it or an issuer has expired"},
    {&pki.future, "is not valid yet", "refused our certificate"},
    {&pki.stranger, "has an unknown issuer", "its issuer is unknown"},
    {&pki.indirect, "its chain is incomplete", "its issuer is unknown"},
    {&pki.self_signed, "it is self-signed", "its issuer is unknown"},
};

LOOP_TEST_EACH(a_bad_certificate_is_explained_on_both_sides, EACH_WAY)
{
    bool is_servers = choose_way(_i) == AS_SERVER;
    side *owner = is_servers ? &callee : &caller, *judge = is_servers ? &caller : &callee;
    tl_tls *strict = is_servers ? usual_client() : new_tls(strict_server_opts(&pki.localhost));
    for (int i = 0; i < COUNT_OF(faults); i++) {
        tl_tls_opts opts = is_servers ? server_opts(&pki.localhost) : client_opts("localhost");
        set_identity(&opts, faults[i].identity);
        join(is_servers ? strict : new_tls(opts), is_servers ? new_tls(opts) : strict);
        EXPECT_FAILURE(judge, -EKEYREJECTED, faults[i].found);
        EXPECT_FAILURE(owner, -EPROTO, faults[i].told);
        ck_assert_str_eq(judge->probe.log, "c");
        ck_assert_uint_eq(ERR_peek_error(), 0);
    }
}

LOOP_TEST(a_root_that_comes_with_the_chain_is_not_trusted_for_that)
{
    tl_tls_opts opts = server_opts(&pki.stranger);
    opts.certificate = text_pem(JOINED(pki.stranger.pem, pki.other_root.pem));
    join(usual_client(), new_tls(opts));
    EXPECT_FAILURE(&caller, -EKEYREJECTED, "its root is not trusted");
}

LOOP_TEST_EACH(a_peer_that_speaks_plain_text_is_named_as_such, 2)
{
    static const char *const texts[] = {"GET / HTTP/1.1\r\n\r\n", "220 ready\r\n", "?", "\n",
                                        "\xEF\xBB\xBFhello\n",    "\xC3\xA9"};
    tl_tls *tls = usual_tls(_i);
    for (int i = 0; i < COUNT_OF(texts); i++) {
        put(adopt_side(&ours, tls_conn_opts(tls), make_tcp_pair()), texts[i]);
        EXPECT_FAILURE(&ours, -EPROTO, "plain text");
        ck_assert_str_eq(ours.probe.log, "c");
    }
}

LOOP_TEST_EACH(plain_text_after_the_handshake_is_not_delivered, EACH_WAY)
{
    role part = choose_way(_i);
    open_to_peer(part, usual_tls(part));
    peer_say("sealed");
    peer_flush();
    put(peer.fd, "and this is not");
    EXPECT_FAILURE(&ours, -EPROTO, "not TLS");
    ck_assert_str_eq(ours.probe.text, "sealed");
}

LOOP_TEST_EACH(a_damaged_record_ends_the_stream_after_what_came_before, EACH_WAY)
{
    role part = choose_way(_i);
    open_to_peer(part, usual_tls(part));
    peer_say("good");
    peer_say("damaged");
    char *bytes = NULL;
    long size = BIO_get_mem_data(SSL_get_wbio(peer.ssl), &bytes);
    bytes[size - 1] ^= 1;
    peer_say("later");
    peer_flush();
    EXPECT_FAILURE(&ours, -EPROTO, "damaged or forged");
    ck_assert_str_eq(ours.probe.text, "good");
    ck_assert_str_eq(ours.probe.log, "odc");
    DRIVE_UNTIL(peer.has_ended);
    ck_assert_int_eq(peer.error, SSL_R_SSLV3_ALERT_BAD_RECORD_MAC);
}

static int use_one_cipher(void *arg, SSL_CTX *context)
{
    EXPECT(SSL_CTX_set_cipher_list(context, arg ? "AES128+AESGCM" : "AES256+AESGCM"));
    EXPECT(SSL_CTX_set_ciphersuites(context,
                                    arg ? "TLS_AES_128_GCM_SHA256" : "TLS_AES_256_GCM_SHA384"));
    return limit_version(arg, context);
}

LOOP_TEST_EACH(having_no_cipher_in_common_is_explained, 2)
{
    choose_version(_i);
    tl_tls_opts client = client_opts("localhost"), host = server_opts(&pki.localhost);
    client.on_context = host.on_context = use_one_cipher;
    client.arg = &client;
    join(new_tls(client), new_tls(host));
    EXPECT_FAILURE(&callee, -EPROTO, "no cipher in common");
    EXPECT_FAILURE(&caller, -EPROTO, "another cipher");
}

LOOP_TEST(a_server_reports_a_failed_handshake_with_its_peer_and_goes_on)
{
    start_tls_server(usual_server(), NULL);
    int fd = connect_to_server();
    put(fd, "GET /\r\n");
    RUN_UNTIL(server.errors);
    ck_assert_int_eq(server.error, -EPROTO);
    EXPECT_WORDS(server_why, "plain text");
    ck_assert_uint_eq(server_why_peer.as.ipv4.sin_port, address_of(fd).sin_port);
    ck_assert_ptr_null(tl_conn_why(fx.ctx, NULL));
    connect_side(&caller, usual_client(), NULL);
    expect_delivery(&caller, &caller, "echo");
    ck_assert_int_eq(served_count, 1);
    ck_assert_int_eq(server.errors, 1);
}

LOOP_TEST_EACH(one_connections_error_does_not_show_up_on_another, 2)
{
    choose_version(_i);
    tl_tls *host = usual_server();
    join(usual_client(), host);
    expect_talk();
    open_to_peer(AS_SERVER, host);
    put(peer.fd, "no record at all");
    EXPECT_FAILURE(&ours, -EPROTO, "not TLS");
    expect_talk();
    hang_up();
    ck_assert_str_eq(JOINED(caller.why, callee.why), "");
}

/* The program may use OpenSSL itself, and would take what we left for its own failure. */
LOOP_TEST_EACH(a_healthy_connection_leaves_nothing_in_the_queue, 2)
{
    choose_version(_i);
    join(usual_client(), usual_server());
    while (!ERR_peek_error() && !(callee.probe.opened && caller.probe.opened))
        turn(TL_MSEC);
    ck_assert_uint_eq(ERR_peek_error(), 0);
    expect_talk();
    ck_assert_uint_eq(ERR_peek_error(), 0);
    hang_up();
    ck_assert_uint_eq(ERR_peek_error(), 0);
}

static void leave_an_error(void)
{
    ERR_raise(ERR_LIB_SSL, SSL_R_NO_SHARED_CIPHER);
}

static void litter(side *self UNUSED, int event UNUSED)
{
    leave_an_error();
}

static int litter_in_on_ssl(void *arg UNUSED, SSL *ssl UNUSED)
{
    leave_an_error();
    return 0;
}

static int litter_in_verify(int is_good, X509_STORE_CTX *store UNUSED)
{
    leave_an_error();
    return is_good;
}

static int litter_in_on_context(void *arg, SSL_CTX *context)
{
    SSL_CTX_set_verify(context, SSL_CTX_get_verify_mode(context), litter_in_verify);
    leave_an_error();
    return limit_version(arg, context);
}

static tl_tls *new_littering(tl_tls_opts opts)
{
    opts.on_context = litter_in_on_context;
    opts.on_ssl = litter_in_on_ssl;
    leave_an_error();
    return new_tls(opts);
}

LOOP_TEST_EACH(an_error_that_the_program_left_in_the_queue_fails_nothing, 2)
{
    choose_version(_i);
    join(new_littering(client_opts("localhost")), new_littering(server_opts(&pki.localhost)));
    caller.then = callee.then = litter;
    REPEAT_UNTIL(callee.probe.log[0] && caller.probe.log[0], (leave_an_error(), turn(TL_MSEC)));
    ck_assert_str_eq(JOINED(caller.why, callee.why), "");
    expect_talk();
    hang_up();
}

LOOP_TEST_EACH(an_error_that_the_program_left_in_the_queue_is_not_blamed, 2)
{
    choose_version(_i);
    join(new_littering(client_opts("localhost")), new_littering(server_opts(&pki.expired)));
    leave_an_error();
    EXPECT_FAILURE(&caller, -EKEYREJECTED, "has expired");
    EXPECT_FAILURE(&callee, -EPROTO, "has expired");
}

static struct {
    int count, error;
    bool was_open;
    char why[256];
} retries;

static void on_retry(tl_ctx *ctx, void *arg UNUSED, const tl_retry *retry)
{
    const char *why = tl_conn_why(ctx, NULL);
    strncpy(retries.why, why ? why : "", sizeof retries.why - 1);
    retries.error = retry->error;
    retries.was_open = retry->was_open;
    retries.count++;
}

LOOP_TEST_EACH(a_client_that_stays_connected_says_why_it_retries_and_then_resumes, 2)
{
    choose_version(_i);
    tl_tls *host = new_tls(server_opts(&pki.expired));
    start_tls_server(host, NULL);
    tl_address_text to;
    tl_conn_opts conn = tl_conn_make(NULL, NULL);
    conn.filter = tl_tls_filter(new_tls(client_opts(NULL)));
    conn.handshake_ns = TL_FOREVER;
    tl_client_opts opts = tl_client_make(tl_address_name(&server.address, &to), &conn);
    opts.on_retry = on_retry;
    opts.backoff_ns = opts.max_backoff_ns = TL_MSEC;
    tl_client client;
    MUST(tl_client_start(fx.ctx, &opts, &client));
    RUN_UNTIL(retries.count >= 2);
    EXPECT(retries.error == -EKEYREJECTED && !retries.was_open);
    EXPECT_WORDS(retries.why, "has expired");

    tl_tls_opts renewed = server_opts(&pki.renewed);
    MUST(tl_tls_replace(host, &renewed, NULL));
    RUN_UNTIL(served[0].opened);
    MUST(tl_conn_shutdown(fx.ctx, served[0].conn));
    RUN_UNTIL(served[1].opened);
    EXPECT(retries.error == 0 && retries.was_open && !retries.why[0]);
    EXPECT(SSL_session_reused(tl_tls_ssl(fx.ctx, served[1].conn)));
    MUST(tl_client_stop(fx.ctx, client));
}
