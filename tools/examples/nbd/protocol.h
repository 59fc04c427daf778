/* The server's side of the Network Block Device protocol, as bytes in and bytes out: fixed
 * newstyle negotiation, one export under any name, and simple replies. It does no I/O. */
#ifndef TOOLS_EXAMPLES_NBD_PROTOCOL_H
#define TOOLS_EXAMPLES_NBD_PROTOCOL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The longest read or write; and the most bytes that nbd_parse needs to see at once. */
#define NBD_LENGTH_LIMIT (32u << 20)
#define NBD_MESSAGE_LIMIT 16384u

typedef enum {
    NBD_GREETED,
    NBD_NEGOTIATING,
    NBD_TRANSMITTING,
    NBD_ENDED, /* send the replies that are owed, then close */
} nbd_phase;

/* Start it zeroed, but for the size. */
typedef struct {
    uint64_t export_size;
    nbd_phase phase;
    bool no_zeroes;
} nbd_parser;

typedef enum {
    NBD_NOTHING, /* but the reply, if there is one */
    NBD_READ,    /* the data follows a successful reply */
    NBD_WRITE,
    NBD_FLUSH,
} nbd_action;

typedef struct {
    size_t size;
    uint8_t bytes[136];
} nbd_reply;

/* What a client asked for. A read or write is never empty, too long or outside the export. */
typedef struct {
    nbd_action action;
    uint64_t offset;
    uint32_t length;
    uint32_t payload; /* bytes that follow: a write's data, even if the write was refused */
    bool durable;     /* a write that must reach the medium before its reply */
    nbd_reply reply;  /* to send once the action is done */
} nbd_message;

/* What the server says first. */
nbd_message nbd_greeting(void);

/* Parses one message and returns its size, apart from its payload. 0: it needs more bytes, or the
 * phase is NBD_ENDED, as it is after any that break the protocol. */
size_t nbd_parse(nbd_parser *parser, const uint8_t *bytes, size_t size, nbd_message *message);

/* Turns a read, write or flush into the reply for a failure with `error`, a negative errno. */
void nbd_fail(nbd_message *message, int error);

#endif
