#include "tests/support/framing.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum {
    HEADER_SIZE = 3,
    LONGEST_FRAME = 5000,
    FLIP = 0x80,
};

typedef struct {
    framing *shared;
    size_t left; /* of the frame that is being read */
    char kind;   /* of that frame */
    bool has_greeted, is_held;
} state;

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

static int open_state(void *memory, void *arg, const char *name)
{
    framing *shared = ((state *)memory)->shared = arg;
    if (name)
        (void)snprintf(shared->name, sizeof shared->name, "%s", name);
    shared->states += !shared->open_error;
    return shared->open_error;
}

static int refuse(tl_wire *wire, const char *why)
{
    wire->why = why;
    return -EPROTO;
}

static int shake_hands(void *memory, tl_wire *wire)
{
    state *self = memory;
    const size_t size = strlen(FRAMING_HELLO);
    int error = self->has_greeted ? 0 : tl_wire_send(wire, FRAMING_HELLO, size);
    self->has_greeted = true;
    if (error || wire->input.size < size)
        return error ? error : -EAGAIN;
    if (memcmp(wire->input.data, FRAMING_HELLO, size) != 0)
        return refuse(wire, FRAMING_WRONG_HELLO);
    tl_buffer_consume(&wire->input, size);
    return 0;
}

static int send_header(tl_wire *wire, char kind, size_t length)
{
    char header[HEADER_SIZE] = {kind, (char)(length >> 8), (char)length};
    return tl_wire_send(wire, header, sizeof header);
}

static int read_header(state *self, tl_wire *wire)
{
    if (wire->input.size < HEADER_SIZE)
        return -EAGAIN;
    const unsigned char *header = (const unsigned char *)wire->input.data;
    if (!header[0] || !strchr("DRPQHGE", header[0]))
        return refuse(wire, FRAMING_WRONG_FRAME);
    self->kind = (char)header[0];
    self->left = (size_t)header[1] << 8 | header[2];
    self->is_held = self->kind == 'H' || (self->is_held && self->kind != 'G');
    tl_buffer_consume(&wire->input, HEADER_SIZE);
    int error = self->kind == 'P' ? send_header(wire, 'Q', 0) : 0;
    return error == -EPIPE ? 0 : error;
}

int64_t framing_read(void *memory, tl_wire *wire, void *data, size_t room)
{
    state *self = memory;
    while (!self->left && self->kind != 'E') {
        int error = read_header(self, wire);
        if (error)
            return error;
    }
    if (self->kind == 'E')
        return 0;
    size_t size = least(self->left, self->kind == 'R' ? room : least(room, wire->input.size));
    for (size_t i = 0; i < size; i++)
        ((char *)data)[i] = (char)(self->kind == 'R' ? 'r' : wire->input.data[i] ^ FLIP);
    tl_buffer_consume(&wire->input, self->kind == 'R' ? 0 : size);
    self->left -= size;
    return size ? (int64_t)size : -EAGAIN;
}

static int send_frame(tl_wire *wire, const char *data, size_t size)
{
    char flipped[LONGEST_FRAME];
    for (size_t i = 0; i < size; i++)
        flipped[i] = (char)(data[i] ^ FLIP);
    int error = send_header(wire, 'D', size);
    return error ? error : tl_wire_send(wire, flipped, size);
}

static int write_frames(void *memory, tl_wire *wire, const struct iovec *vectors, size_t count)
{
    const state *self = memory;
    if (self->is_held)
        return -EAGAIN;
    int error = self->shared->holds ? send_header(wire, 'H', 0) : 0;
    for (const struct iovec *vector = vectors; vector < vectors + count; vector++)
        for (size_t at = 0; at < vector->iov_len && !error; at += LONGEST_FRAME)
            error = send_frame(wire, (const char *)vector->iov_base + at,
                               least(vector->iov_len - at, LONGEST_FRAME));
    return error || !self->shared->holds ? error : send_header(wire, 'G', 0);
}

static int say_farewell(void *memory, tl_wire *wire)
{
    return ((const state *)memory)->is_held ? -EAGAIN : send_header(wire, 'E', 0);
}

static void close_state(void *memory)
{
    ((state *)memory)->shared->states--;
}

static void count_drop(void *arg)
{
    ((framing *)arg)->drops++;
}

tl_filter_opts framing_opts(framing *self)
{
    tl_filter_opts opts = tl_filter_make(framing_read, write_frames);
    opts.open = open_state;
    opts.handshake = shake_hands;
    opts.farewell = say_farewell;
    opts.close = close_state;
    opts.on_drop = count_drop;
    opts.arg = self;
    opts.size = sizeof(state);
    return opts;
}
