/* What a server chooses for a client: its site, whether it needs a certificate, and its protocol.
 */
#include "tests/tls/peer.h"

static tl_tls *new_client_with(const certificate *identity)
{
    tl_tls_opts opts = client_opts(NULL);
    set_identity(&opts, identity);
    return new_tls(opts);
}

static void expect_no_certificate_refused(void)
{
    EXPECT_FAILURE(&callee, -EKEYREJECTED, "has no certificate");
    EXPECT_FAILURE(&caller, -EPROTO, "a certificate");
    ck_assert_str_eq(callee.probe.log, "c");
}

LOOP_TEST_EACH(a_server_with_roots_requires_a_certificate_and_names_its_roots, 2)
{
    choose_version(_i);
    tl_tls *host = new_tls(strict_server_opts(&pki.localhost));
    join_as("localhost", new_client_with(&pki.alice), host);
    expect_talk();
    EXPECT(has_met(&callee, &pki.alice));
    const X509_NAME *named = sk_X509_NAME_value(SSL_get0_peer_CA_list(ssl_of(&caller)), 0);
    EXPECT(named && X509_NAME_cmp(named, X509_get_subject_name(pki.root.x509)) == 0);
    hang_up();
    join(usual_client(), host);
    expect_no_certificate_refused();
}

LOOP_TEST_EACH(what_a_refused_client_sends_is_never_delivered, 2)
{
    choose_version(_i);
    join(usual_client(), new_tls(strict_server_opts(&pki.localhost)));
    say(&caller.probe, "let me in");
    EXPECT_FAILURE(&callee, -EKEYREJECTED, "has no certificate");
    ck_assert_str_eq(callee.probe.log, "c");
    EXPECT_FAILURE(&caller, -EPROTO, "a certificate");
}

LOOP_TEST_EACH(an_optional_certificate_may_be_absent_but_not_bad, 2)
{
    choose_version(_i);
    tl_tls_opts opts = strict_server_opts(&pki.localhost);
    opts.flags |= TL_TLS_OPTIONAL_CLIENT_CERTIFICATE;
    tl_tls *host = new_tls(opts);
    for (int has_one = 0; has_one < 2; has_one++) {
        join_as("localhost", has_one ? new_client_with(&pki.bob) : usual_client(), host);
        expect_talk();
        EXPECT(has_met(&callee, has_one ? &pki.bob : NULL));
        hang_up();
    }
    join_as("localhost", new_client_with(&pki.stranger), host);
    EXPECT_FAILURE(&callee, -EKEYREJECTED, "unknown issuer");
}

LOOP_TEST_EACH(sni_picks_the_very_name_then_a_wildcard_then_the_first_site, 2)
{
    static const struct {
        const char *name;
        const certificate *shown;
    } cases[] = {
        {"www.example.test", &pki.www},
        {"WWW.Example.Test.", &pki.www},
        {"mail.example.test", &pki.wildcard},
        {"a.b.example.test", &pki.localhost},
        {"unknown.test", &pki.localhost},
        {"localhost", &pki.localhost},
        {NULL, &pki.localhost},
    };
    choose_version(_i);
    tl_tls_opts sites[] = {server_opts(&pki.localhost), server_opts(&pki.wildcard),
                           server_opts(&pki.www), server_opts(&pki.renewed)};
    for (int i = 1; i < COUNT_OF(sites); i++)
        sites[i - 1].next = &sites[i];
    tl_tls *host = new_tls(sites[0]);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        face_peer(AS_SERVER, tls_conn_opts(host));
        EXPECT(SSL_set_tlsext_host_name(peer.ssl, cases[i].name));
        expect_talk_with_peer();
        ck_assert_msg(X509_cmp(SSL_get0_peer_certificate(peer.ssl), cases[i].shown->x509) == 0,
                      "case %d got another certificate", i);
        reset_connection(peer.fd);
        RUN_UNTIL(ours.probe.closed);
    }
}

LOOP_TEST(an_sni_that_would_match_any_subdomain_is_refused)
{
    face_peer(AS_SERVER, tls_conn_opts(usual_server()));
    EXPECT(SSL_set_tlsext_host_name(peer.ssl, ".example.test"));
    DRIVE_UNTIL(ours.probe.log[0]);
    EXPECT_FAILURE(&ours, -EPROTO, "SNI is malformed");
}

LOOP_TEST_EACH(each_site_verifies_clients_by_its_own_roots, 2)
{
    choose_version(_i);
    tl_tls_opts first = strict_server_opts(&pki.localhost), second = server_opts(&pki.www),
                third = server_opts(&pki.wildcard);
    second.roots = text_pem(pki.other_root.pem);
    first.next = &second;
    second.next = &third;
    tl_tls *host = new_tls(first), *alice = new_client_with(&pki.alice);
    tl_tls *stranger = new_client_with(&pki.stranger);
    for (int i = 0; i < 2; i++) {
        const char *name = i ? "www.example.test" : "localhost";
        join_as(name, i ? stranger : alice, host);
        expect_talk();
        hang_up();
        join_as(name, i ? alice : stranger, host);
        EXPECT_FAILURE(&callee, -EKEYREJECTED, "unknown issuer");
        RUN_UNTIL(caller.probe.closed);
    }
    join_as("open.example.test", alice, host);
    expect_talk();
    EXPECT(has_met(&callee, NULL));
}

LOOP_TEST(an_open_site_does_not_let_clients_in_under_a_closed_ones_name)
{
    tl_tls_opts open = server_opts(&pki.localhost), closed = strict_server_opts(&pki.renewed);
    open.next = &closed;
    join(usual_client(), new_tls(open));
    expect_no_certificate_refused();
}

LOOP_TEST(names_tell_apart_sites_that_share_a_certificate)
{
    tl_tls_opts open = server_opts(&pki.wildcard), closed = strict_server_opts(&pki.wildcard);
    closed.name = "Admin.example.test.";
    open.next = &closed;
    tl_tls *host = new_tls(open), *client = new_tls(client_opts(NULL));
    join_as("shop.example.test", client, host);
    expect_talk();
    hang_up();
    join_as("admin.example.test", client, host);
    expect_no_certificate_refused();
}

static int accept_anybody(int is_good UNUSED, X509_STORE_CTX *store UNUSED)
{
    return 1;
}

static int be_peculiar(void *arg, SSL_CTX *context)
{
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, accept_anybody);
    X509_VERIFY_PARAM_set_time(SSL_CTX_get0_param(context), 1);
    EXPECT(X509_VERIFY_PARAM_set1_email(SSL_CTX_get0_param(context), "nobody@example.test", 0));
    return limit_version(arg, context);
}

LOOP_TEST_EACH(the_first_sites_way_to_verify_does_not_reach_the_others, 2)
{
    choose_version(_i);
    tl_tls_opts first = server_opts(&pki.localhost), second = strict_server_opts(&pki.www);
    first.on_context = be_peculiar;
    first.next = &second;
    tl_tls *host = new_tls(first);
    join_as("www.example.test", new_client_with(&pki.alice), host);
    expect_talk();
    hang_up();
    join_as("www.example.test", new_client_with(&pki.stranger), host);
    EXPECT_FAILURE(&callee, -EKEYREJECTED, "unknown issuer");
}

static int refuse_anybody(int is_good UNUSED, X509_STORE_CTX *store)
{
    X509_STORE_CTX_set_error(store, X509_V_ERR_CERT_REVOKED);
    return 0;
}

static int refuse_in_the_store(void *arg UNUSED, SSL_CTX *context)
{
    X509_STORE_set_verify_cb(SSL_CTX_get_cert_store(context), refuse_anybody);
    return 0;
}

LOOP_TEST(the_first_sites_callback_does_not_silence_that_of_anothers_store)
{
    tl_tls_opts first = server_opts(&pki.localhost), second = strict_server_opts(&pki.www);
    first.on_context = be_peculiar;
    first.next = &second;
    second.on_context = refuse_in_the_store;
    join_as("www.example.test", new_client_with(&pki.alice), new_tls(first));
    EXPECT_FAILURE(&callee, -EKEYREJECTED, "has been revoked");
}

LOOP_TEST(roots_whose_names_would_not_fit_in_a_message_are_not_named)
{
    enum {
        COUNT = 900
    };
    static char text[COUNT * 1024];
    certificate root = make_certificate((certificate_plan){
        .subject = "an authority with a name that is about as long as one can be",
        .is_authority = true});
    char *end = stpcpy(text, pki.root.pem);
    for (int i = 0; i < COUNT; i++)
        end = stpcpy(end, root.pem);
    free_certificate(&root);
    tl_tls_opts opts = server_opts(&pki.localhost);
    opts.roots = text_pem(text);
    join_as("localhost", new_client_with(&pki.alice), new_tls(opts));
    expect_talk();
    EXPECT(has_met(&callee, &pki.alice));
}

static int be_demanding(void *arg UNUSED, SSL_CTX *context)
{
    SSL_CTX_set_verify_depth(context, 0);
    SSL_CTX_set_security_level(context, 3);
    (void)SSL_CTX_set_options(context, SSL_OP_CIPHER_SERVER_PREFERENCE);
    EXPECT(SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) &&
           SSL_CTX_set_num_tickets(context, 0) &&
           SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256"));
    return 0;
}

static void expect_demands(bool are_made)
{
    SSL *ssl = ssl_of(&callee);
    ck_assert_int_eq(SSL_get_verify_depth(ssl) == 0, are_made);
    ck_assert_int_eq(SSL_get_security_level(ssl) == 3, are_made);
    ck_assert_int_eq(!!(SSL_get_options(ssl) & SSL_OP_CIPHER_SERVER_PREFERENCE), are_made);
    ck_assert_int_eq(strcmp(SSL_get_cipher_name(ssl), "TLS_AES_128_GCM_SHA256") == 0, are_made);
    ck_assert_int_eq(!SSL_SESSION_has_ticket(SSL_get_session(ssl_of(&caller))), are_made);
}

LOOP_TEST_EACH(what_on_context_sets_holds_for_its_own_site_alone, 2)
{
    tl_tls_opts sites[] = {server_opts(&pki.localhost), server_opts(&pki.www)};
    sites[0].next = &sites[1];
    sites[_i].on_context = be_demanding;
    tl_tls *host = new_tls(sites[0]);
    for (int i = 0; i < 4; i++) {
        bool is_demanding = choose_version(i) == _i;
        join_as(i / 2 ? "www.example.test" : "localhost", new_tls(client_opts(NULL)), host);
        if (is_demanding && tls_version == TLS1_2_VERSION) {
            RUN_UNTIL(callee.probe.log[0]);
            ck_assert_str_eq(callee.probe.log, "c");
            EXPECT_FAILURE(&caller, -EPROTO, "no version of TLS in common");
            continue;
        }
        expect_talk();
        if (tls_version == TLS1_3_VERSION)
            expect_demands(is_demanding);
        hang_up();
    }
}

static tl_tls *new_speaking(tl_tls_opts opts, const char *protocols)
{
    opts.alpn = protocols;
    return new_tls(opts);
}

static void expect_protocol(const char *name)
{
    expect_talk();
    ck_assert_pstr_eq(tl_tls_alpn(fx.ctx, caller.probe.conn), name);
    ck_assert_pstr_eq(tl_tls_alpn(fx.ctx, callee.probe.conn), name);
    hang_up();
}

LOOP_TEST_EACH(alpn_takes_the_servers_best_that_the_client_has, 2)
{
    static const char *const cases[][3] = {
        {"http/1.1,h2", "h2,http/1.1", "h2"},
        {" h2c , http/1.1 ", "h2,\thttp/1.1", "http/1.1"},
        {NULL, "h2", NULL},
        {"h2", NULL, NULL},
    };
    choose_version(_i);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        join(new_speaking(client_opts("localhost"), cases[i][0]),
             new_speaking(server_opts(&pki.localhost), cases[i][1]));
        expect_protocol(cases[i][2]);
    }
    join(new_speaking(client_opts("localhost"), "h"),
         new_speaking(server_opts(&pki.localhost), "h2"));
    EXPECT_FAILURE(&caller, -EPROTO, "ALPN");
    EXPECT_FAILURE(&callee, -EPROTO, "ALPN");
}

LOOP_TEST_EACH(each_site_has_its_own_protocols_even_when_it_resumes, 2)
{
    choose_version(_i);
    tl_tls_opts first = server_opts(&pki.localhost), second = server_opts(&pki.www);
    second.alpn = "imap";
    first.next = &second;
    tl_tls *host = new_speaking(first, "h2"), *client = new_speaking(client_opts(NULL), "h2,imap");
    for (int i = 0; i < 4; i++) {
        join_as(i % 2 ? "www.example.test" : "localhost", client, host);
        expect_talk();
        ck_assert_int_eq(SSL_session_reused(ssl_of(&callee)), i >= 2);
        expect_protocol(i % 2 ? "imap" : "h2");
    }
}

LOOP_TEST(alpn_agrees_with_another_implementation)
{
    static const unsigned char offered[] = "\x02h3\x08http/1.1";
    EXPECT(SSL_CTX_set_alpn_protos(peer_context(AS_SERVER), offered, sizeof offered - 1) == 0);
    open_to_peer(AS_SERVER, new_speaking(server_opts(&pki.localhost), "h2,http/1.1"));
    const unsigned char *chosen = NULL;
    unsigned size = 0;
    SSL_get0_alpn_selected(peer.ssl, &chosen, &size);
    EXPECT(size == 8 && memcmp(chosen, "http/1.1", size) == 0);
    ck_assert_pstr_eq(tl_tls_alpn(fx.ctx, ours.probe.conn), "http/1.1");
}
