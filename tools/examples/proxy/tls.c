#include "tools/examples/proxy/tls.h"

#include <stdlib.h>

#include <thinloop/tls.h>

#include "tools/examples/common/example.h"

/* A Unix socket has no host, and neither has ":443". */
static bool has_host(const char *target)
{
    tl_address to;
    if (tl_address_parse(target, &to, NULL) < 0)
        return true; /* it is a name */
    if (to.as.any.sa_family == AF_INET6)
        return !IN6_IS_ADDR_UNSPECIFIED(&to.as.ipv6.sin6_addr);
    return to.as.any.sa_family == AF_INET && to.as.ipv4.sin_addr.s_addr != INADDR_ANY;
}

static void check_options(const proxy_tls *options, const char *target)
{
    if (options->key && !options->certificate)
        errx(EXAMPLE_USAGE, "--key needs --cert FILE, the certificate that it belongs to");
    if (options->roots && !options->to_tls)
        errx(EXAMPLE_USAGE, "--ca needs --to-tls: it verifies the target, and not the clients");
    if (options->to_tls && !has_host(target))
        errx(EXAMPLE_USAGE,
             "--to-tls needs a host name or an IP address to verify, and %s has none", target);
}

/* A reference to the filter keeps the certificates and the settings too. */
static tl_filter *make_filter(tl_tls_opts opts)
{
    tl_tls *tls = NULL;
    tl_tls_message why;
    if (tl_tls_new(&opts, &tls, &why) < 0)
        errx(EXIT_FAILURE, "%s", why.text);
    tl_filter *filter = tl_filter_retain(tl_tls_filter(tls));
    tl_tls_release(tls);
    return filter;
}

proxy_filters proxy_make_filters(const proxy_tls *options, const char *target)
{
    check_options(options, target);
    proxy_filters made = {0};
    if (options->certificate)
        made.inbound = make_filter(tl_tls_server_make(options->certificate, options->key));
    if (options->to_tls)
        made.outbound = make_filter(tl_tls_client_make(options->roots));
    return made;
}
