#include "tools/examples/kv/bytes.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

enum {
    KEPT_SIZE = 64 * 1024
};

void *must_realloc(void *memory, size_t size)
{
    void *moved = tl_realloc(memory, size);
    if (!moved)
        errx(EXIT_FAILURE, "out of memory");
    return moved;
}

void must_append(tl_buffer *buffer, span more)
{
    if (tl_buffer_append(buffer, more.data, more.size) < 0)
        errx(EXIT_FAILURE, "out of memory");
}

span span_of(const char *text)
{
    return (span){text, strlen(text)};
}

span span_from(span whole, size_t offset)
{
    return offset ? (span){whole.data + offset, whole.size - offset} : whole;
}

bool span_equals(span a, span b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

bool span_is_word(span text, const char *word)
{
    for (size_t i = 0; i < text.size; i++) {
        char byte = text.data[i];
        if (!word[i] || word[i] != (byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte))
            return false;
    }
    return !word[text.size];
}

bool span_to_integer(span text, int64_t *value)
{
    bool negative = text.size > 0 && text.data[0] == '-';
    size_t first = negative ? 1 : 0;
    if (first == text.size || (text.data[first] == '0' && text.size > 1))
        return false;

    int64_t sum = 0;
    for (size_t i = first; i < text.size; i++) {
        int digit = text.data[i] - '0';
        if (digit < 0 || digit > 9 || __builtin_mul_overflow(sum, 10, &sum) ||
            __builtin_add_overflow(sum, negative ? -digit : digit, &sum))
            return false;
    }
    *value = sum;
    return true;
}

/* Every reply has a number in it, and printf would cost more than the command. */
span span_of_integer(int64_t value, digits *out)
{
    size_t first = sizeof out->text;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
    do {
        out->text[--first] = (char)('0' + rest % 10);
        rest /= 10;
    } while (rest);
    if (value < 0)
        out->text[--first] = '-';
    return (span){out->text + first, sizeof out->text - first};
}

span span_in(const tl_buffer *buffer)
{
    return (span){buffer->data, buffer->size};
}

void clear_buffer(tl_buffer *buffer)
{
    if (buffer->size > KEPT_SIZE)
        tl_buffer_free(buffer);
    else
        tl_buffer_consume(buffer, buffer->size);
}
