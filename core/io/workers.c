#include "core/io/workers.h"

#include "core/io/op.h"
#include "core/mailbox.h"
#include "core/spawn.h"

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
    struct op *op = container_of(list_pop(&workers->waiting), struct op, peers);
    workers->waiting_count--;
    op->taken = true;
    return op;
}

static void *work(void *arg)
{
    tl_ctx *ctx = arg;
    struct workers *workers = &ctx->workers;
    pthread_mutex_lock(&workers->lock);
    for (struct op *op; (op = await_step(workers));) {
        pthread_mutex_unlock(&workers->lock);
        op->result = op->request.kind == REQ_WORK ? op->work(op->request.data)
                                                  : tl__request_run(&op->request);
        pthread_mutex_lock(&workers->lock);
        list_append(&workers->done, &op->peers);
        if (!atomic_exchange(&workers->has_results, true)) {
            /* Not under the lock, which is the first thing that the loop will want. */
            pthread_mutex_unlock(&workers->lock);
            tl__mailbox_nudge(ctx->remote);
            pthread_mutex_lock(&workers->lock);
        }
    }
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

static int hire(tl_ctx *ctx)
{
    struct workers *workers = &ctx->workers;
    int error = spawn(&workers->threads[workers->count], work, ctx);
    if (!error)
        workers->count++;
    return error;
}

static int hire_first(tl_ctx *ctx)
{
    struct workers *workers = &ctx->workers;
    workers->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    workers->has_work = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    list_init(&workers->waiting);
    list_init(&workers->done);
    int error = tl__mailbox_open(ctx);
    return error ? error : hire(ctx);
}

void tl__workers_queue(tl_ctx *ctx, struct op *op)
{
    struct workers *workers = &ctx->workers;
    bool first = workers->count == 0;
    int error = first ? hire_first(ctx) : 0;
    if (error) {
        op->stop = error; /* pthread_create's -EAGAIN is no call to try again */
        tl__op_stepped(ctx, op, -ECANCELED);
        return;
    }
    pthread_mutex_lock(&workers->lock);
    op->taken = false;
    list_append(&workers->waiting, &op->peers);
    bool short_handed = ++workers->waiting_count > workers->idle;
    pthread_mutex_unlock(&workers->lock);
    pthread_cond_signal(&workers->has_work);
    if (short_handed && !first && workers->count < ctx->opts.max_workers)
        (void)hire(ctx); /* or else those that there are will get to it */
}

bool tl__workers_withdraw(tl_ctx *ctx, struct op *op)
{
    struct workers *workers = &ctx->workers;
    pthread_mutex_lock(&workers->lock);
    bool withdrawn = !op->taken;
    if (withdrawn) {
        list_remove(&op->peers);
        workers->waiting_count--;
    }
    pthread_mutex_unlock(&workers->lock);
    return withdrawn;
}

void tl__workers_collect(tl_ctx *ctx)
{
    struct workers *workers = &ctx->workers;
    struct link done;
    pthread_mutex_lock(&workers->lock);
    list_snapshot(&done, &workers->done);
    atomic_store(&workers->has_results, false);
    pthread_mutex_unlock(&workers->lock);
    for (struct link *link; (link = list_pop(&done));) {
        struct op *op = container_of(link, struct op, peers);
        tl__op_stepped(ctx, op, op->result);
    }
}

void tl__workers_close(tl_ctx *ctx)
{
    struct workers *workers = &ctx->workers;
    if (!workers->count)
        return;
    pthread_mutex_lock(&workers->lock);
    workers->closing = true;
    pthread_cond_broadcast(&workers->has_work);
    pthread_mutex_unlock(&workers->lock);
    while (workers->count)
        pthread_join(workers->threads[--workers->count], NULL);
    pthread_cond_destroy(&workers->has_work);
    pthread_mutex_destroy(&workers->lock);
}

int tl_work(tl_ctx *ctx, tl_sub sub, tl_op *op, tl_work_fn *fn, void *arg)
{
    struct op_plan plan = {.request = {.kind = REQ_WORK, .data = arg}, .work = fn};
    return fn ? tl__op_submit(ctx, sub, op, &plan) : -EINVAL;
}
