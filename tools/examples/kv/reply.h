/* Replies in the Redis protocol, each appended to a buffer. */
#ifndef KV_REPLY_H
#define KV_REPLY_H

#include "tools/examples/kv/bytes.h"

/* A reply that is already encoded, such as "+OK\r\n". */
#define reply_literal(replies, text) must_append(replies, (span){"" text, sizeof(text) - 1})

/* `type` is ':' for an integer, or '*' for the count that starts an array, and so on. */
void reply_number(tl_buffer *replies, char type, int64_t value);

void reply_bulk(tl_buffer *replies, span value);

void reply_nil(tl_buffer *replies, bool resp3);

/* "-ERR `what``detail`". */
void reply_error(tl_buffer *replies, const char *what, const char *detail);

/* "-ERR unknown `kind` '`name`'", where the name is the client's and may be any bytes. */
void reply_unknown(tl_buffer *replies, const char *kind, span name);

#endif
