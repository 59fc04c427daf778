#include "core/sub/registry.h"

/* An entry of the fd table is the slot of a live subscriber, or one of these. */
#define FD_ABSENT 0u
#define FD_OWNED (UINT32_MAX - 1) /* by a dying subscriber */
#define FD_ASIDE UINT32_MAX       /* present for some other reason */

/* The table grows past this only for an fd that is really open. */
enum {
    PLAUSIBLE_FD = 1 << 16
};

/* For an fd below the backend's first, this is past the end of any table. */
static uint32_t index_of(const tl_ctx *ctx, int fd)
{
    return (uint32_t)fd - (uint32_t)ctx->extension.first_fd;
}

static uint32_t entry_for(const tl_ctx *ctx, int fd)
{
    uint32_t index = index_of(ctx, fd);
    return index < ctx->registry.fd_capacity ? ctx->registry.by_fd[index] : FD_ABSENT;
}

int tl__registry_reserve_fd(tl_ctx *ctx, int fd)
{
    if (fd < 0)
        return 0;
    uint32_t index = index_of(ctx, fd);
    if (index < ctx->registry.fd_capacity)
        return entry_for(ctx, fd) == FD_ABSENT ? 0 : -EEXIST;
    int flags = index > PLAUSIBLE_FD ? SYSTEM(ctx, fd_flags, fd) : 0;
    if (flags < 0)
        return flags;
    uint32_t *slots =
        tl__grow(ctx, ctx->registry.by_fd, &ctx->registry.fd_capacity, index, sizeof *slots);
    if (!slots)
        return -ENOMEM;
    ctx->registry.by_fd = slots;
    return 0;
}

int tl__registry_reserve(tl_ctx *ctx, int fd)
{
    int error = tl__registry_reserve_fd(ctx, fd);
    return error ? error : tl__ids_reserve(ctx, &ctx->registry.ids);
}

void tl__registry_enter(tl_ctx *ctx, struct box *box)
{
    tl__ids_add(&ctx->registry.ids, &box->name);
    ctx->registry.count++;
    tl__registry_enter_fd(ctx, box);
}

void tl__registry_enter_fd(tl_ctx *ctx, const struct box *box)
{
    if (box->watch.fd >= 0)
        ctx->registry.by_fd[index_of(ctx, box->watch.fd)] = ids_slot(box->name.id);
}

void tl__registry_set_aside(tl_ctx *ctx, int fd, bool aside)
{
    assert(index_of(ctx, fd) < ctx->registry.fd_capacity);
    ctx->registry.by_fd[index_of(ctx, fd)] = aside ? FD_ASIDE : FD_ABSENT;
}

void tl__registry_leave(tl_ctx *ctx, struct box *box)
{
    tl__ids_remove(&ctx->registry.ids, &box->name);
    ctx->registry.count--;
    if (box->watch.fd >= 0) {
        ctx->registry.by_fd[index_of(ctx, box->watch.fd)] = box_owns_fd(box) ? FD_OWNED : FD_ASIDE;
        box->flags |= BOX_KEEPS_FD;
    }
}

void tl__registry_vacate(tl_ctx *ctx, struct box *box)
{
    if (box->flags & BOX_KEEPS_FD)
        tl__registry_set_aside(ctx, box->watch.fd, false);
    box->flags &= (uint8_t)~BOX_KEEPS_FD;
}

void tl__registry_close_owned(const tl_ctx *ctx)
{
    for (uint32_t index = 0; index < ctx->registry.fd_capacity; index++)
        if (ctx->registry.by_fd[index] == FD_OWNED)
            (void)SYSTEM(ctx, fd_close, ctx->extension.first_fd + (int)index);
    for (const struct box *box = next_box(ctx, NULL); box; box = next_box(ctx, box))
        if (box_owns_fd(box))
            (void)SYSTEM(ctx, fd_close, box->watch.fd);
}

int tl__registry_claim(tl_ctx *ctx, int *fd)
{
    while (entry_for(ctx, *fd) != FD_ABSENT) {
        int moved = SYSTEM(ctx, fd_duplicate, *fd, *fd + 1);
        if (moved < 0)
            return moved;
        (void)SYSTEM(ctx, fd_close, *fd);
        *fd = moved;
    }
    return 0;
}

void *tl_get(tl_ctx *ctx, tl_sub sub)
{
    struct box *box;
    return find_box(ctx, sub, &box) ? NULL : box_payload(box);
}

void *tl_get_as(tl_ctx *ctx, tl_sub sub, tl_event_fn *on_event)
{
    struct box *box;
    return find_box(ctx, sub, &box) || box->on_event != on_event ? NULL : box_payload(box);
}

tl_sub tl_find(tl_ctx *ctx, int fd)
{
    uint32_t slot = on_thread(ctx) ? entry_for(ctx, fd) : FD_ABSENT;
    if (slot == FD_ABSENT || slot >= FD_OWNED)
        return tl_no_sub();
    const struct box *box = box_of_name(ctx->registry.ids.slots[slot].name);
    return box_sub(box->hidden ? NULL : box);
}

tl_sub tl_next(tl_ctx *ctx, tl_sub after)
{
    if (!on_thread(ctx))
        return tl_no_sub();
    const struct box *box = box_of_name(tl__ids_next(&ctx->registry.ids, after.bits));
    while (box && box->hidden)
        box = next_box(ctx, box);
    return box_sub(box);
}
