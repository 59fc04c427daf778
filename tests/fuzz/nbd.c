/* A message means the same however much of the input has come, and whatever is to be read or
 * written lies inside the export. */
#include <string.h>

#include "tests/fuzz/fuzz.h"
#include "tools/examples/nbd/protocol.h"

#define EXPORT_SIZE (UINT64_C(1) << 32 | 513)

typedef struct {
    nbd_parser parser;
    nbd_message message;
    size_t size;
} step;

/* From an exact copy, so that ASan catches a look past the end. */
static step parse(nbd_parser parser, span input)
{
    step next = {.parser = parser};
    uint8_t *copy = memcpy(malloc(input.size), input.data, input.size);
    next.size = nbd_parse(&next.parser, copy, input.size, &next.message);
    free(copy);
    return next;
}

static bool wants_more(const step *next)
{
    return next->size == 0 && next->parser.phase != NBD_ENDED;
}

static step parse_bytewise(nbd_parser parser, span input)
{
    step next = {.parser = parser};
    for (size_t size = 1; size <= input.size && wants_more(&next); size++) {
        PROMISE(size <= NBD_MESSAGE_LIMIT);
        next = parse(next.parser, (span){input.data, size});
        PROMISE(next.size == 0 || next.size == size);
    }
    return next;
}

static bool same_message(const nbd_message *a, const nbd_message *b)
{
    return a->action == b->action && a->offset == b->offset && a->length == b->length &&
           a->payload == b->payload && a->durable == b->durable && a->reply.size == b->reply.size &&
           memcmp(a->reply.bytes, b->reply.bytes, a->reply.size) == 0;
}

static void check_message(nbd_phase phase, const nbd_message *message, span input)
{
    PROMISE(message->reply.size <= sizeof message->reply.bytes);
    PROMISE(message->payload <= NBD_LENGTH_LIMIT);
    if (phase != NBD_TRANSMITTING) {
        PROMISE(message->action == NBD_NOTHING && message->payload == 0);
        return;
    }
    PROMISE(message->reply.size == 16 && memcmp(message->reply.bytes + 8, input.data + 8, 8) == 0);
    if (message->action == NBD_READ || message->action == NBD_WRITE) {
        PROMISE(message->length > 0 && message->length <= NBD_LENGTH_LIMIT);
        PROMISE(message->offset < EXPORT_SIZE && message->length <= EXPORT_SIZE - message->offset);
        PROMISE(message->payload == (message->action == NBD_WRITE ? message->length : 0));
    }
}

void fuzz_nbd(span input)
{
    nbd_parser parser = {.export_size = EXPORT_SIZE};
    while (input.size > 0) {
        step whole = parse(parser, input);
        step bytewise = parse_bytewise(parser, input);
        PROMISE(whole.size == bytewise.size && whole.parser.phase == bytewise.parser.phase);
        PROMISE(whole.parser.phase >= parser.phase);
        if (whole.size == 0)
            return;
        PROMISE(parser.phase != NBD_ENDED);
        check_message(parser.phase, &whole.message, input);
        PROMISE(same_message(&whole.message, &bytewise.message));

        size_t taken = whole.size + whole.message.payload;
        input = span_from(input, taken < input.size ? taken : input.size);
        parser = whole.parser;
    }
}
