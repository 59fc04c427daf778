/* Byte buffers for splitting a stream into lines or frames.
 *
 * You can add bytes at either end of a buffer, and consume them from the front. A buffer that was
 * made with a loop must be used on that loop's thread. Any other buffer may be used by one thread
 * at a time. */
#ifndef THINLOOP_BUFFER_H
#define THINLOOP_BUFFER_H

#include <thinloop/base.h>

TL_BEGIN_DECLS_

/* A byte buffer. The caller owns the struct and may move it. To look at the bytes without consuming
 * them, read `data` and `size`. */
typedef struct {
    const char *data; /* valid until the next append, prepend or free; may be NULL if empty */
    size_t size;
    struct {
        tl_ctx *ctx;
        char *memory;
        size_t capacity;
    } opaque;
} tl_buffer;

/* Returns an empty buffer.
 *
 * The buffer takes its memory from the loop's allocator, or from malloc if `ctx` is NULL. A zeroed
 * tl_buffer, such as one in a new payload, is an empty buffer that uses malloc. */
static inline tl_buffer tl_buffer_make(tl_ctx *ctx)
{
    tl_buffer buffer = TL_ZERO_;
    buffer.opaque.ctx = ctx;
    return buffer;
}

/* Frees a buffer's memory, and leaves the buffer empty and usable. */
void tl_buffer_free(tl_buffer *buffer);

/* Copies bytes to the back of a buffer.
 *
 * `data` may point into the buffer itself. Fails with -ENOMEM if the buffer cannot grow. */
int tl_buffer_append(tl_buffer *buffer, const void *data, size_t size);

/* Copies bytes to the front of a buffer.
 *
 * `data` may point into the buffer itself. If you append a body to an empty buffer and then prepend
 * a header of up to 16 bytes, the body is not moved.
 *
 * Fails with -ENOMEM if the buffer cannot grow. */
int tl_buffer_prepend(tl_buffer *buffer, const void *data, size_t size);

/* Removes bytes from the front of a buffer.
 *
 * If the buffer has fewer than `size` bytes, it removes them all. It moves and frees nothing, so
 * the removed bytes can still be read until the buffer is next added to or freed. For a
 * connection's input, that holds until on_data returns or calls tl_conn_start_filter. */
void tl_buffer_consume(tl_buffer *buffer, size_t size);

/* Finds the first complete line in a buffer.
 *
 * Returns the size of the line including its LF or CRLF ending, or 0 if no line is complete. If it
 * finds a line, it sets `*length` to the size without the ending. `length` may be NULL. */
size_t tl_buffer_find_line(const tl_buffer *buffer, size_t *length);

/* Finds the first complete line in a buffer, resuming an earlier search.
 *
 * It gives the same return value and `*length` as tl_buffer_find_line. Use it for lines that arrive
 * in pieces: it looks at each byte once, whereas tl_buffer_find_line starts from the front on every
 * call.
 *
 * Keep `*searched` with the buffer, and initialise it to 0. It counts the bytes that are known to
 * contain no line ending, and is reset to 0 when a line is found. Set it to 0 yourself if you
 * prepend bytes, or consume anything other than a line that was found. */
size_t tl_buffer_find_line_from(const tl_buffer *buffer, size_t *searched, size_t *length);

/* The format of the length in front of a frame. The length is an unsigned integer with the given
 * number of bits, either big-endian (BE) or little-endian (LE). It counts only the frame's body. */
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
    size_t length; /* the length of the body, which may be 0 */
} tl_frame;

/* Finds the length-prefixed frame at the front of a buffer.
 *
 * If the frame is complete, it fills in `frame` and returns the frame's size including its prefix,
 * which is the amount to consume. Otherwise it returns 0.
 *
 * Fails with -EMSGSIZE if the body is longer than `limit`, which it detects as soon as the prefix
 * has arrived. Fails with -EINVAL if `prefix` is not a tl_prefix value. */
int64_t tl_buffer_find_frame(const tl_buffer *buffer, tl_prefix prefix, size_t limit,
                             tl_frame *frame);

TL_END_DECLS_

#endif
