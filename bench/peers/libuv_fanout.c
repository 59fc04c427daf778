/* libuv's fan-out copies nothing. It tries each write at once, and only what a socket leaves takes
 * a request and a reference to the message. */
#include "bench/scenarios/service.h"

#ifdef HAVE_LIBUV
#include <stdlib.h>

#include "bench/peers/libuv.h"

typedef struct {
    size_t references;
    char bytes[BLOCK_SIZE];
} message;

static uv_stream_t *audience[FULL_AUDIENCE];
static size_t joined;

static void release(message *m)
{
    if (--m->references == 0)
        free(m);
}

static void on_written(uv_write_t *request, int status)
{
    checked_code(status, "uv_write");
    release(request->data);
    free(request);
}

static void send_message(uv_stream_t *to, message *m)
{
    int result = uv_try_write(to, &(uv_buf_t){m->bytes, BLOCK_SIZE}, 1);
    size_t sent = result > 0 ? (size_t)result : 0;
    if (sent == BLOCK_SIZE)
        return;
    uv_write_t *request = NEW(uv_write_t, 1);
    request->data = m;
    m->references++;
    MUST(uv_write(request, to, &(uv_buf_t){m->bytes + sent, BLOCK_SIZE - sent}, 1, on_written));
}

static void publish(char request)
{
    message *m = NEW(message, 1);
    m->references = 1;
    compose(m->bytes, request);
    for (size_t i = 0; i < joined; i++)
        send_message(audience[i], m);
    release(m);
}

static void on_request(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer)
{
    (void)stream;
    checked_code((int)size, "read");
    for (ssize_t i = 0; i < size; i++)
        publish(buffer->base[i]);
}

static void on_join(uv_stream_t *listener, int status)
{
    uv_stream_t *stream = audience[joined++] = libuv_accept(listener, status, on_request);
    if (joined == audience_size())
        MUST(uv_try_write(stream, &(uv_buf_t){(char *)pattern(0), 1}, 1));
}

void libuv_fan_out(int listener)
{
    libuv_serve(listener, on_join);
}
#endif
