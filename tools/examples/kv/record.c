#include "tools/examples/kv/record.h"

#include <endian.h>
#include <string.h>

enum {
    MAGIC_SIZE = 8,
    FILE_HEADER_SIZE = 12,

    /* A record's head is three numbers, at these offsets. */
    BODY_SIZE = 0,
    BODY_CRC = 4,
    HEAD_CRC = 8,
    HEAD_SIZE = 12,

    /* Its body is a kind, strings that each follow their size, and a mark that is never zero. */
    KIND_SET = 'S',
    KIND_DELETE = 'D',
    END_MARK = '\n',
};

span record_file_header(void)
{
    return (span){"tlkvlog\n\1\0\0\0", FILE_HEADER_SIZE};
}

static void store_u32(char *to, size_t value)
{
    uint32_t stored = htole32((uint32_t)value);
    memcpy(to, &stored, sizeof stored);
}

static uint32_t load_u32(const char *from)
{
    uint32_t stored;
    memcpy(&stored, from, sizeof stored);
    return le32toh(stored);
}

/* Writing. */

static void append_body(tl_buffer *body, char kind, const span *strings, size_t count)
{
    must_append(body, (span){&kind, 1});
    for (size_t i = 0; i < count; i++) {
        char size[sizeof(uint32_t)];
        store_u32(size, strings[i].size);
        must_append(body, (span){size, sizeof size});
        must_append(body, strings[i]);
    }
    must_append(body, (span){(char[]){END_MARK}, 1});
}

static void append_record(tl_buffer *records, char kind, const span *strings, size_t count)
{
    tl_buffer body = tl_buffer_make(NULL);
    append_body(&body, kind, strings, count);

    char head[HEAD_SIZE];
    store_u32(head + BODY_SIZE, body.size);
    store_u32(head + BODY_CRC, crc32c(span_in(&body)));
    store_u32(head + HEAD_CRC, crc32c((span){head, HEAD_CRC}));
    must_append(records, (span){head, sizeof head});
    must_append(records, span_in(&body));
    tl_buffer_free(&body);
}

void record_set(tl_buffer *records, span key, span value)
{
    append_record(records, KIND_SET, (span[]){key, value}, 2);
}

void record_delete(tl_buffer *records, const span *keys, size_t count)
{
    append_record(records, KIND_DELETE, keys, count);
}

/* Reading. */

static bool take_string(span *strings, span *string)
{
    if (strings->size < sizeof(uint32_t))
        return false;
    span rest = span_from(*strings, sizeof(uint32_t));
    *string = (span){rest.data, load_u32(strings->data)};
    if (string->size > rest.size)
        return false;
    *strings = span_from(rest, string->size);
    return true;
}

/* Returns false for a body that no version 1 writer makes. */
static bool apply(span body, table *keys)
{
    if (body.size < 2 || body.data[body.size - 1] != END_MARK)
        return false;
    span strings = {body.data + 1, body.size - 2};
    span key;
    span value;
    switch (body.data[0]) {
    case KIND_SET:
        if (!take_string(&strings, &key) || !take_string(&strings, &value))
            return false;
        table_set(keys, key, value);
        return strings.size == 0;
    case KIND_DELETE:
        while (take_string(&strings, &key))
            table_delete(keys, key);
        return strings.size == 0;
    default:
        return false;
    }
}

static bool starts_with_head(span rest)
{
    return rest.size >= HEAD_SIZE &&
           load_u32(rest.data + HEAD_CRC) == crc32c((span){rest.data, HEAD_CRC});
}

/* Whether `rest` starts with a whole record whose checksums hold. */
static bool find_body(span rest, span *body)
{
    if (!starts_with_head(rest))
        return false;
    *body = (span){rest.data + HEAD_SIZE, load_u32(rest.data + BODY_SIZE)};
    return body->size <= rest.size - HEAD_SIZE && load_u32(rest.data + BODY_CRC) == crc32c(*body);
}

/* A crash can leave a file that grew without getting its data, which then reads as zeros. */
static span without_final_zeros(span file)
{
    while (file.size > 0 && file.data[file.size - 1] == 0)
        file.size--;
    return file;
}

/* Whether bytes that start with a bad head were once records: the head still describes the bytes
 * after it, by their size or by their checksum, or a good head follows. */
static bool has_trace_of_record(span rest)
{
    span body = span_from(rest, HEAD_SIZE);
    if (load_u32(rest.data + BODY_SIZE) == body.size ||
        load_u32(rest.data + BODY_CRC) == crc32c(body))
        return true;
    while (rest.size >= HEAD_SIZE && !starts_with_head(rest))
        rest = span_from(rest, 1);
    return rest.size >= HEAD_SIZE;
}

/* Whether what follows the last intact record is a write that never finished. A record that did
 * finish may have been acknowledged, so a fault in it is damage even at the end of the file. */
static bool is_torn(span rest)
{
    span written = without_final_zeros(rest);
    if (written.size <= HEAD_SIZE)
        return true;
    if (starts_with_head(written))
        return written.size - HEAD_SIZE < load_u32(written.data + BODY_SIZE);
    return !has_trace_of_record(written);
}

static replay_result replay_records(span file, table *keys)
{
    size_t at = FILE_HEADER_SIZE;
    for (span body; find_body(span_from(file, at), &body); at += HEAD_SIZE + body.size) {
        if (!apply(body, keys))
            return (replay_result){.status = REPLAY_DAMAGED, .intact = at};
    }
    replay_status status = is_torn(span_from(file, at)) ? REPLAY_OK : REPLAY_DAMAGED;
    return (replay_result){.status = status, .intact = at};
}

static bool starts_like_header(span file, size_t size)
{
    return span_equals((span){file.data, size}, (span){record_file_header().data, size});
}

replay_result record_replay(span file, table *keys)
{
    if (file.size >= FILE_HEADER_SIZE && starts_like_header(file, FILE_HEADER_SIZE))
        return replay_records(file, keys);
    /* The header is synced before any record is written, so nothing can follow a torn one. */
    if (file.size <= FILE_HEADER_SIZE && starts_like_header(file, without_final_zeros(file).size))
        return (replay_result){.status = REPLAY_OK};
    if (file.size >= FILE_HEADER_SIZE && starts_like_header(file, MAGIC_SIZE))
        return (replay_result){.status = REPLAY_UNKNOWN_VERSION,
                               .version = load_u32(file.data + MAGIC_SIZE)};
    return (replay_result){.status = REPLAY_NOT_A_LOG};
}
