/* A loop's threads for look-ups.
 *
 * getaddrinfo cannot be cancelled, so a thread runs it on memory of its own, and operations merely
 * wait on a list for its answer. A thread touches an operation, or the loop, only under the lock
 * and while that operation is on a list. Taking it off is therefore all that a cancel needs, and
 * the resolver, which comes from malloc, lasts until the loop and the last thread have let go of
 * it. */
#include "core/io/emulate/resolver.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/spawn.h"
#include "core/io/emulate/names.h"
#include "core/thread/mailbox.h"

enum {
    THREAD_LIMIT = 32,
    /* Further look-ups of a name share an answer, so one that hangs leaves threads for others. */
    THREADS_PER_NAME = 8,
};

struct lookup_thread {
    struct resolver *resolver;
    pthread_t id;
    bool busy; /* with `name` */
    struct host_name name;
    uint64_t serial;    /* greater for a look-up that began later */
    struct link askers; /* the operations that wait for its answer */
};

struct resolver {
    pthread_mutex_t lock; /* over all that follows */
    pthread_cond_t has_work;
    tl_ctx *ctx; /* NULL once the loop has let go */
    uint32_t references;
    uint32_t count, idle;
    uint64_t last_serial;
    struct link waiting;
    size_t waiting_count;
    struct lookup_thread threads[THREAD_LIMIT];
};

static void unlock_and_release(struct resolver *resolver)
{
    bool last = --resolver->references == 0;
    pthread_mutex_unlock(&resolver->lock);
    if (!last)
        return;
    pthread_cond_destroy(&resolver->has_work);
    pthread_mutex_destroy(&resolver->lock);
    free(resolver);
}

/* The threads' side. All but serve() are called with the lock held. */

/* NULL when it is time to end. */
static struct op *await_op(struct resolver *resolver)
{
    while (list_empty(&resolver->waiting)) {
        if (!resolver->ctx)
            return NULL;
        resolver->idle++;
        pthread_cond_wait(&resolver->has_work, &resolver->lock);
        resolver->idle--;
    }
    resolver->waiting_count--;
    return container_of(list_pop(&resolver->waiting), struct op, queue);
}

/* The latest look-up of a name that has all the threads that it may have, or else NULL. */
static struct lookup_thread *find_shared(struct resolver *resolver, const struct host_name *name)
{
    struct lookup_thread *latest = NULL;
    int count = 0;
    for (uint32_t i = 0; i < resolver->count; i++) {
        struct lookup_thread *thread = &resolver->threads[i];
        if (!thread->busy || strcmp(thread->name.text, name->text) != 0)
            continue;
        count++;
        if (!latest || thread->serial > latest->serial)
            latest = thread;
    }
    return count >= THREADS_PER_NAME ? latest : NULL;
}

static void hand_back(struct resolver *resolver, struct op *op, enum thread_stage stage)
{
    op->thread_stage = (uint8_t)stage;
    tl__workers_hand_back(resolver->ctx, op);
}

static void look_up(struct lookup_thread *self)
{
    struct resolver *resolver = self->resolver;
    struct answer answer;
    self->busy = true;
    self->serial = ++resolver->last_serial;
    pthread_mutex_unlock(&resolver->lock);
    tl__name_look_up(self->name.text, &answer);
    pthread_mutex_lock(&resolver->lock);
    self->busy = false;
    for (struct link *link; (link = list_pop(&self->askers));) {
        struct op *op = container_of(link, struct op, queue);
        op->result = tl__name_answer(&op->request, &answer);
        hand_back(resolver, op, THREAD_DONE);
    }
}

static void *serve(void *arg)
{
    struct lookup_thread *self = arg;
    struct resolver *resolver = self->resolver;
    pthread_mutex_lock(&resolver->lock);
    for (struct op *op; (op = await_op(resolver));) {
        if (op_is_overdue(op)) {
            hand_back(resolver, op, THREAD_OVERDUE);
            continue;
        }
        op->thread_stage = THREAD_TAKEN;
        const char *name = tl_request_host_name(&op->request);
        memcpy(self->name.text, name, strlen(name) + 1);
        struct lookup_thread *shared = find_shared(resolver, &self->name);
        list_append(&(shared ? shared : self)->askers, &op->queue);
        if (!shared)
            look_up(self);
    }
    unlock_and_release(resolver);
    return NULL;
}

/* The loop's side. */

static int open_resolver(tl_ctx *ctx)
{
    int error = tl__mailbox_open(ctx);
    if (error)
        return error;
    struct resolver *resolver = calloc(1, sizeof *resolver);
    if (!resolver)
        return -ENOMEM;
    resolver->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    resolver->has_work = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    resolver->ctx = ctx;
    resolver->references = 1;
    list_init(&resolver->waiting);
    ctx->ops.resolver = resolver;
    return 0;
}

/* With the lock held. */
static int start_thread(struct resolver *resolver)
{
    struct lookup_thread *thread = &resolver->threads[resolver->count];
    thread->resolver = resolver;
    list_init(&thread->askers);
    int error = spawn(&thread->id, serve, thread);
    if (!error) {
        tl__cpus_place_worker(&resolver->ctx->worker_cpus, thread->id);
        resolver->count++;
        resolver->references++;
    }
    return error;
}

static int enqueue(tl_ctx *ctx, struct op *op)
{
    int error = ctx->ops.resolver ? 0 : open_resolver(ctx);
    if (error)
        return error;
    struct resolver *resolver = ctx->ops.resolver;
    pthread_mutex_lock(&resolver->lock);
    if (resolver->waiting_count >= resolver->idle && resolver->count < THREAD_LIMIT)
        error = start_thread(resolver);
    if (resolver->count) {
        error = 0; /* those that there are will get to it */
        op->thread_stage = THREAD_WAITING;
        list_append(&resolver->waiting, &op->queue);
        resolver->waiting_count++;
        pthread_cond_signal(&resolver->has_work);
    }
    pthread_mutex_unlock(&resolver->lock);
    return error;
}

void tl__resolver_queue(tl_ctx *ctx, struct op *op)
{
    int error = enqueue(ctx, op);
    if (error)
        op_refuse(ctx, op, error);
}

bool tl__resolver_withdraw(tl_ctx *ctx, struct op *op)
{
    struct resolver *resolver = ctx->ops.resolver;
    pthread_mutex_lock(&resolver->lock);
    bool withdrawn = op->thread_stage == THREAD_WAITING || op->thread_stage == THREAD_TAKEN;
    if (withdrawn) {
        list_remove(&op->queue);
        resolver->waiting_count -= op->thread_stage == THREAD_WAITING;
    }
    pthread_mutex_unlock(&resolver->lock);
    return withdrawn;
}

void tl__resolver_close(tl_ctx *ctx)
{
    struct resolver *resolver = ctx->ops.resolver;
    if (!resolver)
        return;
    ctx->ops.resolver = NULL;
    pthread_t idle[THREAD_LIMIT];
    size_t idle_count = 0;
    pthread_mutex_lock(&resolver->lock);
    assert(list_empty(&resolver->waiting));
    resolver->ctx = NULL;
    for (uint32_t i = 0; i < resolver->count; i++) {
        const struct lookup_thread *thread = &resolver->threads[i];
        assert(list_empty(&thread->askers));
        if (thread->busy)
            pthread_detach(thread->id);
        else
            idle[idle_count++] = thread->id;
    }
    pthread_cond_broadcast(&resolver->has_work);
    unlock_and_release(resolver);
    while (idle_count)
        pthread_join(idle[--idle_count], NULL);
}
