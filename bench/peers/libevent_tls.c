/* libevent's OpenSSL bufferevents, directly on the socket. */
#include "bench/peers/peer.h"
#include "bench/scenarios/tls_setup.h"

#ifdef HAVE_LIBEVENT_OPENSSL
#include <event2/bufferevent_ssl.h>

#include "bench/peers/libevent.h"

static SSL_CTX *context;

/* Reading ahead saves a system call for each record. But libevent does not look for a further
 * record that OpenSSL has read, and would strand it. So it is safe only after the handshake, and
 * only if the client has one record in flight at a time. */
static bool reads_ahead;

static void on_event(struct bufferevent *stream, short events, void *arg)
{
    (void)arg;
    SSL *ssl = bufferevent_openssl_get_ssl(stream);
    if (events & BEV_EVENT_CONNECTED) {
        SSL_set_read_ahead(ssl, reads_ahead);
        return;
    }
    if (events & BEV_EVENT_EOF) /* libevent sends no close_notify of its own */
        (void)SSL_shutdown(ssl);
    bufferevent_free(stream);
}

static void on_accept(struct evconnlistener *listener, int fd, struct sockaddr *from, int size,
                      void *base)
{
    (void)listener, (void)from, (void)size;
    SSL *ssl = SSL_new(context);
    require_tls(ssl != NULL, "SSL_new");
    struct bufferevent *stream = bufferevent_openssl_socket_new(
        base, fd, ssl, BUFFEREVENT_SSL_ACCEPTING, BEV_OPT_CLOSE_ON_FREE);
    require_tls(stream != NULL, "bufferevent_openssl_socket_new");
    libevent_echo(stream, on_event);
}

static void echo_any_records(int listener)
{
    context = new_peer_tls_context();
    libevent_serve(listener, on_accept);
}

static void echo_single_records(int listener)
{
    reads_ahead = true;
    echo_any_records(listener);
}

const peer libevent_tls_peer = {.name = "libevent", .echo = echo_single_records};
const peer libevent_tls_bulk_peer = {.name = "libevent", .echo = echo_any_records};
#endif
