/* Custom operations on the mock, and the mock inside a wrapper. */
#include <thinloop/injector.h>
#include <thinloop/mock.h>

#include "tests/support/custom_kinds.h"
#include "tests/support/fixture.h"

enum {
    FD = 500 /* not open */
};

static tl_result last;

static void on_done(tl_ctx *ctx UNUSED, void *self UNUSED, tl_op *done UNUSED,
                    const tl_result *result)
{
    last = *result;
}

static tl_op op = {.on_done = on_done};

static const tl_request *held(tl_request_kind kind)
{
    RUN_UNTIL(tl_mock_find(fx.ctx, FD, kind));
    return tl_mock_find(fx.ctx, FD, kind);
}

LOOP_TEST(the_mock_holds_a_custom_operation_for_each_try)
{
    MUST(tl_custom(fx.ctx, add_paused(FD), &op, &custom_recv, &last));
    const tl_request *request = held(TL_REQ_CUSTOM);
    EXPECT(tl_request_custom(request) == &custom_recv && request->data == &last);
    MUST(tl_mock_complete(fx.ctx, request, -EAGAIN));
    MUST(tl_mock_complete(fx.ctx, held(TL_REQ_CUSTOM), 5));
    RUN_UNTIL(!tl_op_in_flight(&op));
    ck_assert(last.error == 0 && last.bytes == 5);
}

TEST(the_mocks_calls_work_through_a_wrapper)
{
    static tl_wrapped room;
    static char bytes[64];
    static tl_injector_opts always = {.struct_size = sizeof always, .cut_steps = 1};
    tl_loop_opts opts = fixture_opts();
    opts.backend = tl_wrap(tl_mock_backend(), tl_injector(), &always, &room);
    open_loop(opts);
    MUST(tl_send(fx.ctx, add_paused(FD), &op, "0123456789", 10, 0));
    int steps = 0;
    for (int64_t got = 0; got < 10; steps++)
        got += MUST(tl_mock_drain(fx.ctx, held(TL_REQ_SEND), bytes + got, 32));
    RUN_UNTIL(!tl_op_in_flight(&op));
    ck_assert_str_eq(bytes, "0123456789");
    ck_assert(steps > 1 && last.bytes == 10);
}
