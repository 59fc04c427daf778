#include "tools/examples/common/blocking.h"

static void on_done(tl_ctx *ctx, void *payload, tl_op *op, const tl_result *result)
{
    (void)ctx, (void)payload;
    ((blocker *)op->arg)->result = *result;
}

int blocker_open(blocker *self, const tl_backend *backend)
{
    *self = (blocker){.op = {.on_done = on_done, .arg = self}};
    tl_loop_opts opts = tl_loop_defaults();
    opts.backend = backend;
    opts.flags = TL_SHARE_THREAD;
    int error = tl_loop_new(&opts, &self->loop);
    if (error)
        return error;
    self->ctx = tl_loop_ctx(self->loop);
    tl_sub_opts owner = tl_sub_make(-1, 0, NULL);
    return tl_add(self->ctx, &owner, &self->sub, NULL);
}

void blocker_close(blocker *self)
{
    tl_loop_free(self->loop);
}

int64_t block_on(blocker *self, int submitted)
{
    int status = submitted;
    while (status >= 0 && tl_op_in_flight(&self->op))
        status = tl_loop_run_once(self->loop, TL_FOREVER);
    if (status < 0)
        return status;
    return self->result.error ? self->result.error : (int64_t)self->result.bytes;
}

static void on_woken(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    (void)arg, (void)tick;
    tl_quit(ctx);
}

int blocker_sleep(blocker *self, int64_t span_ns)
{
    tl_timer_opts timer = tl_timer_make(on_woken, NULL);
    int error = tl_timer_after(self->ctx, &timer, span_ns, NULL);
    return error ? error : tl_loop_run(self->loop);
}
