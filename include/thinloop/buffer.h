/* Byte buffers for framing: bytes go in at either end and are consumed from the front.
 *
 * A buffer made on a loop is for that loop's thread; any other is for one thread at a time. */
#ifndef THINLOOP_BUFFER_H
#define THINLOOP_BUFFER_H

#include <thinloop/base.h>

TL_BEGIN_DECLS_

/* A buffer, owned by the caller, who may move it. To peek, read `data` and `size`. */
typedef struct {
    const char *data; /* valid until the next append, prepend or free; may be NULL if empty */
    size_t size;
    struct {
        tl_ctx *ctx;
        char *memory;
        size_t capacity;
    } opaque;
} tl_buffer;

/* An empty buffer that takes memory from a loop's allocator, or with NULL from malloc. Zeroed
 * memory, such as a new payload, is the latter. */
static inline tl_buffer tl_buffer_make(tl_ctx *ctx)
{
    tl_buffer buffer = TL_ZERO_;
    buffer.opaque.ctx = ctx;
    return buffer;
}

/* Gives back the buffer's memory, leaving it empty and usable. */
void tl_buffer_free(tl_buffer *buffer);

/* Copies bytes, which may be among the buffer's own, to the back or to the front. Prepending a
 * header of up to 16 bytes to what was appended to an empty buffer moves nothing. -ENOMEM. */
int tl_buffer_append(tl_buffer *buffer, const void *data, size_t size);
int tl_buffer_prepend(tl_buffer *buffer, const void *data, size_t size);

/* Removes `size` bytes from the front, or all if there are fewer. */
void tl_buffer_consume(tl_buffer *buffer, size_t size);

/* The size of the first line with its "\n" or "\r\n", or 0 if no line is complete. `length`, unless
 * NULL, gets the size without that ending. */
size_t tl_buffer_find_line(const tl_buffer *buffer, size_t *length);

/* The same for a line that arrives in pieces: it looks at each byte once, where tl_buffer_find_line
 * starts again every time. Keep `*searched` with the buffer, starting at 0. It counts the bytes
 * known to have no line's end, and is 0 again once a line is found. Set it to 0 yourself if you
 * consume or prepend anything but a line that was found. */
size_t tl_buffer_find_line_from(const tl_buffer *buffer, size_t *searched, size_t *length);

/* How a frame's length is written in front of it: an unsigned integer of so many bits, big-endian
 * or little-endian, which counts the body alone. */
typedef enum {
    TL_PREFIX_8,
    TL_PREFIX_16_BE,
    TL_PREFIX_16_LE,
    TL_PREFIX_32_BE,
    TL_PREFIX_32_LE,
    TL_PREFIX_64_BE,
    TL_PREFIX_64_LE,
} tl_prefix;

/* A frame at the front of a buffer. */
typedef struct {
    const char *body;
    size_t length; /* of the body, which may be 0 */
    size_t size;   /* with the prefix: what to consume */
} tl_frame;

/* Returns 1 and fills in `frame` if the first frame is complete, or else 0. -EMSGSIZE: its body is
 * longer than `limit`, which is known as soon as the prefix has come. -EINVAL: no such prefix. */
int tl_buffer_find_frame(const tl_buffer *buffer, tl_prefix prefix, size_t limit, tl_frame *frame);

TL_END_DECLS_

#endif
