#include "tests/choice/choice.h"

#include <stdio.h>
#include <stdlib.h>

#include "tests/support/fds.h"

static void quit(tl_ctx *ctx, void *arg UNUSED, const tl_tick *tick UNUSED)
{
    MUST(tl_quit(ctx));
}

static void set_timer(tl_ctx *ctx, void *self UNUSED, const tl_event *event)
{
    tl_timer_opts timer = tl_timer_make(quit, NULL);
    MUST(tl_timer_after(ctx, &timer, TL_MSEC, NULL));
    MUST(tl_delete(ctx, event->sub));
}

static void exercise(tl_loop *loop)
{
    tl_sub_opts sub = tl_sub_make(make_fired_eventfd(), TL_READ, set_timer);
    tl_pool *pool = NULL;
    MUST(tl_add(tl_loop_ctx(loop), &sub, NULL, NULL));
    MUST(tl_loop_run(loop));
    MUST(tl_pool_start(tl_loop_ctx(loop), 1, NULL, &pool));
    MUST(tl_pool_stop(pool));
}

choice choose(const char *in_options, const char *in_variable)
{
    SYS(in_variable ? setenv("THINLOOP_BACKEND", in_variable, 1) : unsetenv("THINLOOP_BACKEND"));
    tl_loop_opts opts = tl_loop_defaults();
    opts.backend = in_options ? tl_backend_find(in_options) : NULL;
    EXPECT(!in_options == !opts.backend);
    tl_loop *loop = NULL;
    choice made = {.error = tl_loop_new(in_options ? &opts : NULL, &loop), .backend = "none"};
    if (made.error)
        return made;
    made.backend = tl_backend_name(tl_backend_of(tl_loop_ctx(loop)));
    (void)snprintf(made.reason, sizeof made.reason, "%s", tl_backend_reason(tl_loop_ctx(loop)));
    exercise(loop);
    MUST(tl_loop_free(loop));
    return made;
}

void need_io_uring(void)
{
    skip_if_no_io_uring(choose("io_uring", NULL).error);
}

void expect_backends(const char *const *names)
{
    size_t i = 0;
    for (; names[i]; i++) {
        ck_assert_ptr_nonnull(tl_backend_at(i));
        ck_assert_str_eq(tl_backend_name(tl_backend_at(i)), names[i]);
        ck_assert_ptr_eq(tl_backend_find(names[i]), tl_backend_at(i));
    }
    ck_assert_ptr_null(tl_backend_at(i));
}
