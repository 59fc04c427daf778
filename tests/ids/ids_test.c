/* Generation ids, from inside: through the API a slot would take 2^32 uses to wear out. */
#include "core/base/ids.h"
#include "tests/support/test.h"

static struct slot slots[4];

TEST(a_slot_retires_before_its_generation_repeats)
{
    struct ids ids = {.slots = slots, .used = 1, .capacity = 4, .first_generation = 7};
    struct name first, last, next;
    tl__ids_add(&ids, &first);
    tl__ids_remove(&ids, &first);

    slots[ids_slot(first.id)].generation = ids.first_generation - 1;
    tl__ids_add(&ids, &last);
    ck_assert_uint_eq(ids_slot(last.id), ids_slot(first.id));
    tl__ids_remove(&ids, &last);

    tl__ids_add(&ids, &next);
    ck_assert_uint_ne(ids_slot(next.id), ids_slot(first.id));
    ck_assert_ptr_null(ids_find(&ids, first.id));
    ck_assert_ptr_eq(ids_find(&ids, next.id), &next);
}
