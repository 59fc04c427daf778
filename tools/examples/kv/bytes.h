/* Byte strings, borrowed and owned.
 *
 * Like Redis, kv ends when memory runs out rather than leave a command half done. Whatever it has
 * acknowledged is in the log by then. */
#ifndef KV_BYTES_H
#define KV_BYTES_H

#include <stddef.h>

#include <thinloop/buffer.h>
#include <thinloop/memory.h>

/* The `type` of which `pointer` is the `member`. */
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* Somebody else's bytes. */
typedef struct {
    const char *data;
    size_t size;
} span;

/* These do not return on failure. The first gives memory for tl_free. */
void *must_realloc(void *memory, size_t size);
void must_append(tl_buffer *buffer, span more);

span span_of(const char *text);
span span_from(span whole, size_t offset);
bool span_equals(span a, span b);

/* Whether `text` is `word`, which is in lower case, in any case. */
bool span_is_word(span text, const char *word);

/* Reads an integer as Redis does: in range, and with no plus sign, space or leading zero. */
bool span_to_integer(span text, int64_t *value);

/* Room for any integer in decimal. */
typedef struct {
    char text[20];
} digits;

span span_of_integer(int64_t value, digits *out);

span span_in(const tl_buffer *buffer);

/* Empties a buffer, and keeps its memory only if that is little. */
void clear_buffer(tl_buffer *buffer);

#endif
