/* The framing buffer. */
#include <stdlib.h>

#include "tests/net/probe.h"

static void expect_bytes(const tl_buffer *buffer, const char *text)
{
    ck_assert_uint_eq(buffer->size, strlen(text));
    ck_assert_mem_eq(buffer->data, text, buffer->size);
}

TEST(a_header_is_prepended_without_moving_the_body)
{
    tl_buffer buffer = {0};
    MUST(tl_buffer_append(&buffer, "body", 4));
    const char *body = buffer.data;
    MUST(tl_buffer_prepend(&buffer, "sixteen byte hd:", 16));
    ck_assert_ptr_eq(buffer.data + 16, body);
    expect_bytes(&buffer, "sixteen byte hd:body");
    tl_buffer_consume(&buffer, 99);
    ck_assert_uint_eq(buffer.size, 0);
    tl_buffer_free(&buffer);
}

TEST(lines_end_in_lf_or_crlf)
{
    tl_buffer buffer = tl_buffer_make(NULL);
    size_t length = 99;
    ck_assert_uint_eq(tl_buffer_find_line(&buffer, &length), 0);
    MUST(tl_buffer_append(&buffer, "one\r\n\nt\0o\nrest\r", 15));
    const size_t expected[][2] = {{5, 3}, {1, 0}, {4, 3}};
    for (int i = 0; i < COUNT_OF(expected); i++) {
        ck_assert_uint_eq(tl_buffer_find_line(&buffer, &length), expected[i][0]);
        ck_assert_uint_eq(length, expected[i][1]);
        tl_buffer_consume(&buffer, expected[i][0]);
    }
    ck_assert_uint_eq(tl_buffer_find_line(&buffer, NULL), 0);
    expect_bytes(&buffer, "rest\r");
    tl_buffer_free(&buffer);
}

TEST(random_changes_match_a_plain_array)
{
    static char plain[8000], piece[2000];
    tl_buffer buffer = {0};
    size_t size = 0;
    unsigned seed = 1;
    for (int step = 0; step < 50000; step++) {
        size_t count = rand_r(&seed) % (step % 7 ? 30 : sizeof piece);
        const char *from =
            count <= size && step % 3 == 0 ? buffer.data + size - count : pattern(step);
        int action = size + count > sizeof plain ? 0 : rand_r(&seed) % 4;
        if (count)
            memcpy(piece, from, count);
        if (action == 2) {
            MUST(tl_buffer_append(&buffer, from, count));
            memcpy(plain + size, piece, count);
        } else if (action == 3) {
            MUST(tl_buffer_prepend(&buffer, from, count));
            memmove(plain + count, plain, size);
            memcpy(plain, piece, count);
        } else {
            tl_buffer_consume(&buffer, count);
            count = count < size ? count : size;
            memmove(plain, plain + count, size - count);
        }
        size = action < 2 ? size - count : size + count;
        EXPECT(buffer.size == size && (!size || memcmp(buffer.data, plain, size) == 0));
    }
    tl_buffer_free(&buffer);
}

LOOP_TEST(a_steady_flow_stops_allocating)
{
    tl_buffer buffer = tl_buffer_make(fx.ctx);
    size_t calls = 0;
    MUST(tl_buffer_append(&buffer, pattern(0), 500));
    for (int i = 0; i < 10000; i++) {
        calls = i == 100 ? fx.memory.calls : calls;
        MUST(tl_buffer_append(&buffer, pattern(0), 1000));
        tl_buffer_consume(&buffer, 1000);
    }
    ck_assert_uint_eq(fx.memory.calls, calls);
    tl_buffer_free(&buffer);
}

LOOP_TEST(a_refused_change_leaves_the_bytes)
{
    tl_buffer buffer = tl_buffer_make(fx.ctx);
    MUST(tl_buffer_append(&buffer, "kept", 4));
    ck_assert_int_eq(tl_buffer_append(&buffer, "", SIZE_MAX), -ENOMEM);
    fx.memory.fail_all = true;
    ck_assert_int_eq(tl_buffer_append(&buffer, pattern(0), MIB), -ENOMEM);
    ck_assert_int_eq(tl_buffer_prepend(&buffer, pattern(0), MIB), -ENOMEM);
    expect_bytes(&buffer, "kept");
    tl_buffer_free(&buffer);
}

TEST(a_search_for_a_line_resumes_where_it_stopped)
{
    tl_buffer buffer = tl_buffer_make(NULL);
    size_t searched = 0, length = 0;
    ck_assert_uint_eq(tl_buffer_find_line_from(&buffer, &searched, &length), 0);
    MUST(tl_buffer_append(&buffer, "one\r", 4));
    ck_assert_uint_eq(tl_buffer_find_line_from(&buffer, &searched, &length), 0);
    ck_assert_uint_eq(searched, 4);
    /* Only a search that started again would see this. */
    *(char *)buffer.data = '\n';
    MUST(tl_buffer_append(&buffer, "\n\ntwo", 5));
    ck_assert_uint_eq(tl_buffer_find_line_from(&buffer, &searched, &length), 5);
    EXPECT(length == 3 && searched == 0);
    tl_buffer_consume(&buffer, 5);
    ck_assert_uint_eq(tl_buffer_find_line_from(&buffer, &searched, NULL), 1);
    searched = SIZE_MAX;
    ck_assert_uint_eq(tl_buffer_find_line_from(&buffer, &searched, NULL), 1);
    tl_buffer_free(&buffer);
}

TEST_EACH(a_frame_is_found_once_it_is_whole, 7)
{
    static const struct {
        const char *bytes;
        size_t size;
    } prefixes[] = {
        [TL_PREFIX_8] = {"\x82", 1},
        [TL_PREFIX_16_BE] = {"\0\x82", 2},
        [TL_PREFIX_16_LE] = {"\x82\0", 2},
        [TL_PREFIX_32_BE] = {"\0\0\0\x82", 4},
        [TL_PREFIX_32_LE] = {"\x82\0\0\0", 4},
        [TL_PREFIX_64_BE] = {"\0\0\0\0\0\0\0\x82", 8},
        [TL_PREFIX_64_LE] = {"\x82\0\0\0\0\0\0\0", 8},
    };
    const size_t length = 0x82, size = prefixes[_i].size;
    char bytes[200] = {0};
    memcpy(bytes, prefixes[_i].bytes, size);
    tl_frame frame = {0};
    for (size_t have = 0; have <= size + length + 1; have++) {
        tl_buffer view = {.data = bytes, .size = have};
        ck_assert_int_eq(tl_buffer_find_frame(&view, _i, length - 1, &frame),
                         have < size ? 0 : -EMSGSIZE);
        ck_assert_int_eq(tl_buffer_find_frame(&view, _i, length, &frame),
                         have >= size + length ? size + length : 0);
    }
    ck_assert(frame.body == bytes + size && frame.length == length);
}

TEST(a_frame_may_be_empty_or_absurd)
{
    tl_frame frame;
    tl_buffer empty = {.data = "\0\0", .size = 2};
    ck_assert_int_eq(tl_buffer_find_frame(&empty, TL_PREFIX_16_BE, 0, &frame), 2);
    ck_assert(frame.length == 0);
    ck_assert_int_eq(tl_buffer_find_frame(&empty, TL_PREFIX_64_LE + 1, 0, &frame), -EINVAL);
    tl_buffer absurd = {.data = "\xff\xff\xff\xff\xff\xff\xff\xff.", .size = 9};
    ck_assert_int_eq(tl_buffer_find_frame(&absurd, TL_PREFIX_64_BE, SIZE_MAX, &frame), 0);
}
