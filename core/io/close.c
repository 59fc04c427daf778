/* tl_close. */
#include "core/io/close.h"

#include <thinloop/file.h>

#include "core/io/submit.h"
#include "core/sub/sub.h"

int tl_close(tl_ctx *ctx, tl_sub sub, tl_op *op)
{
    int error = tl__op_prepare(ctx, sub, op, TL_REQ_CLOSE);
    if (error)
        return error;
    struct op *inside = op_inside(op);
    struct box *box = op_box(inside);
    if (!box_owns_fd(box))
        return -EBADF;
    /* Those may wait for readiness, which a deleted subscriber is not told of. */
    if (lane_head(box, LANE_IN) || lane_head(box, LANE_OUT))
        return -EBUSY;
    (void)tl__rewatch(ctx, box, 0, 0);
    tl__op_enrol(ctx, inside);
    inside->stage = OP_DRAINING;
    list_append(&ctx->ops.closes, &inside->close);
    tl__delete_sparing_ops(ctx, box);
    close_if_drained(ctx, box);
    return 0;
}
