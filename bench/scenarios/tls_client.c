#include "bench/scenarios/tls_client.h"

#include <fcntl.h>
#include <stdlib.h>

#include "bench/scenarios/tls_setup.h"

typedef struct {
    SSL *ssl;
    unsigned tickets;
} stream;

static stream *stream_at(clients c, size_t index)
{
    return (stream *)c.state + index;
}

static int count_ticket(SSL *ssl, SSL_SESSION *session)
{
    (void)session;
    stream *s = SSL_get_app_data(ssl);
    s->tickets++;
    return 0;
}

static SSL_CTX *client_context(void)
{
    static SSL_CTX *context;
    if (context)
        return context;
    context = new_tls_context(TLS_client_method());
    (void)SSL_CTX_set_read_ahead(context, 1);
    (void)SSL_CTX_set_session_cache_mode(context,
                                         SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL_STORE);
    SSL_CTX_sess_set_new_cb(context, count_ticket);
    return context;
}

/* For a call that has not succeeded: returns when it is worth repeating, or fails. */
static void await_retry(SSL *ssl, int result, const char *step)
{
    int kind = SSL_get_error(ssl, result);
    if (kind == SSL_ERROR_WANT_READ)
        await_input(SSL_get_fd(ssl));
    else if (kind == SSL_ERROR_ZERO_RETURN || kind == SSL_ERROR_SYSCALL)
        fail("the server closed a connection during %s", step);
    else
        require_tls(kind == SSL_ERROR_WANT_WRITE, step);
}

static void send_hello(stream *s, int fd)
{
    SYS(fcntl(fd, F_SETFL, O_NONBLOCK));
    s->ssl = SSL_new(client_context());
    require_tls(s->ssl && SSL_set_fd(s->ssl, fd) && SSL_set_app_data(s->ssl, s) &&
                    SSL_set_tlsext_host_name(s->ssl, "localhost"),
                "making a client");
    int result = SSL_connect(s->ssl);
    require_tls(result == 1 || SSL_get_error(s->ssl, result) == SSL_ERROR_WANT_READ, "a handshake");
}

/* Comparing the certificate is quicker than verifying it, and shows that no server has another. */
static void finish_handshake(SSL *ssl)
{
    for (int result; (result = SSL_connect(ssl)) != 1;)
        await_retry(ssl, result, "a handshake");
    const X509 *shown = SSL_get0_peer_certificate(ssl);
    if (!shown || X509_cmp(shown, tls_identity()->x509) != 0)
        fail("the server has the wrong certificate");
}

/* All of the hellos go first, so that the server works while the client does. */
static void *open_streams(clients c)
{
    stream *streams = NEW(stream, c.count);
    for (size_t i = 0; i < c.count; i++)
        send_hello(&streams[i], c.fds[i]);
    for (size_t i = 0; i < c.count; i++)
        finish_handshake(streams[i].ssl);
    return streams;
}

static void send_records(clients c, size_t index, const char *data, size_t size)
{
    SSL *ssl = stream_at(c, index)->ssl;
    for (size_t sent = 0; !SSL_write_ex(ssl, data, size, &sent);)
        await_retry(ssl, 0, "a request");
}

/* Every server sends its tickets ahead of its first reply. */
static size_t receive_record(clients c, size_t index, char *into, size_t size)
{
    const stream *s = stream_at(c, index);
    size_t got = 0;
    while (!SSL_read_ex(s->ssl, into, size, &got))
        await_retry(s->ssl, 0, "a reply");
    if (s->tickets != SESSION_TICKETS)
        fail("the server sent %u tickets, and not %d", s->tickets, SESSION_TICKETS);
    return got;
}

static void await_close_notify(SSL *ssl)
{
    for (size_t got = 0; !SSL_read_ex(ssl, &(char){0}, 1, &got);) {
        if (SSL_get_error(ssl, 0) == SSL_ERROR_ZERO_RETURN)
            return;
        await_retry(ssl, 0, "the wait for close_notify");
    }
    fail("the server sent too much");
}

static void shut_down_streams(clients c)
{
    for (size_t i = 0; i < c.count; i++)
        require_tls(SSL_shutdown(stream_at(c, i)->ssl) >= 0, "sending close_notify");
    for (size_t i = 0; i < c.count; i++)
        await_close_notify(stream_at(c, i)->ssl);
}

static void free_streams(clients c)
{
    for (size_t i = 0; i < c.count; i++)
        SSL_free(stream_at(c, i)->ssl);
    free(c.state);
}

const client_layer tls_layer = {
    .open = open_streams,
    .send_all = send_records,
    .receive_some = receive_record,
    .farewell = shut_down_streams,
    .free = free_streams,
};
