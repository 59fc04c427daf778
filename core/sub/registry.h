/* Finding subscribers by id and by fd. Dispatch never comes here. */
#ifndef THINLOOP_CORE_SUB_REGISTRY_H
#define THINLOOP_CORE_SUB_REGISTRY_H

#include "core/base/ctx.h"

/* The live subscriber that a caller names. */
static inline int find_box(const tl_ctx *ctx, tl_sub sub, struct box **box)
{
    if (!on_thread(ctx))
        return -EPERM;
    *box = box_of_name(ids_find(&ctx->registry.ids, sub.bits));
    return *box ? 0 : -ENOENT;
}

/* The same for an owner, where the zero id gives NULL. */
static inline int find_owner(const tl_ctx *ctx, tl_sub owner, struct box **box)
{
    *box = NULL;
    return owner.bits ? find_box(ctx, owner, box) : 0;
}

/* Keeps one of the core's own subscribers from the look-ups, so that nobody else deletes it. */
static inline tl_sub hide_sub(tl_ctx *ctx, tl_sub sub)
{
    struct box *box;
    if (!find_box(ctx, sub, &box))
        box->hidden = true;
    return sub;
}

/* The live subscriber after `box`, from NULL and back to NULL. */
static inline struct box *next_box(const tl_ctx *ctx, const struct box *box)
{
    return box_of_name(tl__ids_next(&ctx->registry.ids, box_sub(box).bits));
}

/* Makes sure that a subscriber with `fd`, which may be -1, can be entered. */
int tl__registry_reserve(tl_ctx *ctx, int fd);
void tl__registry_enter(tl_ctx *ctx, struct box *box);

/* The same two for the fd alone. */
int tl__registry_reserve_fd(tl_ctx *ctx, int fd);
void tl__registry_enter_fd(tl_ctx *ctx, const struct box *box);

/* Kills the id. The fd stays present until tl__registry_vacate, which may be called again. */
void tl__registry_leave(tl_ctx *ctx, struct box *box);
void tl__registry_vacate(tl_ctx *ctx, struct box *box);

/* Closes every fd that a live or dying subscriber owns, and changes nothing else. */
void tl__registry_close_owned(const tl_ctx *ctx);

/* Moves an fd that the library has just made to a number that is not present: a subscriber whose fd
 * was closed early still holds its number. `*fd` is open afterwards, even if this fails. */
int tl__registry_claim(tl_ctx *ctx, int *fd);

/* Makes a reserved fd present though no live subscriber has it, or makes it absent. */
void tl__registry_set_aside(tl_ctx *ctx, int fd, bool aside);

#endif
