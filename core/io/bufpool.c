/* Buffer pools, and the queue of streams that wait for them. */
#include "core/io/bufpool.h"

void tl_request_received(tl_host *host, tl_request *request, uint32_t index, size_t size)
{
    struct op *op = op_of_request(request);
    assert(op->stage == OP_ACTIVE && index < request->group->count);
    struct buffer *buffer = &pool_of(op)->buffers[index];
    if (likely(size)) {
        buffer_filled(ctx_of_host(host), op, buffer, size);
    } else {
        buffer->pool->available--;
        buffer_give(ctx_of_host(host), buffer);
    }
}

void tl__bufpool_await(tl_ctx *ctx, struct op *op)
{
    tl_bufpool *pool = pool_of(op);
    list_append(op->flags & OP_RESUMED ? &pool->overtaken : &pool->waiting, &op->queue);
    op->stage = OP_NEEDS_BUFFER;
    ctx->ops.need_buffers++;
}

void tl__bufpools_resume(tl_ctx *ctx)
{
    /* They start ahead of any other stream that is about to. */
    struct link others;
    list_snapshot(&others, &ctx->ops.starting);
    for (struct link *link = ctx->ops.pools.next; link != &ctx->ops.pools; link = link->next) {
        tl_bufpool *pool = container_of(link, tl_bufpool, link);
        list_splice(pool->waiting.next, &pool->overtaken);
        for (size_t i = 0; i < pool->available && !list_empty(&pool->waiting); i++) {
            struct op *op = container_of(list_pop(&pool->waiting), struct op, queue);
            op->flags |= OP_RESUMED;
            ctx->ops.need_buffers--;
            op_restart(ctx, op);
        }
    }
    list_splice(&ctx->ops.starting, &others);
}

bool tl__bufpools_can_resume(const tl_ctx *ctx)
{
    for (struct link *link = ctx->ops.pools.next; link != &ctx->ops.pools; link = link->next) {
        const tl_bufpool *pool = container_of(link, tl_bufpool, link);
        if (pool->available && !(list_empty(&pool->waiting) && list_empty(&pool->overtaken)))
            return true;
    }
    return false;
}

int tl_bufpool_new(tl_ctx *ctx, size_t count, size_t size, tl_bufpool **out)
{
    int error = check_open(ctx);
    if (error)
        return error;
    if (!count || count > TL_BUFPOOL_COUNT_LIMIT || !size || size > TL_BUFPOOL_SIZE_LIMIT)
        return -EINVAL;
    /* An odd number of lines apart, so that the buffers' first bytes spread over the cache's sets.
     */
    size_t stride = ((size + CACHE_LINE - 1) / CACHE_LINE | 1) * CACHE_LINE;
    size_t head = sizeof(tl_bufpool) + count * sizeof(struct buffer);
    tl_bufpool *pool = tl_alloc(ctx, head + CACHE_LINE + count * stride);
    if (!pool)
        return -ENOMEM;
    *pool = (tl_bufpool){.group = {.count = (uint32_t)count, .size = (uint32_t)size}, .ctx = ctx};
    if (has_groups(ctx) && (error = ctx->backend.group_open(ctx->driver, &pool->group))) {
        tl_dealloc(ctx, pool);
        return error;
    }
    unsigned char *memory = (unsigned char *)pool + head;
    memory += -(uintptr_t)memory % CACHE_LINE;
    for (size_t i = 0; i < count; i++) {
        pool->buffers[i] =
            (struct buffer){.memory = memory + i * stride, .pool = pool, .index = (uint32_t)i};
        buffer_give(ctx, &pool->buffers[i]);
    }
    list_init(&pool->waiting);
    list_init(&pool->overtaken);
    list_append(&ctx->ops.pools, &pool->link);
    *out = pool;
    return 0;
}

static void destroy(tl_ctx *ctx, tl_bufpool *pool)
{
    assert(pool->streams == 0);
    if (has_groups(ctx))
        ctx->backend.group_close(ctx->driver, &pool->group);
    tl_dealloc(ctx, pool);
}

int tl_bufpool_free(tl_ctx *ctx, tl_bufpool *pool)
{
    if (!on_thread(ctx))
        return -EPERM;
    if (!pool)
        return 0;
    if (pool->ctx != ctx)
        return -EINVAL;
    if (pool->streams || pool->available < pool->group.count)
        return -EBUSY;
    list_remove(&pool->link);
    destroy(ctx, pool);
    return 0;
}

void tl__bufpools_close(tl_ctx *ctx)
{
    for (struct link *link; (link = list_pop(&ctx->ops.pools));)
        destroy(ctx, container_of(link, tl_bufpool, link));
}

size_t tl__bufpools_available(const tl_ctx *ctx)
{
    size_t available = 0;
    for (struct link *link = ctx->ops.pools.next; link != &ctx->ops.pools; link = link->next)
        available += container_of(link, tl_bufpool, link)->available;
    return available;
}

size_t tl_bufpool_available(const tl_bufpool *pool)
{
    return on_thread(pool->ctx) ? pool->available : 0;
}

static int find_buffer(const tl_ctx *ctx, tl_buf *buf, enum buffer_stage stage, struct buffer **out)
{
    if (!on_thread(ctx))
        return -EPERM;
    if (!buf)
        return -EINVAL;
    *out = container_of(buf, struct buffer, buf);
    return (*out)->pool->ctx == ctx && (*out)->stage == stage ? 0 : -EINVAL;
}

int tl_buf_keep(tl_ctx *ctx, tl_buf *buf)
{
    struct buffer *buffer;
    int error = find_buffer(ctx, buf, BUFFER_LENT, &buffer);
    if (!error)
        buffer->stage = BUFFER_KEPT;
    return error;
}

int tl_buf_release(tl_ctx *ctx, tl_buf *buf)
{
    struct buffer *buffer;
    int error = find_buffer(ctx, buf, BUFFER_KEPT, &buffer);
    if (error)
        return error;
    buffer_give(ctx, buffer);
    if (ctx->ops.need_buffers)
        note_change(ctx);
    return 0;
}
