/* Options that make no sense are refused, with a sentence that says why. */
#include "tests/tls/pki.h"

static tl_tls_opts flagged(tl_tls_opts opts, uint64_t flags)
{
    opts.flags |= flags;
    return opts;
}

TEST(a_server_needs_a_certificate_and_takes_no_clients_options)
{
    tl_tls_opts opts = server_opts(&pki.localhost);
    expect_refusal(tl_tls_server_make(NULL, NULL), -EINVAL, "needs a certificate");
    expect_refusal(flagged(opts, TL_TLS_NO_VERIFY), -EINVAL, "for a client");
    expect_refusal(flagged(opts, TL_TLS_OPTIONAL_CLIENT_CERTIFICATE), -EINVAL, "needs roots");
}

TEST(a_name_that_could_never_match_is_refused)
{
    tl_tls_opts opts = server_opts(&pki.localhost);
    opts.name = "";
    expect_refusal(opts, -EINVAL, "The name is empty");
    opts.name = "*.example.test";
    expect_refusal(opts, -EINVAL, "is a wildcard");
    opts.name = "example.test";
    tl_tls_opts twin = opts;
    twin.name = "Example.Test.";
    opts.next = &twin;
    expect_refusal(opts, -EINVAL, "Two sites have the name example.test");
    expect_refusal(client_opts(".example.test"), -EINVAL, "begins with a dot");
}

TEST(roots_that_came_to_nothing_do_not_open_a_server_to_everybody)
{
    tl_tls_opts opts = server_opts(&pki.localhost);
    opts.roots = tl_pem_memory(NULL, 0);
    expect_refusal(opts, -EBADMSG, "is empty");
}

TEST(a_client_takes_no_servers_options_and_none_that_it_would_ignore)
{
    tl_tls_opts opts = client_opts(NULL), site = server_opts(&pki.localhost);
    expect_refusal(flagged(opts, TL_TLS_OPTIONAL_CLIENT_CERTIFICATE), -EINVAL, "for a server");
    expect_refusal(flagged(opts, TL_TLS_NO_VERIFY), -EINVAL, "would be ignored");
    opts.key = site.key;
    expect_refusal(opts, -EINVAL, "without its certificate");
    opts.next = &site;
    expect_refusal(opts, -EINVAL, "for a server");
}

TEST(options_must_come_from_a_maker_and_have_known_flags)
{
    expect_refusal((tl_tls_opts){0}, -EINVAL, "their maker");
    expect_refusal(flagged(client_opts(NULL), 1ULL << 40), -EINVAL, "newer than this library");
}

TEST(further_sites_are_servers_and_come_to_an_end)
{
    tl_tls_opts first = server_opts(&pki.localhost), second = client_opts(NULL);
    first.next = &second;
    expect_refusal(first, -EINVAL, "must be servers");
    first.next = &first;
    expect_refusal(first, -EINVAL, "more than 10000 sites");
}

TEST(a_malformed_list_of_protocols_is_refused)
{
    char longest[256] = "", too_many[4098] = "";
    memset(longest, 'a', 255);
    for (int i = 0; i < 4097; i++)
        too_many[i] = i % 2 ? ',' : 'a';
    const char *lists[] = {"", " ", ",", "h2,", ",h2", "h2,,h3", JOINED(longest, "a"), too_many};
    tl_tls_opts opts = client_opts(NULL);
    for (int i = 0; i < COUNT_OF(lists); i++) {
        opts.alpn = lists[i];
        expect_refusal(opts, -EINVAL, "ALPN");
    }
    opts.alpn = longest;
    new_tls(opts);
    too_many[4095] = 'a';
    too_many[4096] = '\0';
    opts.alpn = too_many;
    new_tls(opts);
}

static int refuse(void *arg, SSL_CTX *context UNUSED)
{
    return *(int *)arg;
}

TEST(an_error_from_on_context_fails_the_call)
{
    tl_tls_opts opts = server_opts(&pki.localhost);
    opts.on_context = refuse;
    opts.arg = &(int){-EDOM};
    expect_refusal(opts, -EDOM, "on_context failed");
}
