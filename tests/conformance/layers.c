/* What a layer on top of the loop keeps there, and memory that is no loop's. */
#include "tests/support/fixture.h"

LOOP_TEST(a_layer_is_found_by_its_key_until_it_is_removed)
{
    static const char keys[2];
    tl_layer first = {.key = &keys[0]}, second = {.key = &keys[1]}, twin = first;
    EXPECT(!tl_layer_find(fx.ctx, first.key));
    MUST(tl_layer_add(fx.ctx, &first));
    MUST(tl_layer_add(fx.ctx, &second));
    ck_assert_int_eq(tl_layer_add(fx.ctx, &twin), -EEXIST);
    ck_assert_int_eq(tl_layer_remove(fx.ctx, &twin), -ENOENT);
    EXPECT(tl_layer_find(fx.ctx, first.key) == &first);

    MUST(tl_layer_remove(fx.ctx, &first));
    EXPECT(!tl_layer_find(fx.ctx, first.key) && tl_layer_find(fx.ctx, second.key) == &second);
    MUST(tl_layer_remove(fx.ctx, &second));
}

static void fail_release(void *memory UNUSED)
{
    ck_abort_msg("a real process has no crash to release anything at");
}

TEST(shared_memory_is_mallocs_in_a_real_process)
{
    char *memory = tl_calloc(2, 8);
    EXPECT(memory && memory[15] == 0);
    memory[0] = 'x';
    tl_at_crash(memory, fail_release);
    memory = tl_realloc(memory, 1 << 20);
    EXPECT(memory && memory[0] == 'x');
    tl_free(memory);
    tl_free(NULL);
}
