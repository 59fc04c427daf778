/* One connection's records: the filter's functions, and the BIO between OpenSSL and the wire. */
#include <stdlib.h>
#include <string.h>

#include "core/tls/tls.h"

enum {
    RECORD_SIZE = SSL3_RT_MAX_PLAIN_LENGTH
};

/* It never reports the end of input, so that what a FIN means is decided here. */
static int read_wire(BIO *bio, char *data, size_t room, size_t *size)
{
    tl__stream *stream = BIO_get_data(bio);
    tl_wire *wire = stream->wire;
    BIO_clear_retry_flags(bio);
    *size = !wire ? 0 : wire->input.size < room ? wire->input.size : room;
    if (!*size) {
        stream->needs_input = true;
        BIO_set_retry_read(bio);
        return 0;
    }
    memcpy(data, wire->input.data, *size);
    tl_buffer_consume(&wire->input, *size);
    return 1;
}

static int write_wire(BIO *bio, const char *data, size_t size, size_t *written)
{
    tl__stream *stream = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    int error = stream->wire ? tl_wire_send(stream->wire, data, size) : -EPERM;
    /* After our close_notify, only an alert can be left to write, and its cause is the reason. */
    if (error && error != -EPIPE && !stream->own_error)
        stream->own_error = error;
    *written = error ? 0 : size;
    return !error;
}

/* For any message of the handshake's kind, such as a ticket or a key update, OpenSSL takes both of
 * its buffers and pushes a BIO of its own onto this one. */
static long control_wire(BIO *bio, int command, long number, void *pointer)
{
    (void)number, (void)pointer;
    if (command == BIO_CTRL_PUSH)
        ((tl__stream *)BIO_get_data(bio))->may_hold_buffers = true;
    return command == BIO_CTRL_FLUSH;
}

BIO_METHOD *tl__tls_bio_method(void)
{
    BIO_METHOD *method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "thinloop");
    if (method) {
        (void)BIO_meth_set_read_ex(method, read_wire);
        (void)BIO_meth_set_write_ex(method, write_wire);
        (void)BIO_meth_set_ctrl(method, control_wire);
    }
    return method;
}

void tl__tls_close(void *state)
{
    tl__stream *stream = state;
    SSL_free(stream->ssl);
    free(stream->why);
    tl__tls_config_release(stream->config);
}

static int make_ssl(tl__stream *stream)
{
    SSL *ssl = stream->ssl = SSL_new(stream->site->context);
    BIO *bio = ssl && SSL_set_app_data(ssl, stream) ? BIO_new(stream->config->bio_method) : NULL;
    if (!bio)
        return -ENOMEM;
    BIO_set_data(bio, stream);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl, bio, bio);
    if (is_server(stream->site))
        SSL_set_accept_state(ssl);
    else
        SSL_set_connect_state(ssl);
    return 0;
}

int tl__tls_open(tl__stream *stream, tl__config *config, const char *name)
{
    stream->config = config;
    stream->site = config->sites;
    int error = make_ssl(stream);
    if (!error && !is_server(stream->site))
        error = tl__tls_start_client(stream, name);
    if (error) {
        tl__tls_close(stream);
        ERR_clear_error();
    }
    return error;
}

/* OpenSSL's queue of errors belongs to the thread, and SSL_get_error would take another
 * connection's, or the program's, for this one's. */
static void enter(tl__stream *stream, tl_wire *wire)
{
    stream->wire = wire;
    stream->needs_input = false;
    if (ERR_peek_error())
        ERR_clear_error();
}

static bool is_between_records(const SSL *ssl)
{
    return !SSL_has_pending(ssl) && strcmp(SSL_rstate_string(ssl), "RH") == 0;
}

/* SSL_MODE_RELEASE_BUFFERS misses the buffers of alerts and of messages that follow the handshake.
 * Before 3.0.14, OpenSSL would free one that held part of a record (CVE-2024-4741). */
static void release_buffers(tl__stream *stream)
{
    if (SSL_is_init_finished(stream->ssl) && is_between_records(stream->ssl))
        stream->may_hold_buffers = !SSL_free_buffers(stream->ssl);
}

static int leave(tl__stream *stream, int result)
{
    if (stream->may_hold_buffers)
        release_buffers(stream);
    stream->wire->why = stream->why;
    stream->wire = NULL;
    return result;
}

static int fail(tl__stream *stream, int error, const char *why)
{
    stream->why = strdup(why);
    return stream->error = error;
}

/* Short of memory, OpenSSL may send a fatal alert and yet go on to ask for input. */
static bool has_given_up(void)
{
    unsigned long error = ERR_peek_last_error();
    return ERR_GET_LIB(error) == ERR_LIB_SSL && ERR_FATAL_ERROR(error);
}

/* For a call that has not succeeded: -EAGAIN, 0 after the peer's close_notify, or the failure. A
 * callback of the user's may have added to the queue during the call, which is no failure. */
static int outcome(tl__stream *stream, int result)
{
    if (stream->needs_input && !has_given_up())
        return -EAGAIN;
    if (SSL_get_error(stream->ssl, result) == SSL_ERROR_ZERO_RETURN)
        return 0;
    tl_tls_message why;
    int error = tl__tls_explain(stream, &why);
    ERR_clear_error();
    return fail(stream, error, why.text);
}

/* OpenSSL would wait for five bytes, and then blame the version. The last test is for a hello in
 * the form of SSL 2, and no text in UTF-8 begins so. */
static bool looks_like_tls(unsigned char first)
{
    return first == SSL3_RT_HANDSHAKE || first == SSL3_RT_ALERT || (first & 0xC0) == 0x80;
}

static int shake_hands(tl__stream *stream)
{
    const tl_buffer *input = &stream->wire->input;
    if (!stream->has_heard_peer && input->size && !looks_like_tls((unsigned char)input->data[0]))
        return fail(stream, -EPROTO, "The peer speaks plain text or another protocol, not TLS.");
    stream->has_heard_peer |= input->size > 0;
    if (!stream->has_heard_peer && is_server(stream->site))
        return -EAGAIN; /* before OpenSSL takes its buffers */
    int result = SSL_do_handshake(stream->ssl);
    if (result != 1 && !(result = outcome(stream, result)))
        return fail(stream, -ECONNABORTED, "The peer closed the connection during the handshake.");
    return result < 0 ? result : 0;
}

int tl__tls_handshake(void *state, tl_wire *wire)
{
    enter(state, wire);
    return leave(state, shake_hands(state));
}

static bool has_input(const tl__stream *stream)
{
    return stream->wire->input.size || SSL_has_pending(stream->ssl);
}

/* What a read with no bytes to give returns. */
static int end_of_input(tl__stream *stream)
{
    if (stream->error || SSL_get_shutdown(stream->ssl) & SSL_RECEIVED_SHUTDOWN)
        return stream->error;
    if (!stream->wire->has_ended)
        return -EAGAIN;
    if (!is_between_records(stream->ssl))
        return fail(stream, -ECONNABORTED, "The TLS stream was cut in the middle of a record.");
    if (stream->site->flags & TL_TLS_ALLOW_TRUNCATION)
        return 0;
    return fail(stream, -ECONNABORTED,
                "The peer ended the stream without close_notify, so it may have been cut short.");
}

/* Bytes that came before a failure are delivered first. */
int64_t tl__tls_read(void *state, tl_wire *wire, void *data, size_t room)
{
    tl__stream *stream = state;
    size_t size = 0;
    stream->wire = wire;
    for (size_t part = 0; size < room && !stream->error && has_input(stream); size += part) {
        enter(stream, wire);
        if (!SSL_read_ex(stream->ssl, (char *)data + size, room - size, &part)) {
            (void)outcome(stream, 0);
            stream->may_hold_buffers = true;
            break;
        }
    }
    int result = leave(stream, size ? 0 : end_of_input(stream));
    return size ? (int64_t)size : result;
}

/* Sends a message of OpenSSL's own, if one is due. -EAGAIN: only a part of one of the peer's has
 * come, and OpenSSL writes nothing until it has the rest. */
static int finish_messages(tl__stream *stream)
{
    int result = SSL_in_init(stream->ssl) ? SSL_do_handshake(stream->ssl) : 1;
    if (result == 1)
        return 0;
    return (result = outcome(stream, result)) ? result : -ECONNABORTED;
}

/* OpenSSL makes no tickets while another message, such as the user's key update, is due. */
static int prepare_to_write(tl__stream *stream)
{
    int error = stream->error ? stream->error : finish_messages(stream);
    if (error || !stream->tickets_owed)
        return error;
    for (; stream->tickets_owed; stream->tickets_owed--)
        (void)SSL_new_session_ticket(stream->ssl);
    return finish_messages(stream);
}

static int write_records(tl__stream *stream, const char *data, size_t size)
{
    for (size_t part = 0; size; data += part, size -= part)
        if (!SSL_write_ex(stream->ssl, data, size, &part)) {
            int error = outcome(stream, 0);
            return error && error != -EAGAIN ? error : -EPROTO;
        }
    return 0;
}

typedef struct {
    size_t size;
    char bytes[RECORD_SIZE];
} partial_record;

/* Tops up the partial record, encrypts whole records in place, and keeps the rest for the next. */
static int write_piece(tl__stream *stream, partial_record *record, const char *data, size_t size,
                       bool is_last)
{
    if (record->size) {
        size_t room = RECORD_SIZE - record->size, part = size < room ? size : room;
        memcpy(record->bytes + record->size, data, part);
        record->size += part;
        if (part < room)
            return 0;
        int error = write_records(stream, record->bytes, RECORD_SIZE);
        if (error)
            return error;
        data += part;
        size -= part;
    }
    record->size = is_last ? 0 : size % RECORD_SIZE;
    memcpy(record->bytes, data + size - record->size, record->size);
    return write_records(stream, data, size - record->size);
}

/* Small pieces are gathered, so that every record but the last is full. */
static int write_vectors(tl__stream *stream, const struct iovec *vectors, size_t count)
{
    partial_record record;
    record.size = 0;
    int error = 0;
    for (size_t i = 0; i < count && !error; i++)
        if (vectors[i].iov_len)
            error = write_piece(stream, &record, vectors[i].iov_base, vectors[i].iov_len,
                                i + 1 == count);
    return error ? error : write_records(stream, record.bytes, record.size);
}

int tl__tls_write(void *state, tl_wire *wire, const struct iovec *vectors, size_t count)
{
    enter(state, wire);
    int error = prepare_to_write(state);
    return leave(state, error ? error : write_vectors(state, vectors, count));
}

int tl__tls_farewell(void *state, tl_wire *wire)
{
    tl__stream *stream = state;
    enter(stream, wire);
    int result = prepare_to_write(stream);
    if (!result && (result = SSL_shutdown(stream->ssl)) < 0)
        result = outcome(stream, result);
    stream->may_hold_buffers = true;
    return leave(stream, result < 0 ? result : 0);
}
