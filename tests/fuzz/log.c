/* The input is tried as a log, as the body of a record whose checksums hold, and as requests whose
 * log is then replayed, cut and damaged. */
#include <endian.h>
#include <string.h>

#include "tests/fuzz/fuzz.h"
#include "tools/examples/kv/command.h"
#include "tools/examples/kv/record.h"
#include "tools/examples/kv/request.h"

static request parsed;

static replay_result replay_only(span file)
{
    table keys = {0};
    replay_result result = record_replay(file, &keys);
    table_free(&keys);
    PROMISE(result.intact <= file.size);
    return result;
}

static bool is_whole(const tl_buffer *file, table *keys)
{
    replay_result result = record_replay(span_in(file), keys);
    return result.status == REPLAY_OK && result.intact == file->size;
}

/* Whatever part is called intact makes a log that takes more records. */
static void try_as_file(span input)
{
    size_t intact = replay_only(input).intact;
    tl_buffer file = {0};
    must_append(&file, intact ? (span){input.data, intact} : record_file_header());
    record_set(&file, span_of("last"), input);

    table keys = {0};
    span value;
    PROMISE(is_whole(&file, &keys));
    PROMISE(table_get(&keys, span_of("last"), &value) && span_equals(value, input));
    table_free(&keys);
    tl_buffer_free(&file);
}

/* A finished record is used or refused, and never dropped as torn. */
static void try_as_body(span input)
{
    uint32_t head[3] = {htole32(input.size), htole32(crc32c(input))};
    head[2] = htole32(crc32c((span){(const char *)head, 8}));
    tl_buffer file = {0};
    must_append(&file, record_file_header());
    must_append(&file, (span){(const char *)head, sizeof head});
    must_append(&file, input);
    replay_result result = replay_only(span_in(&file));
    PROMISE(result.status == REPLAY_DAMAGED || result.intact == file.size);
    tl_buffer_free(&file);
}

static bool next_request(span *script)
{
    if (request_parse(&(request_progress){0}, *script, &parsed) != REQUEST_WHOLE)
        return false;
    *script = span_from(*script, parsed.size);
    return true;
}

/* Any key of either table is an argument in the script. */
static void expect_same_values(span script, const table *a, const table *b)
{
    PROMISE(a->count == b->count);
    while (next_request(&script)) {
        for (size_t i = 0; i < parsed.count; i++) {
            span in_a = {0};
            span in_b = {0};
            PROMISE(table_get(a, parsed.args[i], &in_a) == table_get(b, parsed.args[i], &in_b));
            PROMISE(span_equals(in_a, in_b));
        }
    }
}

/* `at` is inside the record that begins at `start`, and the file is sealed. */
static void cut_and_damage(span file, size_t start, size_t at, uint8_t flip)
{
    char *copy = memcpy(malloc(file.size), file.data, file.size);
    copy[at] = (char)(copy[at] ^ flip);
    replay_result damaged = replay_only((span){copy, file.size});
    replay_result unsealed = replay_only((span){copy, file.size - sizeof(log_mark)});
    PROMISE(damaged.intact == start && damaged.status == REPLAY_DAMAGED);
    PROMISE(unsealed.intact == start && unsealed.status == REPLAY_OK);

    memset(copy + at, 0, file.size - at);
    replay_result cut = replay_only((span){copy, at});
    replay_result zeroed = replay_only((span){copy, file.size});
    PROMISE(cut.status == REPLAY_OK && cut.intact == start);
    PROMISE(zeroed.status == REPLAY_OK && zeroed.intact == start);
    free(copy);
}

static size_t end_of_record(span file, size_t start)
{
    uint32_t head[3];
    memcpy(head, file.data + start, sizeof head);
    return start + sizeof head + le32toh(head[0]);
}

static void try_as_requests(span input)
{
    table served = {0};
    tl_buffer file = {0};
    tl_buffer replies = {0};
    const log_mark mark = record_make_mark(0x0123456789abcdef);
    must_append(&file, record_file_header());
    must_append(&file, span_of_mark(&mark));
    channel_set channels = {.limit = 4096};
    command_env env = {.keys = &served,
                       .channels = &channels,
                       .records = &file,
                       .replies = &replies,
                       .reply_limit = SIZE_MAX};
    uint32_t dice = crc32c(input);
    size_t start = 0; /* of one record, picked by the dice */
    size_t end = 0;
    for (span script = input; next_request(&script);) {
        size_t before = file.size;
        if (parsed.count > 0)
            command_run(&env, parsed.args, parsed.count);
        if (file.size > before && (end == 0 || (dice >> before % 32 & 1))) {
            start = before;
            end = end_of_record(span_in(&file), start); /* an EXEC makes several */
        }
    }

    must_append(&file, span_of_mark(&mark));
    table replayed = {.seed = {{dice}}};
    PROMISE(is_whole(&file, &replayed));
    expect_same_values(input, &served, &replayed);
    if (end > 0)
        cut_and_damage(span_in(&file), start, start + dice % (end - start), 1 + (dice >> 8) % 255);
    command_discard(&env);
    channels_unsubscribe_all(&channels, &env.subscriber);
    channels_free(&channels);
    table_free(&served);
    table_free(&replayed);
    tl_buffer_free(&file);
    tl_buffer_free(&replies);
}

void fuzz_log(span input)
{
    try_as_file(input);
    try_as_body(input);
    try_as_requests(input);
}
