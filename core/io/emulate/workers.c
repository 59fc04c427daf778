#include "core/io/emulate/workers.h"

#include "core/base/spawn.h"
#include "core/io/op.h"
#include "core/thread/mailbox.h"

void tl__workers_init(struct workers *workers)
{
    workers->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    workers->has_work = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    list_init(&workers->waiting);
    list_init(&workers->done);
}

/* With the lock held. NULL when it is time to end. */
static struct op *await_step(struct workers *workers)
{
    while (list_empty(&workers->waiting)) {
        if (workers->closing)
            return NULL;
        workers->idle++;
        pthread_cond_wait(&workers->has_work, &workers->lock);
        workers->idle--;
    }
    struct op *op = container_of(list_pop(&workers->waiting), struct op, queue);
    workers->waiting_count--;
    op->thread_stage = op_is_overdue(op) ? THREAD_OVERDUE : THREAD_TAKEN;
    return op;
}

/* With the lock held. */
static void hand_back(tl_ctx *ctx, struct op *op)
{
    struct workers *workers = &ctx->ops.workers;
    list_append(&workers->done, &op->queue);
    if (!atomic_exchange(&workers->has_results, true)) {
        /* Not under the lock, which is the first thing that the loop will want. */
        pthread_mutex_unlock(&workers->lock);
        (void)tl_remote_wake(ctx->mailbox.remote); /* which reaches a closing loop too */
        pthread_mutex_lock(&workers->lock);
    }
}

void tl__workers_hand_back(tl_ctx *ctx, struct op *op)
{
    pthread_mutex_lock(&ctx->ops.workers.lock);
    hand_back(ctx, op);
    pthread_mutex_unlock(&ctx->ops.workers.lock);
}

static void *work(void *arg)
{
    tl_ctx *ctx = arg;
    struct workers *workers = &ctx->ops.workers;
    pthread_mutex_lock(&workers->lock);
    for (struct op *op; (op = await_step(workers));) {
        pthread_mutex_unlock(&workers->lock);
        if (op->thread_stage == THREAD_TAKEN)
            op->result = tl_request_run(&op->request);
        pthread_mutex_lock(&workers->lock);
        hand_back(ctx, op);
    }
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

static int start_thread(tl_ctx *ctx)
{
    struct workers *workers = &ctx->ops.workers;
    int error = spawn(&workers->threads[workers->count], work, ctx);
    if (!error)
        workers->count++;
    return error;
}

static int start_first_thread(tl_ctx *ctx)
{
    int error = tl__mailbox_open(ctx);
    return error ? error : start_thread(ctx);
}

void tl__workers_queue(tl_ctx *ctx, struct op *op)
{
    struct workers *workers = &ctx->ops.workers;
    bool first = workers->count == 0;
    int error = first ? start_first_thread(ctx) : 0;
    if (error) {
        op_refuse(ctx, op, error);
        return;
    }
    pthread_mutex_lock(&workers->lock);
    op->thread_stage = THREAD_WAITING;
    list_append(&workers->waiting, &op->queue);
    bool short_handed = ++workers->waiting_count > workers->idle;
    pthread_mutex_unlock(&workers->lock);
    pthread_cond_signal(&workers->has_work);
    if (short_handed && !first && workers->count < ctx->opts.max_workers)
        (void)start_thread(ctx); /* or else those that there are will get to it */
}

bool tl__workers_withdraw(tl_ctx *ctx, struct op *op)
{
    struct workers *workers = &ctx->ops.workers;
    pthread_mutex_lock(&workers->lock);
    bool withdrawn = op->thread_stage == THREAD_WAITING;
    if (withdrawn) {
        list_remove(&op->queue);
        workers->waiting_count--;
    }
    pthread_mutex_unlock(&workers->lock);
    return withdrawn;
}

bool tl__workers_have_taken(tl_ctx *ctx, const struct op *op)
{
    pthread_mutex_lock(&ctx->ops.workers.lock);
    bool taken = op->thread_stage != THREAD_WAITING;
    pthread_mutex_unlock(&ctx->ops.workers.lock);
    return taken;
}

void tl__workers_collect(tl_ctx *ctx)
{
    struct workers *workers = &ctx->ops.workers;
    struct link done;
    pthread_mutex_lock(&workers->lock);
    list_snapshot(&done, &workers->done);
    atomic_store(&workers->has_results, false);
    pthread_mutex_unlock(&workers->lock);
    for (struct link *link; (link = list_pop(&done));) {
        struct op *op = container_of(link, struct op, queue);
        if (op->thread_stage == THREAD_OVERDUE)
            op_refuse(ctx, op, -ETIMEDOUT);
        else
            op_stepped(ctx, op, op->result);
    }
}

void tl__workers_close(tl_ctx *ctx)
{
    struct workers *workers = &ctx->ops.workers;
    pthread_mutex_lock(&workers->lock);
    workers->closing = true;
    pthread_cond_broadcast(&workers->has_work);
    pthread_mutex_unlock(&workers->lock);
    while (workers->count)
        pthread_join(workers->threads[--workers->count], NULL);
    pthread_cond_destroy(&workers->has_work);
    pthread_mutex_destroy(&workers->lock);
}
