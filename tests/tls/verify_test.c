/* What a client accepts by default, and how it learns the name to verify. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/tls/peer.h"

/* At its usual level OpenSSL would refuse the old versions by itself, for their digests. */
static int allow_weak_algorithms(void *arg UNUSED, SSL_CTX *context)
{
    SSL_CTX_set_security_level(context, 0);
    return 0;
}

LOOP_TEST_EACH(versions_before_1_2_are_refused, 4)
{
    role part = _i / 2 ? AS_SERVER : AS_CLIENT;
    tl_tls_opts opts = part == AS_SERVER ? server_opts(&pki.localhost) : client_opts("localhost");
    opts.on_context = allow_weak_algorithms;
    tls_version = _i % 2 ? TLS1_1_VERSION : TLS1_VERSION;
    allow_weak_algorithms(NULL, peer_context(part));
    face_peer(part, tls_conn_opts(new_tls(opts)));
    DRIVE_UNTIL(ours.probe.log[0]);
    ck_assert_str_eq(ours.probe.log, "c");
    EXPECT_FAILURE(&ours, -EPROTO, "no version of TLS in common");
}

LOOP_TEST_EACH(the_latest_common_version_is_spoken, EACH_WAY)
{
    role part = choose_way(_i);
    tl_tls_opts opts = part == AS_SERVER ? server_opts(&pki.localhost) : client_opts("localhost");
    opts.on_context = NULL;
    open_to_peer(part, new_tls(opts));
    expect_talk_with_peer();
    ck_assert_int_eq(SSL_version(peer.ssl), tls_version);
}

static void expect_sni(const char *name)
{
    ck_assert_pstr_eq(SSL_get_servername(ssl_of(&callee), TLSEXT_NAMETYPE_host_name), name);
}

LOOP_TEST_EACH(a_host_name_is_sent_as_sni_and_an_address_is_not, 2)
{
    static const char *const names[][2] = {{"localhost", "localhost"},
                                           {"LocalHost.", "localhost"},
                                           {"127.0.0.1", NULL},
                                           {"::1", NULL},
                                           {"[::1]", NULL},
                                           {"0:0::1", NULL}};
    choose_version(_i);
    tl_tls *client = new_tls(client_opts(NULL)), *host = usual_server();
    for (int i = 0; i < COUNT_OF(names); i++) {
        join_as(names[i][0], client, host);
        expect_talk();
        expect_sni(names[i][1]);
        hang_up();
    }
}

LOOP_TEST_EACH(another_name_or_address_is_refused, 2)
{
    static const char *const names[] = {"localhost.test", "local", "127.0.0.2", "::2", "first"};
    choose_version(_i);
    tl_tls *client = new_tls(client_opts(NULL)), *host = usual_server();
    for (int i = 0; i < COUNT_OF(names); i++) {
        join_as(names[i], client, host);
        say(&caller.probe, "secret");
        EXPECT_FAILURE(&caller, -EKEYREJECTED, "wrong name");
        EXPECT_WORDS(caller.why, i == 3 ? ":2." : names[i]);
        EXPECT_FAILURE(&callee, -EPROTO, "refused our certificate");
        ck_assert_str_eq(callee.probe.log, "c");
    }
}

LOOP_TEST(a_wildcard_stands_for_one_whole_label)
{
    certificate partial = make_certificate(
        (certificate_plan){.subject = "w", .names = "DNS:w*.example.test", .issuer = &pki.root});
    tl_tls *client = new_tls(client_opts(NULL)), *whole = new_tls(server_opts(&pki.wildcard));
    join_as("www.example.test", client, whole);
    expect_talk();
    hang_up();
    static const char *const names[] = {"example.test", "a.b.example.test", "web.example.test"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        join_as(names[i], client, i < 2 ? whole : new_tls(server_opts(&partial)));
        EXPECT_FAILURE(&caller, -EKEYREJECTED, "wrong name");
        RUN_UNTIL(callee.probe.closed);
    }
    free_certificate(&partial);
}

static const char *server_as(const char *host)
{
    static char text[64];
    SYS(snprintf(text, sizeof text, "%s:%u", host, ntohs(server.address.as.ipv4.sin_port)));
    return text;
}

/* The test has no say in what listens on ::1, so the attempts keep to IPv4. */
static void connect_by_ipv4(tl_tls *client, const char *host)
{
    tl_address from = parsed("127.0.0.1:0");
    tl_conn_opts conn = tls_conn_opts(client);
    tl_client_opts opts = tl_client_make(server_as(host), &conn);
    opts.from = &from;
    reset_side(&caller);
    probe_connect(&caller.probe, opts);
}

LOOP_TEST_EACH(the_name_comes_from_where_the_client_connects_to, 2)
{
    const char *host = _i ? "localhost" : "127.0.0.1";
    tl_tls *client = new_tls(client_opts(NULL)), *tls = new_tls(server_opts(&pki.www));
    start_tls_server(tls, NULL);
    connect_by_ipv4(client, host);
    EXPECT_FAILURE(&caller, -EKEYREJECTED, JOINED("not for ", host, "."));
    tl_tls_opts right = server_opts(&pki.localhost);
    MUST(tl_tls_replace(tls, &right, NULL));
    connect_by_ipv4(client, host);
    expect_delivery(&caller, &caller, "echo");
    ck_assert_pstr_eq(
        SSL_get_servername(tl_tls_ssl(fx.ctx, served[0].conn), TLSEXT_NAMETYPE_host_name),
        _i ? host : NULL);
}

LOOP_TEST(an_ipv6_address_is_verified_without_its_brackets)
{
    model.echo = true;
    plan_server("[::1]:0");
    server.conn = tls_conn_opts(usual_server());
    int error = tl_server_start(fx.ctx, &server.opts, &server.id);
    if (error == -EADDRNOTAVAIL || error == -EAFNOSUPPORT)
        skip("there is no IPv6 loopback address");
    MUST(tl_server_address(fx.ctx, server.id, &server.address));
    connect_side(&caller, new_tls(client_opts(NULL)), NULL);
    expect_delivery(&caller, &caller, "echo");
}

LOOP_TEST(the_name_in_the_options_wins)
{
    start_tls_server(new_tls(server_opts(&pki.www)), NULL);
    connect_side(&caller, new_tls(client_opts("www.example.test")), NULL);
    expect_delivery(&caller, &caller, "echo");
}

LOOP_TEST(a_client_with_no_name_is_refused_at_the_call)
{
    tl_conn_opts opts = tls_conn_opts(new_tls(client_opts(NULL)));
    fd_pair pair = make_socket_pair();
    ck_assert_int_eq(tl_conn_adopt(fx.ctx, &opts, pair.near, NULL, NULL), -EDESTADDRREQ);
    EXPECT(is_open(pair.near));
    tl_client_opts client = tl_client_make("./no-such-socket", &opts);
    ck_assert_int_eq(tl_client_connect(fx.ctx, &client, NULL, NULL), -EDESTADDRREQ);
    ck_assert_int_eq(tl_client_start(fx.ctx, &client, NULL), -EDESTADDRREQ);
    settle();
    ck_assert_int_eq(poll_now(pair.far, POLLIN), 0);
}

LOOP_TEST(a_name_that_would_match_too_much_is_refused_at_the_call)
{
    char overlong[300] = "";
    memset(overlong, 'a', 256);
    tl_filter *filter = tl_tls_filter(new_tls(client_opts(NULL)));
    join(NULL, NULL);
    tl_conn conn = caller.probe.conn;
    ck_assert_int_eq(tl_conn_start_filter(fx.ctx, conn, filter, NULL, NULL), -EDESTADDRREQ);
    ck_assert_int_eq(tl_conn_start_filter(fx.ctx, conn, filter, "", NULL), -EDESTADDRREQ);
    ck_assert_int_eq(tl_conn_start_filter(fx.ctx, conn, filter, ".", NULL), -EDESTADDRREQ);
    ck_assert_int_eq(tl_conn_start_filter(fx.ctx, conn, filter, ".example.test", NULL), -EINVAL);
    ck_assert_int_eq(tl_conn_start_filter(fx.ctx, conn, filter, overlong, NULL), -EINVAL);
    expect_delivery(&caller, &callee, "still plain");
}

LOOP_TEST_EACH(without_roots_the_systems_are_trusted, 2)
{
    SYS(setenv("SSL_CERT_FILE", save_text("system.pem", pki.other_root.pem), 1));
    SYS(setenv("SSL_CERT_DIR", make_folder().path, 1));
    tl_tls_opts opts = client_opts("localhost");
    if (_i)
        opts.roots = tl_pem_file(NULL);
    tl_tls *client = new_tls(opts);
    join(client, new_tls(server_opts(_i ? &pki.stranger : &pki.localhost)));
    expect_talk();
    hang_up();
    join(client, new_tls(server_opts(_i ? &pki.localhost : &pki.stranger)));
    EXPECT_FAILURE(&caller, -EKEYREJECTED, "unknown issuer");
}

LOOP_TEST_EACH(no_verify_accepts_any_certificate_under_any_name_or_none, 2)
{
    choose_version(_i);
    tl_tls_opts opts = client_opts(NULL);
    opts.roots = tl_pem_file(NULL);
    opts.flags = TL_TLS_NO_VERIFY;
    tl_tls *client = new_tls(opts);
    join(client, new_tls(server_opts(&pki.expired)));
    expect_talk();
    expect_sni(NULL);
    hang_up();
    join_as("another.test", client, new_tls(server_opts(&pki.self_signed)));
    expect_talk();
    expect_sni("another.test");
}

LOOP_TEST_EACH(a_chain_from_files_leads_to_the_root, 2)
{
    choose_version(_i);
    tl_tls_opts client = tl_tls_client_make(save_text("roots.pem", pki.root.pem));
    client.name = "localhost";
    client.on_context = limit_version;
    const char *chain = save_text("chain.pem", JOINED(pki.indirect.pem, pki.intermediate.pem));
    join(new_tls(client),
         new_tls(tl_tls_server_make(chain, save_text("key.pem", pki.indirect.key_pem))));
    expect_talk();
    EXPECT(has_met(&caller, &pki.indirect));
}

LOOP_TEST_EACH(whatever_is_among_the_roots_is_trusted, 2)
{
    tl_tls_opts opts = client_opts("localhost");
    opts.roots =
        text_pem(JOINED(pki.other_root.pem, _i ? pki.self_signed.pem : pki.intermediate.pem));
    join(new_tls(opts), new_tls(server_opts(_i ? &pki.self_signed : &pki.indirect)));
    expect_talk();
}

LOOP_TEST(a_certificate_that_is_no_authority_cannot_issue_another)
{
    certificate forged = make_certificate(
        (certificate_plan){.subject = "forged", .names = "DNS:localhost", .issuer = &pki.www});
    tl_tls_opts opts = server_opts(&forged);
    opts.certificate = text_pem(JOINED(forged.pem, pki.www.pem));
    join(usual_client(), new_tls(opts));
    EXPECT_FAILURE(&caller, -EKEYREJECTED, "is not acceptable: invalid CA");
    free_certificate(&forged);
}

LOOP_TEST_EACH(an_issuers_dates_are_not_blamed_on_the_peers_own_certificate, 2)
{
    certificate issuer = make_certificate((certificate_plan){.subject = "issuer",
                                                             .issuer = &pki.root,
                                                             .is_authority = true,
                                                             .days_from_now = _i ? 10 : -10});
    certificate own =
        make_certificate((certificate_plan){.subject = "localhost", .issuer = &issuer});
    tl_tls_opts opts = server_opts(&own);
    opts.certificate = text_pem(JOINED(own.pem, issuer.pem));
    join(usual_client(), new_tls(opts));
    EXPECT_FAILURE(&caller, -EKEYREJECTED,
                   _i ? "or root that is not valid yet" : "or root that has expired");
    free_certificate(&own);
    free_certificate(&issuer);
}
