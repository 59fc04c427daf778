#include "tools/examples/replog/lines.h"

#include <errno.h>
#include <string.h>

/* Returns whether `end` is there. If not, `*first` is all of `bytes`. */
static bool split(span bytes, char end, span *first)
{
    const char *found = bytes.size ? memchr(bytes.data, end, bytes.size) : NULL;
    *first = (span){bytes.data, found ? (size_t)(found - bytes.data) : bytes.size};
    return found != NULL;
}

bool find_line(span bytes, span *line)
{
    return split(bytes, '\n', line);
}

span take_word(span *line)
{
    span word;
    while (split(*line, ' ', &word) && word.size == 0)
        *line = span_from(*line, 1);
    *line = span_from(*line, word.size + (word.size < line->size));
    return word;
}

int64_t take_number(span *line)
{
    int64_t number = -1;
    return span_to_integer(take_word(line), &number) && number >= 0 ? number : -1;
}

void send_line(tl_ctx *ctx, tl_conn conn, const char *word, int64_t number, span text)
{
    digits room;
    span numeral = number < 0 ? span_of("") : span_of_integer(number, &room);
    const tl_piece pieces[] = {
        tl_piece_copied(word, strlen(word)),         tl_piece_copied(" ", numeral.size > 0),
        tl_piece_copied(numeral.data, numeral.size), tl_piece_copied(" ", text.size > 0),
        tl_piece_copied(text.data, text.size),       tl_piece_copied("\n", 1),
    };
    int error = tl_conn_sendv(ctx, conn, pieces, sizeof pieces / sizeof *pieces);
    if (error && error != -EPIPE)
        tl_conn_abort(ctx, conn, error);
}
