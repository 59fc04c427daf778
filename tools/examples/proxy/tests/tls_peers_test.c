/* The proxy's TLS on every backend, against curl, openssl s_client and openssl s_server. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/fds.h"
#include "tools/examples/curl/tests/http.h"
#include "tools/examples/proxy/tests/tls_fixture.h"

/* Each backend meets TLS 1.2 and TLS 1.3, one of them with threads. */
static const struct version {
    const char *number, *option, *name;
} versions[] = {{"1.2", "-tls1_2", "TLSv1.2"}, {"1.3", "-tls1_3", "TLSv1.3"}};

#define VERSION (&versions[_i % 2])

static child proxy;

static void serve_http(int run, const char *identity)
{
    enter_folder_of_certificates();
    proxy = start_proxy(run, start_http_server(1), ARGS("--cert", identity));
}

static child_outcome curl(const struct version *version, const char *scheme, const char *path)
{
    char url[64];
    (void)sprintf(url, "%s://localhost:%s/%s", scheme, proxy.port, path);
    child_outcome outcome =
        child_run(ARGS("curl", "--disable", "-sS", "--ipv4", "--cacert", "ca.pem", "--tls-max",
                       version->number, "--write-out", "%{size_download}", "-o", "/dev/null", url));
    ck_assert_msg(outcome.exit_code != 127, "curl is missing (Debian: curl)");
    return outcome;
}

PROXY_TEST(curl_downloads_over_tls)
{
    serve_http(_i, "both.pem");
    ck_assert_str_eq(curl(VERSION, "https", "5000000").output, "5000000");
    stop_proxy(&proxy);
}

PROXY_TEST(curl_refuses_an_unknown_issuer_and_the_proxy_says_so)
{
    serve_http(_i, "stranger.pem");
    ck_assert_int_eq(curl(VERSION, "https", "1").exit_code, 60);
    expect_logged("handshake with ", "its issuer is unknown");
    stop_proxy(&proxy);
}

TEST_EACH(curl_in_plain_text_is_turned_away_and_the_next_client_is_served, CHILD_BACKENDS)
{
    serve_http(_i, "both.pem");
    ck_assert_int_ne(curl(VERSION, "http", "1").exit_code, 0);
    expect_logged("handshake with 127.0.0.1:", "plain text");
    ck_assert_str_eq(curl(VERSION, "https", "28").output, "28");
    stop_proxy(&proxy);
}

/* Its remarks on standard error would mix with the stream. */
#define S_CLIENT(version, ...)                                                                     \
    ARGS("sh", "-c", "exec openssl s_client \"$@\" 2>s_client.log", "sh", "-connect",              \
         host_and_port("127.0.0.1", proxy.address), "-CAfile", "ca.pem", "-verify_return_error",   \
         "-verify_ip", "127.0.0.1", (version)->option, __VA_ARGS__)

static void expect_success(const child *program)
{
    ck_assert_int_eq(child_kill(program, 0), 0);
}

/* s_client has no half-close, so each direction takes a connection. */
PROXY_TEST(s_client_uploads_and_downloads)
{
    enter_folder_of_certificates();
    int listener = make_listener();
    proxy = start_proxy(_i, host_and_port("127.0.0.1", address_of(listener)), ARGS(SERVING_TLS));
    for (int uploads = 0; uploads < 2; uploads++) {
        child client;
        int input = child_open(S_CLIENT(VERSION, "-quiet", "-no_ign_eof", "-nocommands"), &client);
        int target = accept_next(listener);
        send_to_slow_reader(uploads ? input : target, uploads ? target : input, 8 * MIB);
        ck_assert_int_eq(uploads ? 0 : how_it_ends(target), 0);
        close(target);
        expect_success(&client);
        close(input);
    }
    stop_proxy(&proxy);
}

/* Reads a program's output up to the first line that starts with `start`, and returns the rest of
 * that line. It lasts until the next call. */
static const char *await_line(int fd, const char *start)
{
    static char line[512];
    for (size_t size = 0;;) {
        ck_assert_msg(read(fd, line + size, 1) == 1, "openssl ended without saying \"%s\"", start);
        if (line[size] != '\n' && ++size < sizeof line - 1)
            continue;
        line[size] = '\0';
        if (strncmp(line, start, strlen(start)) == 0)
            return line + strlen(start);
        size = 0;
    }
}

/* The tickets of TLS 1.3 come with the first reply. */
static void fetch(const struct version *version, const char *session_option, const char *verdict)
{
    child client;
    int fd = child_open(S_CLIENT(version, "-ign_eof", session_option, "session.pem"), &client);
    put(fd, "GET /28 HTTP/1.0\r\n\r\n");
    ck_assert_mem_eq(await_line(fd, verdict), version->name, strlen(version->name));
    await_line(fd, "HTTP/1.0 200 OK");
    expect_success(&client);
    close(fd);
}

PROXY_TEST(s_client_resumes_its_session)
{
    serve_http(_i, "both.pem");
    fetch(VERSION, "-sess_out", "New, ");
    fetch(VERSION, "-sess_in", "Reused, ");
    stop_proxy(&proxy);
}

static child server;

/* Starts an s_server that sends each line back reversed, and a proxy to it. Returns a client. */
static int connect_to_s_server(int run, const char *host, const char *identity)
{
    enter_folder_of_certificates();
    int output = close_at_end(child_open(ARGS("openssl", "s_server", "-accept", "127.0.0.1:0",
                                              "-rev", "-cert", identity, versions[run % 2].option),
                                         &server));
    long port = strtol(await_line(output, "ACCEPT 127.0.0.1:"), NULL, 10);
    server.address.sin_port = htons((uint16_t)port);
    proxy = start_proxy(run, host_and_port(host, server.address), ARGS(SPEAKING_TLS));
    return close_at_end(SYS(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)));
}

/* A reset may come so soon that connect reports it. */
static int join(int client)
{
    return connect(client, (struct sockaddr *)&proxy.address, sizeof proxy.address) ? errno : 0;
}

enum {
    LINE_SIZE = 8000,
    LINE_COUNT = 1000
};

static const char *make_line(int number, bool reversed)
{
    static char line[LINE_SIZE + 1];
    for (int i = 0; i < LINE_SIZE; i++)
        line[reversed ? LINE_SIZE - 1 - i : i] = (char)('a' + (number + i + i / (number + 1)) % 26);
    line[LINE_SIZE] = '\n';
    return line;
}

PROXY_TEST(megabytes_go_to_s_server_and_come_back)
{
    int client = connect_to_s_server(_i, _i % 4 < 2 ? "localhost" : "127.0.0.1", "both.pem");
    ck_assert_int_eq(join(client), 0);
    child writer = {.pid = SYS(fork())};
    if (writer.pid == 0) {
        for (int i = 0; i < LINE_COUNT; i++)
            send_all(client, make_line(i, false), LINE_SIZE + 1);
        _exit(0);
    }
    for (int i = 0; i < LINE_COUNT; i++) {
        char heard[LINE_SIZE + 1];
        recv_all(client, heard, sizeof heard);
        EXPECT(memcmp(heard, make_line(i, true), sizeof heard) == 0);
    }
    expect_success(&writer);
    reset_connection(client);
    stop_proxy(&proxy);
    child_kill(&server, SIGKILL);
}

static const struct {
    const char *host, *identity, *complaint;
} impostors[] = {
    {"localhost", "elsewhere.pem", "it is not for localhost"},
    {"127.0.0.1", "elsewhere.pem", "it is not for 127.0.0.1"},
    {"localhost", "stranger.pem", "unknown issuer"},
    {"localhost", "expired.pem", "has expired"},
};

TEST_EACH(an_s_server_with_a_bad_certificate_is_refused, COUNT_OF(impostors) * 2 * CHILD_BACKENDS)
{
    int which = _i / (2 * CHILD_BACKENDS);
    int client = connect_to_s_server(_i % (2 * CHILD_BACKENDS), impostors[which].host,
                                     impostors[which].identity);
    int error = join(client);
    ck_assert_int_eq(error ? error : how_it_ends(client), ECONNRESET);
    expect_logged(host_and_port(impostors[which].host, server.address), impostors[which].complaint);
    stop_proxy(&proxy);
    child_kill(&server, SIGKILL);
}
