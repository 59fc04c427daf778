/* Requests in the Redis protocol: arrays of bulk strings, and inline ones as typed into telnet. */
#ifndef KV_REQUEST_H
#define KV_REQUEST_H

#include "tools/examples/kv/bytes.h"

enum {
    REQUEST_LIMIT = 16 * 1024 * 1024,
    REQUEST_ARGS_LIMIT = 1024 * 1024,
    /* A line does not announce its length, so it must be given up on much sooner. */
    REQUEST_INLINE_LIMIT = 64 * 1024,
};

/* How far the parser has got with one client's unfinished request, so that one which arrives in
 * pieces is not searched again from its start. Zero at first. */
typedef struct {
    size_t scanned;
    size_t args_left;
} request_progress;

/* The parser's result. Zero at first; one serves every client. */
typedef struct {
    span *args;        /* they last as long as the input, and until the next parse */
    size_t count;      /* 0 for a blank line or an empty array, which get no reply */
    size_t size;       /* of the input that the request took */
    const char *error; /* why it is bad */
    size_t capacity;
    char unquoted[REQUEST_INLINE_LIMIT];
} request;

typedef enum {
    REQUEST_WHOLE,
    REQUEST_PARTIAL, /* call again with the same input and more; no memory has been taken */
    REQUEST_BAD,     /* and nothing after it can be understood */
} request_status;

/* Parses the request at the start of `input`. One that is too large is bad as soon as it says so.
 */
request_status request_parse(request_progress *progress, span input, request *out);

void request_free(request *parsed);

#endif
