#include "core/base/ctx.h"

_Thread_local uint64_t tl__thread __attribute__((tls_model("initial-exec")));

bool tl_on_loop_thread(const tl_ctx *ctx)
{
    return on_thread(ctx);
}
