#include "tools/examples/kv/request.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum {
    CRLF = 2,
    LENGTH_LINE_LIMIT = sizeof "$-9223372036854775808\r\n" - 1,
};

static request_status bad(request *out, const char *error)
{
    out->error = error;
    return REQUEST_BAD;
}

static void add_arg(request *out, span arg)
{
    if (out->count == out->capacity) {
        out->capacity = out->capacity ? 2 * out->capacity : 8;
        out->args = must_realloc(out->args, out->capacity * sizeof *out->args);
    }
    out->args[out->count++] = arg;
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Arrays: *2\r\n$3\r\nGET\r\n$1\r\nk\r\n */

/* Reads the line at `*at`, a type byte and a number, and moves past it. */
static request_status read_length(span input, size_t *at, int64_t *length)
{
    span line = span_from(input, *at);
    const char *newline = memchr(line.data, '\n', smaller(line.size, LENGTH_LINE_LIMIT));
    if (!newline)
        return line.size < LENGTH_LINE_LIMIT ? REQUEST_PARTIAL : REQUEST_BAD;

    size_t size = (size_t)(newline - line.data) + 1;
    if (newline[-1] != '\r' || !span_to_integer((span){line.data + 1, size - 1 - CRLF}, length))
        return REQUEST_BAD;
    *at += size;
    return REQUEST_WHOLE;
}

/* Reads the bulk string at `*at`, and moves past it only if it is whole. */
static request_status read_bulk(span input, size_t *at, span *bulk, request *out)
{
    if (*at == input.size)
        return REQUEST_PARTIAL;
    if (input.data[*at] != '$')
        return bad(out, "expected '$'");

    size_t start = *at;
    int64_t length = 0;
    request_status status = read_length(input, &start, &length);
    if (status == REQUEST_PARTIAL)
        return status;
    if (status == REQUEST_BAD || length < 0)
        return bad(out, "invalid bulk length");

    size_t end = start + (size_t)length + CRLF;
    if (end > REQUEST_LIMIT)
        return bad(out, "request is over 16 MiB");
    if (end > input.size)
        return REQUEST_PARTIAL;
    if (memcmp(input.data + end - CRLF, "\r\n", CRLF) != 0)
        return bad(out, "bulk string is not as long as announced");
    *bulk = (span){input.data + start, (size_t)length};
    *at = end;
    return REQUEST_WHOLE;
}

/* Finds the end of the strings, without keeping them: the input may move before the rest comes. */
static request_status skip_bulks(request_progress *progress, span input, request *out)
{
    for (; progress->args_left > 0; progress->args_left--) {
        span skipped;
        request_status status = read_bulk(input, &progress->scanned, &skipped, out);
        if (status != REQUEST_WHOLE)
            return status;
    }
    return REQUEST_WHOLE;
}

static request_status parse_array(request_progress *progress, span input, request *out)
{
    size_t at = 0;
    int64_t count = 0;
    request_status status = read_length(input, &at, &count);
    if (status == REQUEST_PARTIAL)
        return status;
    if (status == REQUEST_BAD)
        return bad(out, "invalid multibulk length");
    if (count > REQUEST_ARGS_LIMIT)
        return bad(out, "too many arguments: over 1048576 in a request");

    if (progress->args_left == 0)
        *progress = (request_progress){at, count > 0 ? (size_t)count : 0};
    status = skip_bulks(progress, input, out);
    if (status != REQUEST_WHOLE)
        return status;

    span arg;
    while (at < progress->scanned && read_bulk(input, &at, &arg, out) == REQUEST_WHOLE)
        add_arg(out, arg);
    out->size = at;
    return REQUEST_WHOLE;
}

/* Inline: SET greeting "hello,\tworld"\r\n */

static bool at_word_end(span line, size_t at)
{
    return at == line.size || isspace((unsigned char)line.data[at]);
}

/* What follows a backslash between double quotes. */
static char read_escape(span line, size_t *at)
{
    char letter = line.data[(*at)++];
    span rest = span_from(line, *at);
    if (letter == 'x' && rest.size >= 2 && isxdigit((unsigned char)rest.data[0]) &&
        isxdigit((unsigned char)rest.data[1])) {
        *at += 2;
        return (char)strtol((char[]){rest.data[0], rest.data[1], '\0'}, NULL, 16);
    }
    static const char letters[] = "nrtba";
    static const char meanings[] = "\n\r\t\b\a";
    const char *known = memchr(letters, letter, sizeof letters - 1);
    if (known)
        return meanings[known - letters];
    return letter;
}

/* Copies up to the closing quote, which must end the word. Single quotes know only \'. */
static bool read_quoted(span line, size_t *at, char quote, char **to)
{
    while (*at < line.size) {
        char byte = line.data[(*at)++];
        if (byte == quote)
            return at_word_end(line, *at);
        if (byte == '\\' && *at < line.size && (quote == '"' || line.data[*at] == quote))
            byte = read_escape(line, at);
        *(*to)++ = byte;
    }
    return false;
}

static bool read_word(span line, size_t *at, char **to)
{
    while (!at_word_end(line, *at)) {
        char byte = line.data[(*at)++];
        if (byte == '"' || byte == '\'')
            return read_quoted(line, at, byte, to);
        *(*to)++ = byte;
    }
    return true;
}

static request_status split_words(span line, request *out)
{
    char *to = out->unquoted;
    for (size_t at = 0; at < line.size; at++) {
        if (at_word_end(line, at))
            continue;
        const char *word = to;
        if (!read_word(line, &at, &to))
            return bad(out, "unbalanced quotes in request");
        add_arg(out, (span){word, (size_t)(to - word)});
    }
    return REQUEST_WHOLE;
}

static request_status parse_inline(request_progress *progress, span input, request *out)
{
    size_t end = smaller(input.size, REQUEST_INLINE_LIMIT);
    const char *newline = memchr(input.data + progress->scanned, '\n', end - progress->scanned);
    if (!newline) {
        progress->scanned = end;
        return end < REQUEST_INLINE_LIMIT ? REQUEST_PARTIAL
                                          : bad(out, "too big inline request: over 64 KiB");
    }
    out->size = (size_t)(newline - input.data) + 1;
    return split_words((span){input.data, out->size - 1}, out);
}

request_status request_parse(request_progress *progress, span input, request *out)
{
    if (input.size == 0)
        return REQUEST_PARTIAL;
    out->count = 0;
    request_status status = input.data[0] == '*' ? parse_array(progress, input, out)
                                                 : parse_inline(progress, input, out);
    if (status != REQUEST_PARTIAL)
        *progress = (request_progress){0};
    return status;
}

void request_free(request *parsed)
{
    tl_free(parsed->args);
}
