#include <stdio.h>

#include "tests/support/test.h"
#include "tools/examples/common/child.h"
#include "tools/examples/curl/tests/http.h"

TEST_EACH(curl_downloads_through_the_proxy, CHILD_BACKENDS)
{
    const char *backend = child_backend(_i);
    child proxy = child_start(backend, ARGS("tools/examples/proxy/proxy", "--threads", "2", "--to",
                                            start_http_server(1)));
    char large[64];
    char small[64];
    (void)sprintf(large, "http://127.0.0.1:%s/5000000", proxy.port);
    (void)sprintf(small, "http://127.0.0.1:%s/28", proxy.port);
    child_outcome outcome = child_run(ARGS("curl", "--disable", "-sS", "--write-out",
                                           "(%{size_download})", "-o", "/dev/null", large, small));
    ck_assert_msg(outcome.exit_code != 127, "curl is missing (Debian: curl)");
    ck_assert_str_eq(outcome.output, "(5000000)abcdefghijklmnopqrstuvwxyzab(28)");
    child_stop(&proxy);
}
