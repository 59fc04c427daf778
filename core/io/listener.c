/* Closing a listener, or giving it up, without waiting for its accepts to end.
 *
 * Any other operation keeps its fd until its final callback, because the kernel may be using it. A
 * backend lets go of a listener as soon as the watch is removed and the accept cancelled. */
#include <thinloop/socket.h>

#include "core/io/op.h"
#include "core/sub/handling.h"
#include "core/sub/registry.h"

static bool is_accept(const struct op *op)
{
    return op->request.kind == TL_REQ_ACCEPT;
}

static bool lane_only_accepts(const struct op *head)
{
    for (struct link *link = head->peers.next; link != &head->peers; link = link->next)
        if (!is_accept(container_of(link, struct op, peers)))
            return false;
    return true;
}

static bool only_accepts(const struct box *box)
{
    for (struct dependant *dependant = first_dependant(box); is_operation(dependant);
         dependant = dependant_next(dependant)) {
        const struct op *op = container_of(dependant, struct op, dependant);
        if (!is_accept(op) || !lane_only_accepts(op))
            return false;
    }
    return true;
}

int tl_take_listener(tl_ctx *ctx, tl_sub sub)
{
    struct box *box;
    int error = find_box(ctx, sub, &box);
    if (error)
        return error;
    if (!box_owns_fd(box))
        return -EBADF;
    if (box->watch.interest & TL_CONDITIONS || !only_accepts(box))
        return -EBUSY;
    tl__unwatch(ctx, box);
    struct op *head = lane_head(box, LANE_IN);
    if (head)
        head->dependant.kind->stop(ctx, &head->dependant);
    tl__release_fds(ctx);
    tl__registry_set_aside(ctx, box->watch.fd, false);
    int fd = box->watch.fd;
    box->watch.fd = -1;
    return fd;
}

int tl_close_listener(tl_ctx *ctx, tl_sub sub)
{
    int fd = tl_take_listener(ctx, sub);
    if (fd >= 0)
        (void)SYSTEM(ctx, fd_close, fd);
    return fd < 0 ? fd : 0;
}
