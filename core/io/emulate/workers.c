#include "core/io/emulate/workers.h"

#include "core/base/spawn.h"
#include "core/io/op.h"
#include "core/thread/mailbox.h"

void tl__workers_init(struct workers *workers)
{
    workers->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    list_init(&workers->done);
    for (size_t i = 0; i < WORKER_CLASSES; i++) {
        workers->pools[i].has_work = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
        list_init(&workers->pools[i].waiting);
        workers->pools[i].in_background = i >= WORKERS_BACKGROUND_WORK;
    }
}

static struct worker_pool *pool_for(struct workers *workers, const struct op *op)
{
    enum worker_class class = WORKERS_GENERAL;
    if (op->flags & OP_BACKGROUND)
        class = op->request.kind == TL_REQ_WORK ? WORKERS_BACKGROUND_WORK : WORKERS_BACKGROUND_IO;
    else if (has_traits(&op->request, KIND_SENDS_FILE) || op->request.kind == TL_REQ_PREAD_FD)
        class = WORKERS_SENDING_FILES;
    return &workers->pools[class];
}

/* With the lock held. NULL when it is time to end. */
static struct op *await_step(struct workers *workers, struct worker_pool *pool)
{
    while (list_empty(&pool->waiting)) {
        if (workers->closing)
            return NULL;
        pool->idle++;
        pthread_cond_wait(&pool->has_work, &workers->lock);
        pool->idle--;
    }
    struct op *op = container_of(list_pop(&pool->waiting), struct op, queue);
    pool->waiting_count--;
    op->thread_stage = op_is_overdue(op) ? THREAD_OVERDUE : THREAD_TAKEN;
    return op;
}

/* With the lock held, which is the first thing that the woken loop will want. So a thread that has
 * nothing more to do releases it for the wake-up. One with a backlog does not: otherwise the
 * scheduler tends to stack the loop and every worker on one CPU, each result taking its own trip.
 */
static void hand_back(tl_ctx *ctx, struct op *op, bool has_backlog)
{
    struct workers *workers = &ctx->ops.workers;
    list_append(&workers->done, &op->queue);
    if (atomic_exchange(&workers->has_results, true))
        return;
    if (!has_backlog)
        pthread_mutex_unlock(&workers->lock);
    (void)tl_remote_wake(ctx->mailbox.remote); /* which reaches a closing loop too */
    if (!has_backlog)
        pthread_mutex_lock(&workers->lock);
}

void tl__workers_hand_back(tl_ctx *ctx, struct op *op)
{
    pthread_mutex_lock(&ctx->ops.workers.lock);
    hand_back(ctx, op, false);
    pthread_mutex_unlock(&ctx->ops.workers.lock);
}

static void *work(void *arg)
{
    struct worker_pool *pool = arg;
    tl_ctx *ctx = pool->ctx;
    struct workers *workers = &ctx->ops.workers;
    if (pool->in_background)
        tl__lower_io_priority();
    pthread_mutex_lock(&workers->lock);
    for (struct op *op; (op = await_step(workers, pool));) {
        pthread_mutex_unlock(&workers->lock);
        if (op->thread_stage == THREAD_TAKEN)
            op->result = tl_request_run(&op->request);
        pthread_mutex_lock(&workers->lock);
        hand_back(ctx, op, pool->waiting_count > 0);
    }
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

static int start_thread(struct worker_pool *pool)
{
    /* The lock keeps it from taking a step before it is in its place. */
    tl_ctx *ctx = pool->ctx;
    pthread_mutex_lock(&ctx->ops.workers.lock);
    int error = spawn(&pool->threads[pool->count], work, pool);
    if (!error)
        tl__cpus_place_worker(&ctx->worker_cpus, pool->threads[pool->count++]);
    pthread_mutex_unlock(&ctx->ops.workers.lock);
    return error;
}

static int start_first_thread(tl_ctx *ctx, struct worker_pool *pool)
{
    pool->ctx = ctx;
    int error = tl__mailbox_open(ctx);
    return error ? error : start_thread(pool);
}

void tl__workers_queue(tl_ctx *ctx, struct op *op)
{
    struct workers *workers = &ctx->ops.workers;
    struct worker_pool *pool = pool_for(workers, op);
    bool first = pool->count == 0;
    int error = first ? start_first_thread(ctx, pool) : 0;
    if (error) {
        op_refuse(ctx, op, error);
        return;
    }
    pool->steps++;
    pthread_mutex_lock(&workers->lock);
    op->thread_stage = THREAD_WAITING;
    /* A background sync has its file's turn, which a commit may be waiting for. */
    bool is_urgent = pool->in_background && has_traits(&op->request, KIND_SYNCS);
    list_append(is_urgent ? pool->waiting.next : &pool->waiting, &op->queue);
    bool short_handed = ++pool->waiting_count > pool->idle;
    pthread_mutex_unlock(&workers->lock);
    pthread_cond_signal(&pool->has_work);
    size_t limit = pool->in_background ? ctx->opts.max_background_workers : ctx->opts.max_workers;
    if (short_handed && !first && pool->count < limit)
        (void)start_thread(pool); /* or else those that there are will get to it */
}

bool tl__workers_withdraw(tl_ctx *ctx, struct op *op)
{
    struct workers *workers = &ctx->ops.workers;
    pthread_mutex_lock(&workers->lock);
    bool withdrawn = op->thread_stage == THREAD_WAITING;
    if (withdrawn) {
        list_remove(&op->queue);
        struct worker_pool *pool = pool_for(workers, op);
        pool->waiting_count--;
        pool->steps--;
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
        if (runner_of(ctx, op) == RUN_ON_WORKER)
            pool_for(workers, op)->steps--;
        if (op->thread_stage == THREAD_OVERDUE)
            op_refuse(ctx, op, -ETIMEDOUT);
        else
            op_stepped(ctx, op, op->result);
    }
}

/* A step that an idle worker has yet to wake for is no backlog, nor one that has been done. */
static size_t backlog_of(struct workers *workers, const struct worker_pool *pool)
{
    if (pool->steps <= pool->count)
        return 0;
    pthread_mutex_lock(&workers->lock);
    size_t waiting = pool->waiting_count;
    pthread_mutex_unlock(&workers->lock);
    return waiting < pool->steps - pool->count ? waiting : pool->steps - pool->count;
}

size_t tl__workers_backlog(struct workers *workers)
{
    size_t backlog = 0;
    for (const struct worker_pool *pool = workers->pools; pool < workers->pools + WORKER_CLASSES;
         pool++)
        backlog += backlog_of(workers, pool);
    return backlog;
}

static void join_pool(struct worker_pool *pool)
{
    pthread_cond_broadcast(&pool->has_work);
    while (pool->count)
        pthread_join(pool->threads[--pool->count], NULL);
    pthread_cond_destroy(&pool->has_work);
}

void tl__workers_close(tl_ctx *ctx)
{
    struct workers *workers = &ctx->ops.workers;
    pthread_mutex_lock(&workers->lock);
    workers->closing = true;
    pthread_mutex_unlock(&workers->lock);
    for (size_t i = 0; i < WORKER_CLASSES; i++)
        join_pool(&workers->pools[i]);
    pthread_mutex_destroy(&workers->lock);
}
