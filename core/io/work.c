/* Blocking work. */
#include "core/io/submit.h"

int tl_work(tl_ctx *ctx, tl_sub sub, tl_op *op, tl_work_fn *fn, void *arg)
{
    int error = fn ? tl__op_prepare(ctx, sub, op, TL_REQ_WORK) : -EINVAL;
    if (error)
        return error;
    struct op *inside = op_inside(op);
    inside->work = fn;
    inside->request.data = arg;
    tl__op_queue(ctx, inside);
    return 0;
}

bool tl_work_cancelled(const tl_op *op)
{
    return __atomic_load_n(&((const struct op *)&op->opaque)->stop, __ATOMIC_RELAXED);
}

bool tl_request_is_background(const tl_request *request)
{
    return op_of_request(writable(request))->flags & OP_BACKGROUND;
}

size_t tl_request_worker_limit(const tl_request *request)
{
    const tl_loop_opts *opts = &op_ctx(op_of_request(writable(request)))->opts;
    return tl_request_is_background(request) ? opts->max_background_workers : opts->max_workers;
}
