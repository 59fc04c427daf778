/* The user's pointer on the loop, which comes back once: when it is replaced, or last of all. */
#include "tests/model/model.h"

static char pointees[3];
static void *current;
static bool is_replacing;

static void on_drop(tl_ctx *ctx, void *data)
{
    note("drop the user's pointer");
    REQUIRE(ctx == world.ctx && data && data == current);
    REQUIRE(is_replacing || (world.freeing && !world.depth));
    world.dropped_last = !is_replacing;
    current = NULL;
}

void set_user_data(void)
{
    void *next = one_in(4) ? NULL : ANY(pointees);
    void *last = current;
    note("set the user's pointer");
    REQUIRE(tl_user_data(world.ctx) == last);
    is_replacing = true;
    EXPECT(tl_set_user_data(world.ctx, next, next ? on_drop : NULL), expected_error(NULL));
    is_replacing = false;
    REQUIRE(current == (expected_error(NULL) || next == last ? last : NULL));
    if (!expected_error(NULL))
        current = next;
}

void check_user_data_dropped(void)
{
    REQUIRE(!current);
}
