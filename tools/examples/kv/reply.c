#include "tools/examples/kv/reply.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

void reply_number(tl_buffer *replies, char type, int64_t value)
{
    digits number;
    span text = span_of_integer(value, &number);
    char line[sizeof number.text + sizeof ":\r\n"] = {type};
    memcpy(line + 1, text.data, text.size);
    line[text.size + 1] = '\r';
    line[text.size + 2] = '\n';
    must_append(replies, (span){line, text.size + 3});
}

void reply_bulk(tl_buffer *replies, span value)
{
    reply_number(replies, '$', (int64_t)value.size);
    must_append(replies, value);
    reply_literal(replies, "\r\n");
}

void reply_nil(tl_buffer *replies, bool resp3)
{
    if (resp3)
        reply_literal(replies, "_\r\n");
    else
        reply_literal(replies, "$-1\r\n");
}

void reply_error(tl_buffer *replies, const char *what, const char *detail)
{
    reply_literal(replies, "-ERR ");
    must_append(replies, span_of(what));
    must_append(replies, span_of(detail));
    reply_literal(replies, "\r\n");
}

/* The client's own bytes go back escaped: a newline would forge a reply, and a byte order mark
 * would leave its user wondering what is wrong with SET. */
void reply_unknown(tl_buffer *replies, const char *kind, span name)
{
    reply_literal(replies, "-ERR unknown ");
    must_append(replies, span_of(kind));
    reply_literal(replies, " '");
    for (size_t i = 0; i < name.size && i < 128; i++) {
        unsigned char byte = (unsigned char)name.data[i];
        char shown[sizeof "\\xff"];
        (void)snprintf(shown, sizeof shown, isprint(byte) ? "%c" : "\\x%02x", byte);
        must_append(replies, span_of(shown));
    }
    reply_literal(replies, "'\r\n");
}
