/* Certificates and proxies for the tests of TLS. Any failure fails the test. */
#ifndef TOOLS_EXAMPLES_PROXY_TESTS_TLS_FIXTURE_H
#define TOOLS_EXAMPLES_PROXY_TESTS_TLS_FIXTURE_H

#include "tools/examples/proxy/tests/traffic.h"

/* Moves the test to a new folder, where PROXY still names the proxy, and makes these files there:
 *
 *     ca.pem               an authority
 *     cert.pem, key.pem    its certificate for localhost and 127.0.0.1, and the key
 *     both.pem             that key and that certificate
 *     elsewhere.pem        its certificate for another name, with the key
 *     expired.pem          its certificate for the right names that has expired, with the key
 *     stranger.pem         a certificate for the right names from another authority, with the key
 */
void enter_folder_of_certificates(void);

#define SERVING_TLS "--cert", "cert.pem", "--key", "key.pem"
#define SPEAKING_TLS "--to-tls", "--ca", "ca.pem"

/* "HOST:PORT", which lasts until the next call. */
const char *host_and_port(const char *host, struct sockaddr_in address);

/* Starts a proxy with these options, on the backend and threads of that run of a PROXY_TEST. */
child start_proxy(int run, const char *to, const char *const *options);

/* Waits for the next line that any of the proxies logs, and expects both texts in it. */
void expect_logged(const char *text, const char *more);

/* Stops a proxy, and expects that no line has been logged but those that were expected. */
void stop_proxy(const child *proxy);

#endif
