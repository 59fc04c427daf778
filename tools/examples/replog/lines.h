/* Lines of words, which is all that replog sends or stores. */
#ifndef REPLOG_LINES_H
#define REPLOG_LINES_H

#include <thinloop/conn.h>

#include "tools/examples/kv/bytes.h"

enum {
    LINE_LIMIT = 4096 /* of a request */
};

/* Finds the first line of `bytes`, without its newline. False until all of it is there. */
bool find_line(span bytes, span *line);

/* Takes the next word off the front of `line`, and one space after it. */
span take_word(span *line);

/* The same for a number. -1 if it is not one. */
int64_t take_number(span *line);

/* Sends "WORD NUMBER TEXT", or as much of that as is given: `number` may be -1, and `text` empty. A
 * connection that cannot take it is aborted. */
void send_line(tl_ctx *ctx, tl_conn conn, const char *word, int64_t number, span text);

#endif
