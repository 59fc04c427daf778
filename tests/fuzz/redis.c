/* Requests mean the same whole and in pieces, and the same again once written out as arrays. */
#include <string.h>

#include "tests/fuzz/fuzz.h"
#include "tools/examples/kv/request.h"

static request parsed;

/* What a parse of all the input found. */
typedef struct {
    tl_buffer arrays; /* each request, as an array */
    size_t taken;
    const char *error;
} reading;

static void append_length(tl_buffer *to, char type, size_t length)
{
    char line[32];
    must_append(to, (span){line, sprintf(line, "%c%zu\r\n", type, length)});
}

static void append_array(tl_buffer *to)
{
    append_length(to, '*', parsed.count);
    for (size_t i = 0; i < parsed.count; i++) {
        append_length(to, '$', parsed.args[i].size);
        must_append(to, parsed.args[i]);
        must_append(to, span_of("\r\n"));
    }
}

/* Each call sees a fresh copy of just what has arrived, so ASan catches a look past it, or back at
 * an earlier copy. */
static reading read_in_pieces(span input, size_t piece)
{
    reading found = {0};
    request_progress progress = {0};
    for (size_t arrived = 0; !found.error;) {
        size_t size = arrived - found.taken;
        char *copy = malloc(size ? size : 1);
        if (size > 0)
            memcpy(copy, input.data + found.taken, size);
        request_status status = request_parse(&progress, (span){copy, size}, &parsed);
        if (status == REQUEST_WHOLE) {
            PROMISE(parsed.size > 0 && parsed.size <= size);
            append_array(&found.arrays);
            found.taken += parsed.size;
        }
        free(copy);
        if (status == REQUEST_BAD)
            found.error = parsed.error;
        else if (status == REQUEST_PARTIAL && arrived == input.size)
            break;
        else if (status == REQUEST_PARTIAL)
            arrived += piece < input.size - arrived ? piece : input.size - arrived;
    }
    return found;
}

static void expect_reading(reading found, const reading *expected)
{
    PROMISE(found.taken == expected->taken && found.error == expected->error);
    PROMISE(span_equals(span_in(&found.arrays), span_in(&expected->arrays)));
    tl_buffer_free(&found.arrays);
}

void fuzz_redis(span input)
{
    reading whole = read_in_pieces(input, SIZE_MAX);
    expect_reading(read_in_pieces(input, 1), &whole);
    expect_reading(read_in_pieces(input, 2 + input.size % 13), &whole);
    expect_reading(read_in_pieces(span_in(&whole.arrays), SIZE_MAX),
                   &(reading){.arrays = whole.arrays, .taken = whole.arrays.size});
    tl_buffer_free(&whole.arrays);
}
