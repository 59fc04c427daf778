#include "tests/tls/peer.h"

#include <netinet/tcp.h>

#include "tests/tls/openssl_memory.h"

hand_peer peer;
side ours;

static SSL_CTX *contexts[2];

role choose_way(int index)
{
    return choose_version(index) % 2 ? AS_SERVER : AS_CLIENT;
}

tl_tls *usual_tls(role part)
{
    return part == AS_SERVER ? usual_server() : usual_client();
}

SSL_CTX *peer_context(role facing)
{
    if (contexts[facing])
        return contexts[facing];
    SSL_CTX *context = contexts[facing] = SSL_CTX_new(TLS_method());
    EXPECT(context && limit_version(NULL, context) == 0);
    if (facing == AS_CLIENT)
        EXPECT(SSL_CTX_use_cert_and_key(context, pki.localhost.x509, pki.localhost.key, NULL, 1));
    return context;
}

tl_tls *new_mutual(role part)
{
    SSL_CTX *context = peer_context(part);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    EXPECT(X509_STORE_add_cert(SSL_CTX_get_cert_store(context), pki.root.x509) &&
           SSL_CTX_use_cert_and_key(context, pki.localhost.x509, pki.localhost.key, NULL, 1));
    tl_tls_opts first = server_opts(&pki.www), second = strict_server_opts(&pki.localhost);
    first.next = &second;
    if (part == AS_SERVER)
        return new_tls(first);
    EXPECT(SSL_CTX_set_session_id_context(context, (const unsigned char *)"peer", 4));
    tl_tls_opts opts = client_opts("localhost");
    set_identity(&opts, &pki.alice);
    return new_tls(opts);
}

void prevent_resumption(role facing)
{
    SSL_CTX *context = peer_context(facing);
    (void)SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    (void)SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
    EXPECT(SSL_CTX_set_num_tickets(context, 0));
}

void start_peer(role facing, int fd)
{
    SSL_free(peer.ssl);
    peer = (hand_peer){.ssl = SSL_new(peer_context(facing)), .fd = fd};
    EXPECT(peer.ssl);
    SSL_set_bio(peer.ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    EXPECT(facing == AS_CLIENT || SSL_set_tlsext_host_name(peer.ssl, "localhost"));
    if (facing == AS_CLIENT)
        SSL_set_accept_state(peer.ssl);
    else
        SSL_set_connect_state(peer.ssl);
    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

void face_peer(role part, tl_conn_opts opts)
{
    start_peer(part, adopt_side(&ours, opts, make_tcp_pair()));
}

void open_to_peer(role part, tl_tls *tls)
{
    face_peer(part, tls_conn_opts(tls));
    DRIVE_UNTIL((ours.probe.opened && SSL_is_init_finished(peer.ssl)) || ours.probe.closed);
    ck_assert_msg(!ours.probe.closed, "the handshake failed: %s", ours.why);
}

void peer_offer(const SSL_SESSION *session)
{
    SSL_SESSION *copy = session ? SSL_SESSION_dup(session) : NULL;
    EXPECT(!session || SSL_set_session(peer.ssl, copy));
    SSL_SESSION_free(copy);
}

static bool receive(void)
{
    char bytes[16 * KIB];
    bool has_news = false;
    while (!peer.has_ended) {
        ssize_t size = read(peer.fd, bytes, sizeof bytes);
        if (size < 0 && (errno == EAGAIN || errno == EINTR))
            break;
        has_news = true;
        peer.has_ended = size <= 0;
        EXPECT(size <= 0 || BIO_write(SSL_get_rbio(peer.ssl), bytes, (int)size) == size);
    }
    return has_news;
}

static void decrypt(void)
{
    char bytes[16 * KIB];
    ERR_clear_error();
    for (size_t size; SSL_read_ex(peer.ssl, bytes, sizeof bytes, &size); peer.got += size) {
        EXPECT(!peer.patterned || memcmp(bytes, pattern(peer.got), size) == 0);
        for (size_t i = 0; i < size && peer.got + i + 1 < sizeof peer.text; i++)
            peer.text[peer.got + i] = bytes[i];
    }
    int kind = SSL_get_error(peer.ssl, 0);
    peer.has_close_notify |= kind == SSL_ERROR_ZERO_RETURN;
    if (kind == SSL_ERROR_SSL)
        peer.error = ERR_GET_REASON(ERR_peek_error());
    ERR_clear_error();
}

void peer_listen(void)
{
    if ((receive() || SSL_in_before(peer.ssl)) && !peer.error)
        decrypt();
}

void peer_write(const void *data, size_t size)
{
    EXPECT(SSL_write(peer.ssl, data, (int)size) == (int)size);
}

void peer_say(const char *text)
{
    peer_write(text, strlen(text));
}

void peer_say_farewell(void)
{
    EXPECT(SSL_shutdown(peer.ssl) >= 0);
}

size_t peer_unsent(void)
{
    return BIO_ctrl_pending(SSL_get_wbio(peer.ssl));
}

static const unsigned char *unsent_bytes(void)
{
    char *bytes = NULL;
    (void)BIO_get_mem_data(SSL_get_wbio(peer.ssl), &bytes);
    return (const unsigned char *)bytes;
}

size_t peer_record_size(void)
{
    EXPECT(peer_unsent() >= SSL3_RT_HEADER_LENGTH);
    return SSL3_RT_HEADER_LENGTH + unsent_bytes()[3] * 256 + unsent_bytes()[4];
}

/* Returns how many bytes have gone. Those that a closed socket refuses count as gone. */
static size_t offer(size_t size)
{
    char bytes[16 * KIB];
    size = size < sizeof bytes ? size : sizeof bytes;
    ssize_t sent = send(peer.fd, unsent_bytes(), size, MSG_NOSIGNAL);
    if (sent < 0 && (errno == EAGAIN || errno == EINTR))
        return 0;
    return BIO_read(SSL_get_wbio(peer.ssl), bytes, sent < 0 ? (int)size : (int)sent);
}

void peer_send(size_t size)
{
    EXPECT(size <= peer_unsent());
    REPEAT_UNTIL(!size || !(size -= offer(size)), turn(0));
}

void peer_flush(void)
{
    peer_send(peer_unsent());
}

/* The loop cannot wait, since only this thread runs the peer that would wake it. */
void drive(bool may_send)
{
    bool was_counting = allocations.is_counting;
    bool has_moved = turn(0) > 0 || poll_now(peer.fd, POLLIN) == POLLIN;
    allocations.is_counting = false;
    peer_listen();
    if (may_send && peer_unsent())
        peer_flush();
    else if (!has_moved || peer.has_ended)
        nap();
    allocations.is_counting = was_counting;
}

void expect_talk_with_peer(void)
{
    size_t heard = peer.got, got = ours.probe.got;
    say(&ours.probe, "ping");
    DRIVE_UNTIL(peer.got >= heard + 4 || peer.has_ended);
    ck_assert_msg(strcmp(peer.text + heard, "ping") == 0, "the peer got no ping. %s", ours.why);
    peer_say("pong");
    DRIVE_UNTIL(ours.probe.got >= got + 4 || ours.probe.closed);
    ck_assert_str_eq(ours.probe.text + got, "pong");
}

void expect_farewell(size_t size)
{
    DRIVE_UNTIL(peer.has_ended);
    ck_assert_uint_eq(peer.got, size);
    ck_assert_int_eq(peer.error, 0);
    EXPECT(peer.has_close_notify);
}
