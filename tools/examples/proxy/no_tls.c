/* What the proxy has in place of tls.c, where there is no OpenSSL. */
#include "tools/examples/common/example.h"
#include "tools/examples/proxy/tls.h"

proxy_filters proxy_make_filters(const proxy_tls *options, const char *target)
{
    (void)target;
    if (options->certificate || options->key || options->to_tls || options->roots)
        errx(EXAMPLE_USAGE, "this proxy was built without OpenSSL 3 (Debian: libssl-dev), so it "
                            "has no --cert, --key, --to-tls or --ca");
    return (proxy_filters){0};
}
