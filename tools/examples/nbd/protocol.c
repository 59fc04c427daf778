/* The numbers are those of doc/proto.md in github.com/NetworkBlockDevice/nbd. All are big-endian.
 */
#include "tools/examples/nbd/protocol.h"

#include <errno.h>

#define GREETING_MAGIC UINT64_C(0x4e42444d41474943) /* "NBDMAGIC" */
#define OPTION_MAGIC UINT64_C(0x49484156454f5054)   /* "IHAVEOPT" */
#define OPTION_REPLY_MAGIC UINT64_C(0x3e889045565a9)
#define REQUEST_MAGIC 0x25609513u
#define REPLY_MAGIC 0x67446698u

#define REP_ACK 1u
#define REP_SERVER 2u
#define REP_INFO 3u
#define REP_ERR_UNSUP 0x80000001u
#define REP_ERR_INVALID 0x80000003u

enum {
    CLIENT_FLAGS_SIZE = 4,
    OPTION_HEADER_SIZE = 16,
    REQUEST_SIZE = 28,

    FLAG_FIXED_NEWSTYLE = 0x1,
    FLAG_NO_ZEROES = 0x2,
    HANDSHAKE_FLAGS = FLAG_FIXED_NEWSTYLE | FLAG_NO_ZEROES,

    FLAG_HAS_FLAGS = 0x1,
    FLAG_SEND_FLUSH = 0x4,
    FLAG_SEND_FUA = 0x8,
    FLAG_CAN_MULTI_CONN = 0x100, /* a flush covers the writes of every connection */
    TRANSMISSION_FLAGS = FLAG_HAS_FLAGS | FLAG_SEND_FLUSH | FLAG_SEND_FUA | FLAG_CAN_MULTI_CONN,

    OPT_EXPORT_NAME = 1,
    OPT_ABORT = 2,
    OPT_LIST = 3,
    OPT_INFO = 6,
    OPT_GO = 7,

    INFO_EXPORT = 0,
    INFO_BLOCK_SIZE = 3,

    CMD_READ = 0,
    CMD_WRITE = 1,
    CMD_DISC = 2,
    CMD_FLUSH = 3,
    CMD_FLAG_FUA = 0x1,

    WIRE_EPERM = 1,
    WIRE_EIO = 5,
    WIRE_ENOMEM = 12,
    WIRE_EINVAL = 22,
    WIRE_ENOSPC = 28,
};

static uint64_t load(const uint8_t *bytes, size_t width)
{
    uint64_t value = 0;
    for (size_t i = 0; i < width; i++)
        value = value << 8 | bytes[i];
    return value;
}

static void store(uint8_t *bytes, size_t width, uint64_t value)
{
    for (size_t i = width; i-- > 0; value >>= 8)
        bytes[i] = (uint8_t)value;
}

static void append(nbd_reply *reply, size_t width, uint64_t value)
{
    store(reply->bytes + reply->size, width, value);
    reply->size += width;
}

static size_t hang_up(nbd_parser *parser)
{
    parser->phase = NBD_ENDED;
    return 0;
}

/* Negotiation. */

nbd_message nbd_greeting(void)
{
    nbd_message message = {.action = NBD_NOTHING};
    append(&message.reply, 8, GREETING_MAGIC);
    append(&message.reply, 8, OPTION_MAGIC);
    append(&message.reply, 2, HANDSHAKE_FLAGS);
    return message;
}

static size_t parse_client_flags(nbd_parser *parser, const uint8_t *bytes, size_t size)
{
    if (size < CLIENT_FLAGS_SIZE)
        return 0;
    uint64_t flags = load(bytes, CLIENT_FLAGS_SIZE);
    if (flags & ~(uint64_t)HANDSHAKE_FLAGS)
        return hang_up(parser);
    parser->no_zeroes = flags & FLAG_NO_ZEROES;
    parser->phase = NBD_NEGOTIATING;
    return CLIENT_FLAGS_SIZE;
}

static void begin_answer(nbd_reply *reply, uint64_t option, uint32_t type, uint32_t length)
{
    append(reply, 8, OPTION_REPLY_MAGIC);
    append(reply, 4, option);
    append(reply, 4, type);
    append(reply, 4, length);
}

static void describe_export(const nbd_parser *parser, nbd_reply *reply)
{
    append(reply, 8, parser->export_size);
    append(reply, 2, TRANSMISSION_FLAGS);
}

/* The data is a name and a list of questions, each after its length. All get the same answers. */
static uint32_t answer_info(nbd_parser *parser, uint64_t option, const uint8_t *data, size_t size,
                            nbd_reply *reply)
{
    if (size < 6)
        return REP_ERR_INVALID;
    uint64_t name = load(data, 4);
    if (name > size - 6 || 6 + name + 2 * load(data + 4 + name, 2) != size)
        return REP_ERR_INVALID;

    begin_answer(reply, option, REP_INFO, 12);
    append(reply, 2, INFO_EXPORT);
    describe_export(parser, reply);
    begin_answer(reply, option, REP_INFO, 14);
    append(reply, 2, INFO_BLOCK_SIZE);
    append(reply, 4, 1);    /* least */
    append(reply, 4, 4096); /* preferred */
    append(reply, 4, NBD_LENGTH_LIMIT);
    if (option == OPT_GO)
        parser->phase = NBD_TRANSMITTING;
    return REP_ACK;
}

/* Returns the type of the answer that is to come last. */
static uint32_t answer(nbd_parser *parser, uint64_t option, const uint8_t *data, size_t size,
                       nbd_reply *reply)
{
    switch (option) {
    case OPT_ABORT:
        parser->phase = NBD_ENDED;
        return REP_ACK;
    case OPT_LIST:
        if (size > 0)
            return REP_ERR_INVALID;
        begin_answer(reply, option, REP_SERVER, 4);
        append(reply, 4, 0); /* the empty name */
        return REP_ACK;
    case OPT_INFO:
    case OPT_GO:
        return answer_info(parser, option, data, size, reply);
    default:
        return REP_ERR_UNSUP;
    }
}

static size_t parse_option(nbd_parser *parser, const uint8_t *bytes, size_t size, nbd_reply *reply)
{
    if (size < OPTION_HEADER_SIZE)
        return 0;
    uint64_t option = load(bytes + 8, 4);
    size_t length = load(bytes + 12, 4);
    if (load(bytes, 8) != OPTION_MAGIC || OPTION_HEADER_SIZE + length > NBD_MESSAGE_LIMIT)
        return hang_up(parser);
    if (size < OPTION_HEADER_SIZE + length)
        return 0;

    if (option == OPT_EXPORT_NAME) {
        describe_export(parser, reply);
        append(reply, parser->no_zeroes ? 0 : 124, 0);
        parser->phase = NBD_TRANSMITTING;
    } else {
        uint32_t last = answer(parser, option, bytes + OPTION_HEADER_SIZE, length, reply);
        begin_answer(reply, option, last, 0);
    }
    return OPTION_HEADER_SIZE + length;
}

/* Transmission. */

static uint32_t wire_error(int error)
{
    switch (-error) {
    case EPERM:
    case EROFS:
        return WIRE_EPERM;
    case ENOMEM:
        return WIRE_ENOMEM;
    case EINVAL:
        return WIRE_EINVAL;
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
        return WIRE_ENOSPC;
    default:
        return WIRE_EIO;
    }
}

void nbd_fail(nbd_message *message, int error)
{
    message->action = NBD_NOTHING;
    store(message->reply.bytes + 4, 4, wire_error(error));
}

/* Sets the action, or returns why there can be none. */
static int admit(const nbd_parser *parser, uint64_t command, nbd_message *message)
{
    if (command == CMD_FLUSH) {
        message->action = NBD_FLUSH;
        return 0;
    }
    if ((command != CMD_READ && command != CMD_WRITE) || message->length > NBD_LENGTH_LIMIT)
        return -EINVAL;
    if (message->offset > parser->export_size ||
        message->length > parser->export_size - message->offset)
        return command == CMD_WRITE ? -ENOSPC : -EINVAL;
    if (message->length > 0)
        message->action = command == CMD_WRITE ? NBD_WRITE : NBD_READ;
    return 0;
}

static size_t parse_request(nbd_parser *parser, const uint8_t *bytes, size_t size,
                            nbd_message *message)
{
    if (size < REQUEST_SIZE)
        return 0;
    uint64_t flags = load(bytes + 4, 2);
    uint64_t command = load(bytes + 6, 2);
    message->offset = load(bytes + 16, 8);
    message->length = (uint32_t)load(bytes + 24, 4);
    message->payload = command == CMD_WRITE ? message->length : 0;
    message->durable = command == CMD_WRITE && flags & CMD_FLAG_FUA;
    /* To refuse a huge write politely would mean reading gigabytes first. */
    if (load(bytes, 4) != REQUEST_MAGIC || command == CMD_DISC ||
        message->payload > NBD_LENGTH_LIMIT)
        return hang_up(parser);

    append(&message->reply, 4, REPLY_MAGIC);
    append(&message->reply, 4, 0);
    append(&message->reply, 8, load(bytes + 8, 8)); /* the client's cookie */
    int error = flags & ~(uint64_t)CMD_FLAG_FUA ? -EINVAL : admit(parser, command, message);
    if (error)
        nbd_fail(message, error);
    return REQUEST_SIZE;
}

size_t nbd_parse(nbd_parser *parser, const uint8_t *bytes, size_t size, nbd_message *message)
{
    *message = (nbd_message){.action = NBD_NOTHING};
    switch (parser->phase) {
    case NBD_GREETED:
        return parse_client_flags(parser, bytes, size);
    case NBD_NEGOTIATING:
        return parse_option(parser, bytes, size, &message->reply);
    case NBD_TRANSMITTING:
        return parse_request(parser, bytes, size, message);
    default:
        return 0;
    }
}
