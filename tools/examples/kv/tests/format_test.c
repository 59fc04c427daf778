/* The log's format. The two .log files stand for the logs that users have: never change them. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/test.h"
#include "tools/examples/kv/record.h"

static table keys;
static char file[4096];
static const size_t record_ends[] = {12, 46, 76, 104, 132, 163, 189};

static size_t load(const char *path)
{
    memset(file, 0, sizeof file);
    int fd = SYS(open(path, O_RDONLY));
    size_t size = (size_t)SYS(read(fd, file, sizeof file));
    close(fd);
    return size;
}

static size_t load_version_1(void)
{
    return load("tools/examples/kv/tests/version1.log");
}

static replay_result replay(size_t size)
{
    table_free(&keys);
    return record_replay((span){file, size}, &keys);
}

static size_t last_end_within(size_t size)
{
    size_t end = 0;
    for (int i = 0; i < COUNT_OF(record_ends) && record_ends[i] <= size; i++)
        end = record_ends[i];
    return end;
}

static bool is(replay_result result, replay_status status, size_t intact)
{
    return result.status == status && result.intact == intact;
}

static bool holds(span key, span expected)
{
    span value;
    return table_get(&keys, key, &value) && span_equals(value, expected);
}

TEST_EACH(a_log_of_each_version_is_read, 2)
{
    size_t size = _i ? load("tools/examples/kv/tests/version2.log") : load_version_1();
    EXPECT(is(replay(size), REPLAY_OK, size));
    ck_assert_uint_eq(keys.count, 3);
    EXPECT(holds(span_of("name"), span_of("thinloop")));
    EXPECT(holds(span_of("hits"), span_of("42")));
    EXPECT(holds(span_of(""), (span){"\0\r\n\xff", 4}));
}

/* Version 1, and whatever comes before the first mark. */

TEST(a_log_cut_anywhere_keeps_its_whole_records)
{
    for (size_t size = load_version_1() + 1; size-- > 0;)
        EXPECT(is(replay(size), REPLAY_OK, last_end_within(size)));
}

TEST(a_tail_that_reads_as_zeros_is_torn)
{
    size_t size = load_version_1();
    for (size_t cut = size; cut >= record_ends[0]; cut--) {
        file[cut] = 0;
        EXPECT(is(replay(size), REPLAY_OK, last_end_within(cut)));
        EXPECT(is(replay(sizeof file), REPLAY_OK, last_end_within(cut)));
    }
    for (size_t cut = sizeof "tlkvlog\n"; cut-- > 0;) {
        file[cut] = 0;
        EXPECT(is(replay(record_ends[0]), REPLAY_OK, 0));
    }
}

TEST(stale_bytes_after_the_last_record_are_a_torn_tail)
{
    size_t size = load_version_1();
    memset(file + size, 'x', 100);
    EXPECT(is(replay(size + 100), REPLAY_OK, size));
}

TEST(any_flipped_bit_in_any_record_is_damage)
{
    size_t size = load_version_1();
    for (size_t bit = 8 * record_ends[0]; bit < 8 * size; bit++) {
        unsigned char *byte = (unsigned char *)file + bit / 8;
        *byte ^= 1u << bit % 8;
        EXPECT(is(replay(size), REPLAY_DAMAGED, last_end_within(bit / 8)));
        *byte ^= 1u << bit % 8;
    }
}

TEST(zeros_before_an_intact_record_are_damage)
{
    size_t size = load_version_1();
    memset(file + record_ends[1], 0, record_ends[3] - record_ends[1]);
    EXPECT(is(replay(size), REPLAY_DAMAGED, record_ends[1]));
    memset(file, 0, sizeof file);
    EXPECT(replay(size).status == REPLAY_NOT_A_LOG);
}

/* Version 2. */

#define SALT 0x0123456789abcdef

static size_t last_batch, seal;

/* Two batches and a seal. */
static size_t make_version_2(void)
{
    const log_mark mark = record_make_mark(SALT);
    tl_buffer log = {0};
    must_append(&log, record_file_header());
    must_append(&log, span_of_mark(&mark));
    record_set(&log, span_of("name"), span_of("thinloop"));
    record_set(&log, span_of("gone"), span_of("soon"));
    last_batch = log.size;
    must_append(&log, span_of_mark(&mark));
    record_set(&log, span_of("hits"), span_of("42"));
    record_delete(&log, (span[]){span_of("gone"), span_of("never")}, 2);
    record_set(&log, span_of(""), (span){"\0\r\n\xff", 4});
    seal = log.size;
    must_append(&log, span_of_mark(&mark));
    size_t size = log.size;
    memcpy(file, log.data, size);
    tl_buffer_free(&log);
    return size;
}

TEST(version_2_is_what_is_written)
{
    char made[sizeof file];
    size_t size = make_version_2();
    memcpy(made, file, size);
    ck_assert_uint_eq(load("tools/examples/kv/tests/version2.log"), size);
    ck_assert_mem_eq(made, file, size);
}

TEST(a_gap_anywhere_in_the_last_batch_is_a_torn_tail)
{
    make_version_2();
    for (size_t start = last_batch; start < seal; start++) {
        for (size_t end = start + 1; end <= seal; end++) {
            make_version_2();
            memset(file + start, 0, end - start);
            replay_result result = replay(seal);
            EXPECT(result.status == REPLAY_OK && result.intact >= last_batch);
            EXPECT(holds(span_of("name"), span_of("thinloop")));
        }
    }
}

TEST(any_flipped_bit_before_the_last_mark_is_damage)
{
    size_t size = make_version_2();
    for (size_t bit = 8 * record_ends[0]; bit < 8 * size; bit++) {
        unsigned char *byte = (unsigned char *)file + bit / 8;
        *byte ^= 1u << bit % 8;
        replay_result result = replay(size);
        EXPECT(bit / 8 < seal ? result.status == REPLAY_DAMAGED : is(result, REPLAY_OK, seal));
        *byte ^= 1u << bit % 8;
    }
}

TEST(a_header_or_a_first_mark_of_which_any_bytes_are_missing_is_torn)
{
    for (unsigned missing = 1; missing < 1 << 9; missing++) {
        make_version_2();
        for (size_t i = 0; i < 9; i++)
            file[i] = (char)(missing >> i & 1 ? 0 : file[i]);
        EXPECT(is(replay(record_ends[0]), REPLAY_OK, 0));
    }
    for (size_t i = 0; i < sizeof(log_mark); i++) {
        make_version_2();
        file[record_ends[0] + i] = 0;
        EXPECT(replay(record_ends[0] + sizeof(log_mark)).status == REPLAY_OK);
    }
}

TEST(the_mark_of_another_log_in_a_torn_value_is_no_sign_of_damage)
{
    size_t size = make_version_2();
    const log_mark other = record_make_mark(SALT + 1);
    tl_buffer record = {0};
    record_set(&record, span_of("backup"), span_of_mark(&other));
    memcpy(file + size, record.data, record.size);
    memset(file + size, 0, 12);
    EXPECT(is(replay(size + record.size), REPLAY_OK, size));
    tl_buffer_free(&record);
}

TEST_EACH(a_log_that_is_read_in_two_parts_gives_the_same, 2)
{
    size_t size = _i ? make_version_2() : load_version_1();
    for (size_t part = record_ends[0]; part < size; part++) {
        replay_result result = {0};
        table_free(&keys);
        record_replay_more(&result, (span){file, part}, &keys);
        EXPECT(result.status == REPLAY_OK);
        record_replay_more(&result, (span){file + result.intact, size - result.intact}, &keys);
        EXPECT(is(result, REPLAY_OK, size) && keys.count == 3);
    }
}
