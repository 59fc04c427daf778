#include "core/loop/user_data.h"

#include "core/sub/handling.h"

static void replace(tl_ctx *ctx, struct user_data next)
{
    struct user_data old = ctx->user;
    ctx->user = next;
    if (!next.data || next.data != old.data)
        tl__call_drop(ctx, old.on_drop, old.data, tl_no_sub());
}

int tl_set_user_data(tl_ctx *ctx, void *data, tl_drop_fn *on_drop)
{
    int error = check_open(ctx);
    if (!error)
        replace(ctx, (struct user_data){data, on_drop});
    return error;
}

void *tl_user_data(tl_ctx *ctx)
{
    return on_thread(ctx) ? ctx->user.data : NULL;
}

void tl__user_data_close(tl_ctx *ctx)
{
    replace(ctx, (struct user_data){0});
}

static tl_layer **place_of(tl_ctx *ctx, const void *key)
{
    tl_layer **at = &ctx->layers;
    while (*at && (*at)->key != key)
        at = &(*at)->next;
    return at;
}

int tl_layer_add(tl_ctx *ctx, tl_layer *layer)
{
    int error = check_open(ctx);
    if (error || *place_of(ctx, layer->key))
        return error ? error : -EEXIST;
    layer->next = ctx->layers;
    ctx->layers = layer;
    return 0;
}

tl_layer *tl_layer_find(tl_ctx *ctx, const void *key)
{
    return on_thread(ctx) ? *place_of(ctx, key) : NULL;
}

int tl_layer_remove(tl_ctx *ctx, tl_layer *layer)
{
    if (!on_thread(ctx))
        return -EPERM;
    tl_layer **at = place_of(ctx, layer->key);
    if (*at != layer)
        return -ENOENT;
    *at = layer->next;
    return 0;
}
