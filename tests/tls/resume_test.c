/* Sessions resume, but only where a full handshake would have passed too. */
#include <openssl/x509v3.h>

#include "tests/tls/peer.h"

static bool pair_resumes(tl_tls *client, tl_tls *host)
{
    join(client, host);
    expect_talk();
    bool has_resumed = SSL_session_reused(ssl_of(&callee));
    EXPECT(SSL_session_reused(ssl_of(&caller)) == has_resumed);
    hang_up();
    return has_resumed;
}

LOOP_TEST_EACH(a_session_resumes_again_and_again_with_its_certificates, 2)
{
    choose_version(_i);
    tl_tls_opts opts = client_opts("localhost");
    set_identity(&opts, &pki.alice);
    tl_tls *client = new_tls(opts), *host = new_tls(strict_server_opts(&pki.localhost));
    EXPECT(!pair_resumes(client, host));
    for (int i = 0; i < 4; i++)
        EXPECT(pair_resumes(client, host));
    join(client, host);
    expect_talk();
    EXPECT(has_met(&callee, &pki.alice) && has_met(&caller, &pki.localhost));
    ck_assert_pstr_eq(SSL_get_servername(ssl_of(&callee), TLSEXT_NAMETYPE_host_name), "localhost");
}

LOOP_TEST_EACH(a_session_outlives_a_connection_that_was_reset, 2)
{
    choose_version(_i);
    tl_tls *client = usual_client(), *host = usual_server();
    join(client, host);
    expect_talk();
    MUST(tl_conn_abort(fx.ctx, callee.probe.conn, -EIO));
    RUN_UNTIL(caller.probe.closed && callee.probe.closed);
    EXPECT(pair_resumes(client, host));
}

LOOP_TEST_EACH(no_session_resumes_after_a_replace_on_either_side, EACH_WAY)
{
    bool is_server = choose_way(_i) == AS_SERVER;
    tl_tls *client = usual_client(), *host = usual_server();
    EXPECT(!pair_resumes(client, host));
    tl_tls_opts same = is_server ? server_opts(&pki.localhost) : client_opts("localhost");
    MUST(tl_tls_replace(is_server ? host : client, &same, NULL));
    EXPECT(!pair_resumes(client, host));
    EXPECT(pair_resumes(client, host));
}

static time_t now;

static int use_our_clock(void *arg UNUSED, SSL *ssl)
{
    X509_VERIFY_PARAM_set_time(SSL_get0_param(ssl), now);
    return 0;
}

/* The root expires in a day, and the certificate that it has issued a day later. */
LOOP_TEST_EACH(a_session_ends_when_its_chain_expires_however_often_it_was_renewed, EACH_WAY)
{
    const time_t hour = 3600;
    bool is_server = choose_way(_i) == AS_SERVER;
    certificate own = make_certificate(
        (certificate_plan){.subject = "localhost", .issuer = &pki.root, .days_from_now = 1});
    tl_tls_opts ends[] = {client_opts("localhost"), strict_server_opts(&own)};
    set_identity(&ends[0], &own);
    ends[is_server].on_ssl = use_our_clock;
    tl_tls *client = new_tls(ends[0]), *host = new_tls(ends[1]);
    free_certificate(&own);
    now = time(NULL) + hour;
    for (int i = 0; i < 4; i++)
        ck_assert_int_eq(pair_resumes(client, host), i > 0);
    now += 30 * hour;
    join(client, host);
    EXPECT_FAILURE(is_server ? &callee : &caller, -EKEYREJECTED, "has expired");
}

static int offer_saved(void *arg, SSL *ssl)
{
    EXPECT(SSL_set_session(ssl, arg));
    return use_our_clock(NULL, ssl);
}

LOOP_TEST_EACH(a_session_that_on_ssl_offers_is_held_to_the_same_rules, 4)
{
    bool has_other_roots = choose_version(_i);
    tl_tls_opts opts = client_opts("localhost");
    opts.on_ssl = offer_saved;
    tl_tls *host = usual_server();
    now = time(NULL);
    join(new_tls(opts), host);
    expect_talk();
    opts.arg = SSL_SESSION_dup(SSL_get_session(ssl_of(&caller)));
    hang_up();
    EXPECT(pair_resumes(new_tls(opts), host));
    if (has_other_roots)
        opts.roots = text_pem(pki.other_root.pem);
    else
        now += 30L * 3600;
    join(new_tls(opts), host);
    EXPECT_FAILURE(&caller, -EKEYREJECTED, has_other_roots ? "unknown issuer" : "has expired");
    SSL_SESSION_free(opts.arg);
}

static int use_own_store(void *arg, SSL *ssl)
{
    X509_STORE *store = X509_STORE_new();
    EXPECT(X509_STORE_add_cert(store, *(X509 **)arg) && SSL_set0_verify_cert_store(ssl, store));
    return 0;
}

LOOP_TEST_EACH(a_session_does_not_get_past_a_store_that_on_ssl_has_chosen, EACH_WAY)
{
    bool is_server = choose_way(_i) == AS_SERVER;
    X509 *root = pki.root.x509;
    tl_tls_opts ends[] = {client_opts("localhost"), strict_server_opts(&pki.localhost)};
    set_identity(&ends[0], &pki.alice);
    ends[is_server].on_ssl = use_own_store;
    ends[is_server].arg = (void *)&root;
    tl_tls *client = new_tls(ends[0]), *host = new_tls(ends[1]);
    EXPECT(!pair_resumes(client, host));
    root = pki.other_root.x509;
    join(client, host);
    EXPECT_FAILURE(is_server ? &callee : &caller, -EKEYREJECTED, "unknown issuer");
}

static void drop_ours(void)
{
    (void)tl_conn_abort(fx.ctx, ours.probe.conn, -EIO);
    RUN_UNTIL(ours.probe.closed);
}

/* The peer is a server that would resume any session of its own. */
static bool client_resumes(tl_tls *client, const char *name)
{
    face_peer(AS_CLIENT, tls_conn_opts(NULL));
    MUST(tl_conn_start_filter(fx.ctx, ours.probe.conn, tl_tls_filter(client), name, NULL));
    expect_talk_with_peer();
    drop_ours();
    return SSL_session_reused(peer.ssl);
}

LOOP_TEST_EACH(a_client_offers_a_session_only_under_its_name, 2)
{
    choose_version(_i);
    tl_tls *client = new_tls(client_opts(NULL));
    EXPECT(!client_resumes(client, "localhost"));
    EXPECT(!client_resumes(client, "127.0.0.1"));
    EXPECT(!client_resumes(client, "::1"));
    EXPECT(client_resumes(client, "LOCALHOST"));
    EXPECT(client_resumes(client, "127.0.0.1"));
}

enum {
    UNCHANGED,
    NO_VERIFY,
    OTHER_DEPTH,
    OTHER_FLAGS,
    OTHER_HOST,
    OTHER_ADDRESS,
    OTHER_SNI,
    ONE_CALLBACK,
    OTHER_CALLBACK,
    AS_ALICE,
    AS_BOB,
    CHANGES
};

static int keep_verdict(int is_good, X509_STORE_CTX *store UNUSED)
{
    return is_good;
}

static int accept_anybody(int is_good UNUSED, X509_STORE_CTX *store UNUSED)
{
    return 1;
}

static int change_settings(void *arg, SSL *ssl)
{
    int change = *(int *)arg;
    X509_VERIFY_PARAM *checks = SSL_get0_param(ssl);
    const certificate *identity = change == AS_ALICE ? &pki.alice : &pki.bob;
    if (change == NO_VERIFY)
        SSL_set_verify(ssl, SSL_VERIFY_NONE, NULL);
    if (change == ONE_CALLBACK || change == OTHER_CALLBACK)
        SSL_set_verify(ssl, SSL_VERIFY_PEER,
                       change == ONE_CALLBACK ? accept_anybody : keep_verdict);
    if (change == OTHER_DEPTH)
        SSL_set_verify_depth(ssl, 3);
    EXPECT(change != OTHER_FLAGS || X509_VERIFY_PARAM_set_flags(checks, X509_V_FLAG_NO_CHECK_TIME));
    EXPECT(change != OTHER_HOST || SSL_add1_host(ssl, "another.test"));
    EXPECT(change != OTHER_ADDRESS || X509_VERIFY_PARAM_set1_ip_asc(checks, "127.0.0.1"));
    EXPECT(change != OTHER_SNI || SSL_set_tlsext_host_name(ssl, "another.test"));
    EXPECT(change < AS_ALICE ||
           SSL_use_cert_and_key(ssl, identity->x509, identity->key, NULL, true));
    return 0;
}

LOOP_TEST_EACH(a_client_offers_a_session_only_under_the_settings_that_on_ssl_gave_it, 2)
{
    choose_version(_i);
    int change;
    tl_tls_opts opts = client_opts(NULL);
    opts.on_ssl = change_settings;
    opts.arg = &change;
    tl_tls *client = new_tls(opts);
    for (int round = 0; round < 2; round++)
        for (change = 0; change < CHANGES; change++)
            ck_assert_msg(client_resumes(client, "localhost") == round, "change %d, round %d",
                          change, round);
}

static SSL_SESSION *session;

/* The peer is a client that offers `session` to anybody. */
static void offer_session(tl_tls *host, const char *name)
{
    face_peer(AS_SERVER, tls_conn_opts(host));
    EXPECT(SSL_set_tlsext_host_name(peer.ssl, name));
    peer_offer(session);
    DRIVE_UNTIL(ours.probe.log[0]);
}

static bool server_resumes(tl_tls *host, const char *name)
{
    offer_session(host, name);
    expect_talk_with_peer();
    if (!session)
        session = SSL_SESSION_dup(SSL_get_session(peer.ssl));
    drop_ours();
    return SSL_session_reused(peer.ssl);
}

static void expect_certificate_demanded(tl_tls *host, const char *name)
{
    offer_session(host, name);
    ck_assert_str_eq(ours.probe.log, "c");
    EXPECT_FAILURE(&ours, -EKEYREJECTED, "has no certificate");
}

LOOP_TEST_EACH(a_server_resumes_a_session_only_under_its_name, 2)
{
    choose_version(_i);
    tl_tls *host = new_tls(server_opts(&pki.wildcard));
    EXPECT(!server_resumes(host, "a.example.test"));
    EXPECT(!server_resumes(host, "b.example.test"));
    EXPECT(!server_resumes(host, NULL));
    EXPECT(server_resumes(host, "a.example.test"));
}

LOOP_TEST_EACH(a_session_from_an_open_site_does_not_get_into_one_that_needs_a_certificate, 4)
{
    bool is_strict_first = choose_version(_i);
    tl_tls_opts open = server_opts(&pki.localhost), strict = strict_server_opts(&pki.www);
    tl_tls_opts *first = is_strict_first ? &strict : &open;
    first->next = is_strict_first ? &open : &strict;
    tl_tls *host = new_tls(*first);
    EXPECT(!server_resumes(host, "localhost"));
    expect_certificate_demanded(host, "www.example.test");
    if (is_strict_first)
        expect_certificate_demanded(host, NULL);
    EXPECT(server_resumes(host, "localhost"));
}

static int share_ticket_keys(void *arg, SSL_CTX *context)
{
    char keys[80] = "the same for all";
    EXPECT(SSL_CTX_set_tlsext_ticket_keys(context, keys, sizeof keys));
    return limit_version(arg, context);
}

static tl_tls *new_sharing(tl_tls_opts opts)
{
    opts.on_context = share_ticket_keys;
    return new_tls(opts);
}

LOOP_TEST_EACH(shared_ticket_keys_do_not_get_a_session_past_a_demand_for_a_certificate, 4)
{
    tl_tls_opts lax = server_opts(&pki.localhost);
    if (choose_version(_i)) {
        lax.roots = text_pem(pki.root.pem);
        lax.flags |= TL_TLS_OPTIONAL_CLIENT_CERTIFICATE;
    }
    EXPECT(!server_resumes(new_sharing(lax), "localhost"));
    expect_certificate_demanded(new_sharing(strict_server_opts(&pki.localhost)), "localhost");
    EXPECT(server_resumes(new_sharing(lax), "localhost"));
}

LOOP_TEST_EACH(shared_ticket_keys_do_not_carry_a_session_to_another_certificate, 2)
{
    choose_version(_i);
    EXPECT(!server_resumes(new_sharing(server_opts(&pki.localhost)), NULL));
    EXPECT(!server_resumes(new_sharing(server_opts(&pki.www)), NULL));
    EXPECT(server_resumes(new_sharing(server_opts(&pki.localhost)), NULL));
}

LOOP_TEST_EACH(shared_ticket_keys_do_not_get_a_session_past_other_roots, 2)
{
    choose_version(_i);
    EXPECT(
        SSL_CTX_use_cert_and_key(peer_context(AS_SERVER), pki.alice.x509, pki.alice.key, NULL, 1));
    tl_tls_opts opts = strict_server_opts(&pki.localhost);
    EXPECT(!server_resumes(new_sharing(opts), "localhost"));
    EXPECT(server_resumes(new_sharing(opts), "localhost"));
    opts.roots = text_pem(pki.other_root.pem);
    offer_session(new_sharing(opts), "localhost");
    ck_assert_str_eq(ours.probe.log, "c");
    EXPECT_FAILURE(&ours, -EKEYREJECTED, "unknown issuer");
}

/* Adds a revocation list, which names the certificate in `arg` if there is one. */
static int check_revocation(void *arg, SSL_CTX *context)
{
    X509_CRL *list = X509_CRL_new();
    ASN1_TIME *since = X509_getm_notBefore(pki.root.x509);
    if (arg) {
        X509_REVOKED *entry = X509_REVOKED_new();
        EXPECT(X509_REVOKED_set_serialNumber(entry, X509_get_serialNumber(arg)) &&
               X509_REVOKED_set_revocationDate(entry, since) && X509_CRL_add0_revoked(list, entry));
    }
    X509_STORE *store = SSL_CTX_get_cert_store(context);
    EXPECT(X509_CRL_set_issuer_name(list, X509_get_subject_name(pki.root.x509)) &&
           X509_CRL_set1_lastUpdate(list, since) &&
           X509_CRL_sign(list, pki.root.key, EVP_sha256()) && X509_STORE_add_crl(store, list) &&
           X509_STORE_set_flags(store, X509_V_FLAG_CRL_CHECK));
    X509_CRL_free(list);
    return share_ticket_keys(arg, context);
}

LOOP_TEST_EACH(shared_ticket_keys_do_not_get_a_session_past_a_revocation, 2)
{
    choose_version(_i);
    tl_tls_opts alice = client_opts("localhost"), opts = strict_server_opts(&pki.localhost);
    set_identity(&alice, &pki.alice);
    opts.on_context = check_revocation;
    tl_tls *client = new_tls(alice), *host = new_tls(opts);
    EXPECT(!pair_resumes(client, host));
    EXPECT(pair_resumes(client, host));
    opts.arg = pki.alice.x509;
    MUST(tl_tls_replace(host, &opts, NULL));
    join(client, host);
    EXPECT_FAILURE(&callee, -EKEYREJECTED, "has been revoked");
    EXPECT_FAILURE(&caller, -EPROTO, "has been revoked");
}

static int hellos, on_ssl_calls;

static void count_hellos(int is_output, int version UNUSED, int type, const void *message,
                         size_t size UNUSED, SSL *ssl UNUSED, void *arg UNUSED)
{
    hellos += !is_output && type == SSL3_RT_HANDSHAKE &&
              *(const unsigned char *)message == SSL3_MT_CLIENT_HELLO;
}

static int count_on_ssl(void *arg UNUSED, SSL *ssl UNUSED)
{
    on_ssl_calls++;
    return 0;
}

/* A client's first hello has a key for X25519 alone. */
static int demand_another_group(void *arg UNUSED, SSL_CTX *context)
{
    SSL_CTX_set_msg_callback(context, count_hellos);
    return SSL_CTX_set1_groups_list(context, "P-256") ? 0 : -EINVAL;
}

static tl_tls *new_retrying_server(void)
{
    tl_tls_opts first = server_opts(&pki.www), second = server_opts(&pki.localhost);
    first.on_context = second.on_context = demand_another_group;
    first.on_ssl = second.on_ssl = count_on_ssl;
    first.next = &second;
    return new_tls(first);
}

LOOP_TEST(a_second_hello_after_a_retry_request_keeps_its_site_and_resumes)
{
    tl_tls *client = usual_client(), *host = new_retrying_server();
    EXPECT(!pair_resumes(client, host));
    EXPECT(hellos == 2 && on_ssl_calls == 1);
    EXPECT(pair_resumes(client, host));
    EXPECT(hellos == 4 && on_ssl_calls == 2);
}

LOOP_TEST(a_second_hello_cannot_ask_for_another_name)
{
    face_peer(AS_SERVER, tls_conn_opts(new_retrying_server()));
    peer_listen();
    EXPECT(SSL_set_tlsext_host_name(peer.ssl, "www.example.test"));
    DRIVE_UNTIL(ours.probe.log[0]);
    ck_assert_int_eq(hellos, 2);
    EXPECT_FAILURE(&ours, -EPROTO, "changed during the handshake");
}
