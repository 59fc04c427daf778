/* Adding and modifying subscribers. */
#include "core/sub/sub.h"

#include <string.h>

#include "core/sub/handling.h"
#include "core/sub/registry.h"

static int check_interest(const tl_ctx *ctx, int fd, uint32_t interest, tl_event_fn *on_event)
{
    if (interest & ~(TL_CONDITIONS | TL_MODES))
        return -EINVAL;
    /* epoll's limits, so that they are every backend's. */
    if (interest & TL_EXCLUSIVE && interest & (TL_ONESHOT | TL_PRIORITY | TL_READ_CLOSED))
        return -EINVAL;
    if (interest & TL_CONDITIONS && !on_event)
        return -EINVAL;
    if (interest & TL_MODES & ~ctx->backend.modes)
        return -EOPNOTSUPP;
    return fd < (interest & TL_CONDITIONS ? 0 : -1) ? -EBADF : 0;
}

int tl__check_sub_opts(const tl_ctx *ctx, const tl_sub_opts *opts)
{
    if (opts->flags & ~(uint64_t)(TL_OWN_FD | TL_CONNECTED_FD | TL_DATAGRAM_READER) ||
        opts->size > TL_PAYLOAD_LIMIT || opts->align > TL_ALIGN_LIMIT ||
        opts->align & (opts->align - 1))
        return -EINVAL;
    return check_interest(ctx, opts->fd, opts->interest, opts->on_event);
}

static uint16_t wanted_for(uint32_t interest)
{
    return interest & TL_CONDITIONS ? (uint16_t)interest : 0;
}

static void set_interest(struct box *box, uint32_t interest, uint32_t op_wants)
{
    box->watch.interest = (uint16_t)interest;
    box->op_wants = (uint8_t)op_wants;
    box->flags &= (uint8_t)~BOX_SPENT;
    box->watch.deliver = op_wants || interest & TL_ONESHOT ? 0 : (uint16_t)box_mask(box);
}

static int add(tl_ctx *ctx, const tl_sub_opts *opts, struct box **out)
{
    int error = tl__check_sub_opts(ctx, opts);
    if (error || (error = tl__registry_reserve(ctx, opts->fd)))
        return error;
    struct box *box = tl__box_new(ctx, opts->size, opts->align);
    if (!box)
        return -ENOMEM;
    box->watch.fd = opts->fd;
    box->watch.wanted = wanted_for(opts->interest);
    box->on_event = opts->on_event;
    box->on_drop = opts->on_drop;
    box->flags = opts->flags & TL_OWN_FD ? BOX_OWNS_FD : 0;
    set_interest(box, opts->interest, 0);
    /* Named first, so that the backend can ask for the id. */
    tl__registry_enter(ctx, box);
    ctx->registry.adding = &box->watch;
    ctx->registry.adding_flags = opts->flags;
    error = opts->fd >= 0 ? BACKEND(ctx, add, &box->watch) : 0;
    ctx->registry.adding = NULL;
    if (error) {
        assert(box->watch.pins == 0);
        tl__registry_leave(ctx, box);
        tl__registry_vacate(ctx, box);
        tl__box_free(ctx, box);
        return error;
    }
    note_change(ctx);
    *out = box;
    return 0;
}

int tl_add(tl_ctx *ctx, const tl_sub_opts *opts, tl_sub *sub, void **self)
{
    tl_sub_opts read;
    struct box *box;
    int error = check_open(ctx);
    if (error || (error = tl_opts_read(&read, sizeof read, opts)) ||
        (error = add(ctx, &read, &box)))
        return error;
    if (sub)
        *sub = box_sub(box);
    if (self)
        *self = box_payload(box);
    return 0;
}

int tl__add_adapter(tl_ctx *ctx, const tl_sub_opts *opts, const void *payload, tl_sub *sub)
{
    struct box *box;
    int error = add(ctx, opts, &box);
    if (error)
        return error;
    box->flags |= BOX_ADAPTER;
    memcpy(box_payload(box), payload, opts->size);
    if (sub)
        *sub = box_sub(box);
    return 0;
}

int tl__add_reader(tl_ctx *ctx, tl_sub_opts opts, const void *payload, tl_sub *sub)
{
    opts.flags = TL_OWN_FD;
    int error = tl__registry_claim(ctx, &opts.fd);
    if (error || (error = tl__add_adapter(ctx, &opts, payload, sub)))
        (void)SYSTEM(ctx, fd_close, opts.fd);
    return error;
}

int tl__rewatch(tl_ctx *ctx, struct box *box, uint32_t interest, uint32_t op_wants)
{
    assert(box->state == BOX_LIVE);
    uint16_t before = box->watch.wanted;
    uint32_t mode = op_wants & OP_WANTS_EDGES && !(interest & TL_CONDITIONS) ? TL_EDGE : 0;
    uint16_t wanted = wanted_for(interest | (op_wants & TL_CONDITIONS) | mode);
    if (wanted != before || wanted & (TL_EDGE | TL_ONESHOT)) {
        box->watch.wanted = wanted;
        int error = BACKEND(ctx, modify, &box->watch, before);
        if (error) {
            box->watch.wanted = before;
            return error;
        }
        note_change(ctx);
    }
    set_interest(box, interest, op_wants);
    return 0;
}

int tl_modify(tl_ctx *ctx, tl_sub sub, uint32_t interest)
{
    struct box *box;
    int error = find_box(ctx, sub, &box);
    if (error || (error = check_interest(ctx, box->watch.fd, interest, box->on_event)))
        return error;
    if ((interest | box->watch.interest) & TL_EXCLUSIVE)
        return -EINVAL;
    if (interest & TL_MODES && box_has_ops(box))
        return -EINVAL;
    return tl__rewatch(ctx, box, interest, box_has_ops(box) ? box->op_wants : 0);
}

static int watch_fd(tl_ctx *ctx, struct box *box, int fd)
{
    box->watch.fd = fd;
    int error = fd < 0 ? 0 : BACKEND(ctx, add, &box->watch);
    if (error)
        box->watch.fd = -1;
    else
        tl__registry_enter_fd(ctx, box);
    return error;
}

int tl_set_fd(tl_ctx *ctx, tl_sub sub, int fd)
{
    struct box *box;
    int error = check_open(ctx);
    if (error || (error = find_box(ctx, sub, &box)))
        return error;
    if (box->watch.interest & TL_CONDITIONS || box_has_ops(box))
        return -EBUSY;
    int old = box->watch.fd;
    if (fd != old && (error = fd < -1 ? -EBADF : tl__registry_reserve_fd(ctx, fd)))
        return error;
    box->flags &= (uint8_t) ~(BOX_NO_SOCKET | BOX_FILE_NATURE);
    box->skips_cache = box->may_be_locked = false;
    tl__unwatch(ctx, box);
    if (old >= 0)
        tl__registry_set_aside(ctx, old, false);
    if ((error = watch_fd(ctx, box, fd))) {
        (void)watch_fd(ctx, box, old); /* fails only if that has been closed meanwhile */
        return error;
    }
    if (old >= 0 && old != fd && box->flags & BOX_OWNS_FD)
        (void)SYSTEM(ctx, fd_close, old);
    /* What the old fd has reported in this batch is not true of the new one. */
    for (size_t i = 0; i < ctx->dispatch.batch_used; i++)
        if (ctx->dispatch.batch[i].watch == &box->watch)
            ctx->dispatch.batch[i].ready = 0;
    return 0;
}

int tl_get_fd(tl_ctx *ctx, tl_sub sub, int *fd)
{
    struct box *box;
    int error = find_box(ctx, sub, &box);
    if (!error)
        *fd = box->watch.fd;
    return error;
}

int tl_get_interest(tl_ctx *ctx, tl_sub sub, uint32_t *interest)
{
    struct box *box;
    int error = find_box(ctx, sub, &box);
    if (!error)
        *interest = box->watch.interest;
    return error;
}

int tl_disown_fd(tl_ctx *ctx, tl_sub sub)
{
    struct box *box;
    int error = find_box(ctx, sub, &box);
    if (!error)
        box->flags &= (uint8_t)~BOX_OWNS_FD;
    return error;
}

uint32_t tl_modes(const tl_ctx *ctx)
{
    return ctx->backend.modes & TL_MODES;
}
