/* A bare epoll loop that lets OpenSSL read and write the sockets itself. */
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <openssl/err.h>

#include "bench/peers/bare.h"
#include "bench/peers/peer.h"
#include "bench/scenarios/tls_setup.h"

enum {
    RECORD_SIZE = SSL3_RT_MAX_PLAIN_LENGTH
};

static void accept_stream(int epoll, int listener, SSL_CTX *context)
{
    int fd = SYS(accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
    SSL *ssl = SSL_new(context);
    require_tls(ssl && SSL_set_fd(ssl, fd), "making a connection");
    SSL_set_accept_state(ssl);
    watch_readable(epoll, fd, (epoll_data_t){.ptr = ssl});
}

static void close_stream(SSL *ssl)
{
    if (SSL_get_shutdown(ssl) & SSL_RECEIVED_SHUTDOWN)
        (void)SSL_shutdown(ssl);
    close(SSL_get_fd(ssl));
    SSL_free(ssl);
    ERR_clear_error();
}

/* It may block, which only a client that always reads makes safe. */
static bool write_record(SSL *ssl, const char *data, int size)
{
    for (int result; (result = SSL_write(ssl, data, size)) <= 0;) {
        if (SSL_get_error(ssl, result) != SSL_ERROR_WANT_WRITE)
            return false;
        SYS(poll(&(struct pollfd){.fd = SSL_get_fd(ssl), .events = POLLOUT}, 1, -1));
    }
    return true;
}

/* False once the stream has ended. The first reads do the handshake. It reads again only if OpenSSL
 * holds more or a full record suggests more, so a small request costs no read that fails. */
static bool echo_records(SSL *ssl)
{
    static char record[RECORD_SIZE];
    for (;;) {
        int size = SSL_read(ssl, record, sizeof record);
        if (size <= 0)
            return SSL_get_error(ssl, size) == SSL_ERROR_WANT_READ;
        if (!write_record(ssl, record, size))
            return false;
        if (size < RECORD_SIZE && !SSL_has_pending(ssl))
            return true;
    }
}

static void echo(int listener)
{
    static struct epoll_event events[BARE_BATCH];
    SSL_CTX *context = new_peer_tls_context();
    /* Without this, a record's header and its body take a system call each. */
    (void)SSL_CTX_set_read_ahead(context, 1);
    int epoll = SYS(epoll_create1(EPOLL_CLOEXEC));
    watch_readable(epoll, listener, (epoll_data_t){.ptr = NULL});
    for (;;) {
        for (int i = 0, count = wait_for_events(epoll, events, -1); i < count; i++) {
            SSL *ssl = events[i].data.ptr;
            if (!ssl)
                accept_stream(epoll, listener, context);
            else if (!echo_records(ssl))
                close_stream(ssl);
        }
    }
}

const peer openssl_peer = {.name = "openssl", .echo = echo};
