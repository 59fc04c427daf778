/* The proxy's TLS on every backend, without threads and with. Its peers are the test, which calls
 * OpenSSL on blocking sockets, and a second proxy. */
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <openssl/ssl.h>

#include "tests/support/fds.h"
#include "tools/examples/proxy/tests/tls_fixture.h"
#include "tools/examples/service/tests/resident.h"

static int listener;
static child proxy;

static void start(int run, const char *const *options)
{
    enter_folder_of_certificates();
    listener = make_listener();
    proxy = start_proxy(run, host_and_port("127.0.0.1", address_of(listener)), options);
}

/* A route on which one side has TLS. */
typedef struct {
    SSL *ssl;
    int secure, plain;
    char peer[64]; /* what the log calls the secure side */
} mixed_route;

static SSL *new_ssl(int fd)
{
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    EXPECT(context && SSL_CTX_use_certificate_chain_file(context, "cert.pem") &&
           SSL_CTX_use_PrivateKey_file(context, "key.pem", SSL_FILETYPE_PEM));
    SSL *ssl = SSL_new(context);
    EXPECT(ssl && SSL_set_fd(ssl, fd));
    SSL_CTX_free(context);
    return ssl;
}

/* Runs a PROXY_TEST with TLS toward the client, and again with TLS toward the target. */
#define EITHER_SIDE_TEST(name) TEST_EACH(name, 4 * CHILD_BACKENDS)

static mixed_route open_mixed_route(int run)
{
    bool serves = run % 2;
    start(run / 2, serves ? ARGS(SERVING_TLS) : ARGS(SPEAKING_TLS));
    int client = child_connect(&proxy);
    mixed_route ends = {.secure = serves ? client : accept_next(listener)};
    ends.ssl = new_ssl(ends.secure);
    ck_assert_int_eq(serves ? SSL_connect(ends.ssl) : SSL_accept(ends.ssl), 1);
    ends.plain = serves ? accept_next(listener) : client;
    stpcpy(ends.peer, host_and_port("TLS with 127.0.0.1", address_of(ends.secure)));
    return ends;
}

static void finish(const mixed_route *ends)
{
    SSL_free(ends->ssl);
    close_route((route){ends->secure, ends->plain});
    stop_proxy(&proxy);
}

static void send_from_secure(const mixed_route *ends)
{
    char heard[4];
    ck_assert_int_eq(SSL_write(ends->ssl, "ping", sizeof heard), sizeof heard);
    recv_all(ends->plain, heard, sizeof heard);
    ck_assert_mem_eq(heard, "ping", sizeof heard);
}

static void send_from_plain(const mixed_route *ends)
{
    char heard[4];
    send_all(ends->plain, "pong", sizeof heard);
    ck_assert_int_eq(SSL_read(ends->ssl, heard, sizeof heard), sizeof heard);
    ck_assert_mem_eq(heard, "pong", sizeof heard);
}

static bool ends_in_close_notify(SSL *ssl)
{
    char byte;
    int result = SSL_read(ssl, &byte, 1);
    EXPECT(result <= 0);
    return SSL_get_error(ssl, result) == SSL_ERROR_ZERO_RETURN;
}

static void end_secure(const mixed_route *ends)
{
    EXPECT(SSL_shutdown(ends->ssl) >= 0);
    ck_assert_int_eq(how_it_ends(ends->plain), 0);
}

static void end_plain(const mixed_route *ends)
{
    SYS(shutdown(ends->plain, SHUT_WR));
    EXPECT(ends_in_close_notify(ends->ssl));
}

EITHER_SIDE_TEST(close_notify_becomes_a_fin_and_the_other_direction_goes_on)
{
    mixed_route ends = open_mixed_route(_i);
    send_from_secure(&ends);
    end_secure(&ends);
    send_from_plain(&ends);
    end_plain(&ends);
    finish(&ends);
}

EITHER_SIDE_TEST(a_fin_becomes_close_notify_and_the_other_direction_goes_on)
{
    mixed_route ends = open_mixed_route(_i);
    send_from_plain(&ends);
    end_plain(&ends);
    send_from_secure(&ends);
    end_secure(&ends);
    finish(&ends);
}

/* It is more than the plain side takes before it reads, so the proxy's kernel has the rest. */
EITHER_SIDE_TEST(a_stream_without_close_notify_arrives_and_ends_in_a_reset)
{
    static char bytes[200 * 1024];
    mixed_route ends = open_mixed_route(_i);
    ck_assert_int_eq(SSL_write(ends.ssl, bytes, sizeof bytes), sizeof bytes);
    SYS(shutdown(ends.secure, SHUT_WR));
    expect_logged(ends.peer, "without close_notify");
    recv_all(ends.plain, bytes, sizeof bytes);
    ck_assert_int_eq(how_it_ends(ends.plain), ECONNRESET);
    finish(&ends);
}

EITHER_SIDE_TEST(a_reset_does_not_become_close_notify)
{
    mixed_route ends = open_mixed_route(_i);
    (void)signal(SIGPIPE, SIG_IGN);
    send_from_plain(&ends);
    reset_connection(ends.plain);
    EXPECT(!ends_in_close_notify(ends.ssl));
    ends.plain = -1;
    finish(&ends);
}

EITHER_SIDE_TEST(a_damaged_record_is_logged_and_ends_in_a_reset)
{
    static const char record[5 + 32] = {SSL3_RT_APPLICATION_DATA, 3, 3, 0, 32};
    mixed_route ends = open_mixed_route(_i);
    send_from_secure(&ends);
    send_all(ends.secure, record, sizeof record);
    ck_assert_int_eq(how_it_ends(ends.plain), ECONNRESET);
    expect_logged(ends.peer, "damaged");
    finish(&ends);
}

PROXY_TEST(a_client_that_speaks_plain_text_is_logged_and_never_reaches_the_target)
{
    start(_i, ARGS(SERVING_TLS));
    int client = close_at_end(child_connect(&proxy));
    put(client, "GET / HTTP/1.0\r\n\r\n");
    expect_closed(client);
    expect_logged(host_and_port("handshake with 127.0.0.1", address_of(client)), "plain text");
    ck_assert_int_eq(poll_now(listener, POLLIN), 0);
    stop_proxy(&proxy);
}

/* The proxy is stopped meanwhile, so the reset is there before it asks for the address. */
PROXY_TEST(a_client_that_resets_its_handshake_is_logged_by_its_address)
{
    start(_i, ARGS(SERVING_TLS));
    SYS(kill(proxy.pid, SIGSTOP));
    SYS(TEMP_FAILURE_RETRY(waitpid(proxy.pid, NULL, WUNTRACED)));
    int client = child_connect(&proxy);
    const char *peer = host_and_port("handshake with 127.0.0.1", address_of(client));
    reset_connection(client);
    SYS(kill(proxy.pid, SIGCONT));
    expect_logged(peer, "lost during the handshake");
    stop_proxy(&proxy);
}

PROXY_TEST(a_target_that_speaks_plain_text_is_logged_and_the_client_is_reset)
{
    start(_i, ARGS(SPEAKING_TLS));
    int client = close_at_end(child_connect(&proxy));
    put(close_at_end(accept_next(listener)), "220 ready\r\n");
    ck_assert_int_eq(how_it_ends(client), ECONNRESET);
    expect_logged(host_and_port("handshake with 127.0.0.1", address_of(listener)), "plain text");
    stop_proxy(&proxy);
}

/* Each run waits out the grace, so threads take turns among the backends. */
TEST_EACH(a_stop_signal_does_not_wait_for_a_handshake_to_time_out, CHILD_BACKENDS)
{
    start(_i % 2 ? _i : _i + CHILD_BACKENDS, ARGS(SERVING_TLS));
    int silent = close_at_end(child_connect(&proxy));
    mixed_route ends = {.secure = child_connect(&proxy)};
    ck_assert_int_eq(SSL_connect(ends.ssl = new_ssl(ends.secure)), 1);
    ends.plain = accept_next(listener);
    (void)signal(SIGPIPE, SIG_IGN);

    /* The handshake's timeout would be logged. */
    stop_proxy(&proxy);
    expect_closed(silent);
    EXPECT(!ends_in_close_notify(ends.ssl));
    ck_assert_int_eq(how_it_ends(ends.plain), ECONNRESET);
    SSL_free(ends.ssl);
    close_route((route){ends.secure, ends.plain});
}

/* A chain of two proxies, with TLS between them. `proxy` is the one that serves it. */

static child front;

static void start_chain(int run)
{
    start(run, ARGS("--cert", "both.pem"));
    front = start_proxy(run, host_and_port("localhost", proxy.address), ARGS(SPEAKING_TLS));
}

static route open_route(void)
{
    int client = child_connect(&front);
    return (route){client, accept_next(listener)};
}

static void stop_chain(void)
{
    stop_proxy(&front);
    stop_proxy(&proxy);
}

PROXY_TEST(a_chain_relays_a_half_close_from_either_side)
{
    start_chain(_i);
    route ends = open_route();
    half_close(ends.client, ends.target);
    ends = open_route();
    half_close(ends.target, ends.client);
    stop_chain();
}

/* The second proxy is stopped until the client is done. */
PROXY_TEST(what_a_client_sent_before_the_handshake_arrives_with_its_end)
{
    start_chain(_i);
    SYS(kill(proxy.pid, SIGSTOP));
    int client = child_connect(&front);
    send_all(client, "early", 5);
    SYS(shutdown(client, SHUT_WR));
    SYS(kill(proxy.pid, SIGCONT));
    int target = accept_next(listener);
    char heard[5];
    recv_all(target, heard, sizeof heard);
    ck_assert_mem_eq(heard, "early", sizeof heard);
    half_close(client, target);
    stop_chain();
}

TEST_EACH(a_chain_gives_a_slow_reader_everything_and_holds_the_writer_back, CHILD_BACKENDS)
{
    start_chain(_i % 2 ? _i + CHILD_BACKENDS : _i);
    route ends = open_route();
    send_to_slow_reader(ends.target, ends.client, SANITIZED ? 8 * MIB : 48 * MIB);
    send_to_slow_reader(ends.client, ends.target, SANITIZED ? 8 * MIB : 48 * MIB);
    expect_resident_under(&front, 32);
    expect_resident_under(&proxy, 32);
    close_route(ends);
    stop_chain();
}

TEST(without_ca_only_the_systems_roots_are_trusted)
{
    start(0, ARGS("--to-tls"));
    int client = close_at_end(child_connect(&proxy));
    SSL *ssl = new_ssl(close_at_end(accept_next(listener)));
    EXPECT(SSL_accept(ssl) <= 0);
    SSL_free(ssl);
    ck_assert_int_eq(how_it_ends(client), ECONNRESET);
    expect_logged("handshake with 127.0.0.1:", "unknown issuer");
    stop_proxy(&proxy);
}

static const struct {
    const char *to, *options[4];
    int exit_code;
    const char *complaint;
} mistakes[] = {
    {"localhost:1", {"--key", "key.pem"}, 2, "--key needs --cert"},
    {"localhost:1", {"--ca", "ca.pem"}, 2, "--ca needs --to-tls"},
    {"localhost:1", {"--cert", "both.pem", "--ca", "ca.pem"}, 2, "--ca needs --to-tls"},
    {"localhost:1", {"--to-tls=yes"}, 2, "takes no value"},
    {"localhost:1", {"--cert", "--key", "key.pem"}, 2, "looks like an option"},
    {"./x.sock", {"--to-tls"}, 2, "./x.sock has none"},
    {":1", {"--to-tls"}, 2, ":1 has none"},
    {"[::]:1", {"--to-tls"}, 2, "[::]:1 has none"},
    {"localhost:1", {"--cert", "no.pem"}, 1, "\"no.pem\" cannot be read"},
    {"localhost:1", {"--cert", "cert.pem"}, 1, "\"cert.pem\" has no private key"},
    {"localhost:1", {"--cert", "key.pem", "--key", "cert.pem"}, 1, "\"key.pem\" has no cert"},
    {"localhost:1", {"--cert", "cert.pem", "--key", "stranger.pem"}, 1, "does not match"},
    {"localhost:1", {"--to-tls", "--ca", "key.pem"}, 1, "\"key.pem\" has no certificate"},
    {"localhost:1", {"--to-tls", "--ca", "."}, 1, "Is a directory"},
};

TEST_EACH(a_bad_combination_or_file_gets_one_line_at_the_start, COUNT_OF(mistakes))
{
    const char *const *options = mistakes[_i].options;
    enter_folder_of_certificates();
    child_expect_refusal(ARGS(PROXY, "--port", "0", "--to", mistakes[_i].to, options[0], options[1],
                              options[2], options[3]),
                         mistakes[_i].exit_code, mistakes[_i].complaint);
}
