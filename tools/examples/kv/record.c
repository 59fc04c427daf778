#include "tools/examples/kv/record.h"

#include <assert.h>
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

    /* Its body is a kind, strings that each follow their size, and a byte that is never zero. */
    KIND_SET = 'S',
    KIND_DELETE = 'D',
    KIND_MARK = 'M',
    LAST_BYTE = '\n',
};

span record_file_header(void)
{
    return (span){"tlkvlog\n\2\0\0\0", FILE_HEADER_SIZE};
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
    must_append(body, (span){(char[]){LAST_BYTE}, 1});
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

log_mark record_make_mark(uint64_t salt)
{
    log_mark mark;
    tl_buffer record = {0};
    salt = htole64(salt);
    append_record(&record, KIND_MARK, &(span){(const char *)&salt, sizeof salt}, 1);
    assert(record.size == sizeof mark.bytes);
    memcpy(mark.bytes, record.data, sizeof mark.bytes);
    tl_buffer_free(&record);
    return mark;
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

/* Returns false for a body that is no change that kv makes. */
static bool apply(span body, table *keys)
{
    if (body.size < 2 || body.data[body.size - 1] != LAST_BYTE)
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

/* Without marks, a record that is all there may have been acknowledged, so a fault in it is damage
 * even at the end of the file. */
static bool stops_short(span rest)
{
    span written = without_final_zeros(rest);
    if (written.size <= HEAD_SIZE)
        return true;
    if (starts_with_head(written))
        return written.size - HEAD_SIZE < load_u32(written.data + BODY_SIZE);
    return !has_trace_of_record(written);
}

/* Whether what follows the last intact record is a write that never finished. A power cut may keep
 * any parts of that, so only a later mark shows that it had been durable. */
static bool is_torn(const replay_result *so_far, span rest)
{
    if (!so_far->last_mark)
        return (so_far->version > 1 && rest.size <= sizeof(log_mark)) || stops_short(rest);
    size_t own = starts_with_head(rest) ? HEAD_SIZE + (size_t)load_u32(rest.data + BODY_SIZE) : 1;
    return own >= rest.size ||
           !memmem(rest.data + own, rest.size - own, so_far->mark.bytes, sizeof(log_mark));
}

static bool take_mark(replay_result *so_far, span record)
{
    if (so_far->version == 1 || record.size != sizeof(log_mark) ||
        record.data[HEAD_SIZE] != KIND_MARK ||
        (so_far->last_mark && !span_equals(record, span_of_mark(&so_far->mark))))
        return false;
    memcpy(so_far->mark.bytes, record.data, record.size);
    so_far->last_mark = so_far->intact;
    return true;
}

static replay_status replay_records(replay_result *so_far, span rest, table *keys)
{
    for (span body; find_body(rest, &body);) {
        span record = {rest.data, HEAD_SIZE + body.size};
        if (!take_mark(so_far, record) && !apply(body, keys))
            return REPLAY_DAMAGED;
        so_far->intact += record.size;
        rest = span_from(rest, record.size);
    }
    return is_torn(so_far, rest) ? REPLAY_OK : REPLAY_DAMAGED;
}

/* The header is synced before any record is written, so nothing can follow a torn one. */
static bool is_torn_header(span file)
{
    bool is_torn = file.size <= FILE_HEADER_SIZE;
    for (size_t i = 0; is_torn && i < file.size; i++)
        is_torn = file.data[i] == 0 || file.data[i] == record_file_header().data[i] ||
                  (i == MAGIC_SIZE && file.data[i] == 1);
    return is_torn;
}

static replay_status read_header(replay_result *out, span file)
{
    bool has_magic =
        file.size >= FILE_HEADER_SIZE && !memcmp(file.data, record_file_header().data, MAGIC_SIZE);
    out->version = has_magic ? load_u32(file.data + MAGIC_SIZE) : 0;
    if (out->version >= 1 && out->version <= LOG_VERSION)
        out->intact = FILE_HEADER_SIZE;
    else if (!is_torn_header(file))
        return has_magic ? REPLAY_UNKNOWN_VERSION : REPLAY_NOT_A_LOG;
    return REPLAY_OK;
}

void record_replay_more(replay_result *so_far, span rest, table *keys)
{
    if (!so_far->intact) {
        so_far->status = read_header(so_far, rest);
        rest = span_from(rest, so_far->intact);
    }
    if (so_far->intact)
        so_far->status = replay_records(so_far, rest, keys);
}

replay_result record_replay(span file, table *keys)
{
    replay_result result = {0};
    record_replay_more(&result, file, keys);
    return result;
}
