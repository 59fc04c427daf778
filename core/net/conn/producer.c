/* Sending from other threads, under the connection's caps.
 *
 * Producers add parcels to a list, and one task has the loop move them all to the queue. The loop
 * keeps a copy of the queue's load here, so that both sides check the cap under one lock. */
#include <stdatomic.h>

#include <thinloop/memory.h>
#include <thinloop/producer.h>

#include "core/base/condition.h"
#include "core/net/conn/output.h"
#include "core/net/conn/parcel.h"
#include "core/net/socket.h"

struct tl_producer {
    tl__observer observer;
    tl__conn *conn;     /* for the loop's thread only; NULL once it has ended */
    atomic_size_t refs; /* the users', the connection's, the task's and the timer's */
    tl_remote *remote;
    tl_task task;
    tl_timer sentinel; /* it never fires, but is dropped as soon as the loop is being freed */
    size_t max_output, high_water;

    pthread_mutex_t lock; /* over all that follows */
    pthread_cond_t changed;
    tl_ctx *ctx; /* NULL once the connection has ended */
    struct link parcels;
    tl__load posted; /* in those, and in those that the loop is moving */
    tl__load queued;
    uint64_t drains;
    bool task_queued;
    bool refuses; /* sends */
    bool wants_close;
};

tl_producer *tl_producer_retain(tl_producer *producer)
{
    atomic_fetch_add_explicit(&producer->refs, 1, memory_order_relaxed);
    return producer;
}

void tl_producer_release(tl_producer *producer)
{
    if (!producer || atomic_fetch_sub(&producer->refs, 1) > 1)
        return;
    assert(list_empty(&producer->parcels));
    tl_remote_release(producer->remote);
    pthread_cond_destroy(&producer->changed);
    pthread_mutex_destroy(&producer->lock);
    tl_free(producer);
}

/* With the lock held. */
static tl__load total(const tl_producer *self)
{
    return load_sum(self->posted, self->queued);
}

/* The loop's side. */

/* Tells the producers of the queue's load, of which `moved` had been posted. */
static void publish(tl_producer *self, tl__load moved)
{
    pthread_mutex_lock(&self->lock);
    self->posted = (tl__load){self->posted.bytes - moved.bytes, self->posted.cost - moved.cost};
    self->queued = queued_load(self->conn);
    if (!total(self).bytes) {
        self->drains++;
        condition_wake(&self->changed);
    }
    pthread_mutex_unlock(&self->lock);
}

static void take_parcels(tl_producer *self, struct link *out)
{
    pthread_mutex_lock(&self->lock);
    list_snapshot(out, &self->parcels);
    pthread_mutex_unlock(&self->lock);
}

/* Makes no callback: the queue has each loan before the parcel lets go of it, and what cannot be
 * queued is left for the connection's end. */
static void move_to_queue(tl_producer *self)
{
    tl__conn *conn = self->conn;
    struct link parcels;
    tl__load moved = {0}, load;
    take_parcels(self, &parcels);
    if (list_empty(&parcels))
        return;
    while (!list_empty(&parcels) && conn->life <= CONN_OPEN) {
        tl__parcel *parcel = container_of(parcels.next, tl__parcel, place);
        int error = tl__output_add(conn, parcel->pieces, parcel->count);
        /* Nobody is there to take the error, and going on would leave a hole in the stream. */
        if (error) {
            tl__conn_abort(conn, error);
            break;
        }
        (void)tl__load_of_pieces(parcel->pieces, parcel->count, &load);
        moved = load_sum(moved, load);
        list_remove(&parcel->place);
        tl__parcel_free(parcel);
    }
    pthread_mutex_lock(&self->lock);
    self->refuses |= !list_empty(&parcels);
    list_splice(&self->parcels, &parcels);
    pthread_mutex_unlock(&self->lock);
    if (moved.bytes)
        publish(self, moved);
}

static void on_posted(tl_ctx *ctx, tl_task *task, int status)
{
    tl_producer *self = task->arg;
    pthread_mutex_lock(&self->lock);
    self->task_queued = false;
    bool wants_close = self->wants_close;
    pthread_mutex_unlock(&self->lock);
    if (!status && self->conn && tl_conn_get(ctx, self->conn->id)) {
        move_to_queue(self);
        if (wants_close)
            (void)tl_conn_close(ctx, self->conn->id);
    }
    tl_producer_release(self);
}

static void refuse_sends(tl_producer *self, bool has_ended)
{
    pthread_mutex_lock(&self->lock);
    self->refuses = true;
    if (has_ended) {
        self->ctx = NULL;
        condition_wake(&self->changed);
    }
    pthread_mutex_unlock(&self->lock);
}

/* Neither on_close nor tl_loop_free can be left to wake the producers: both wait for tl_work, which
 * may be one. */
static void on_sentinel_drop(tl_ctx *ctx, void *arg)
{
    (void)ctx;
    refuse_sends(arg, true);
    tl_producer_release(arg);
}

static void never(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    (void)ctx, (void)arg, (void)tick;
}

/* A close that has been posted calls a detach off, as any other does. */
static void end_output(tl_producer *self)
{
    refuse_sends(self, false);
    move_to_queue(self);
    pthread_mutex_lock(&self->lock);
    bool wants_close = self->wants_close;
    pthread_mutex_unlock(&self->lock);
    if (wants_close && is_detaching(self->conn))
        tl__conn_begin_close(self->conn);
}

static void leave_conn(tl_producer *self)
{
    tl__conn *conn = self->conn;
    tl__observer_remove(conn, &self->observer);
    self->conn = NULL;
    (void)tl_timer_cancel(conn_ctx(conn), self->sentinel);
    struct link parcels;
    take_parcels(self, &parcels);
    /* They are lost output too, so a FIN would pass a cut stream off as a whole one. */
    if (!list_empty(&parcels) && conn->fd >= 0 && conn->life != CONN_DETACHED)
        tl__socket_reset_on_close(conn_ctx(conn), conn->fd);
    for (struct link *link; (link = list_pop(&parcels));)
        tl__parcel_free(container_of(link, tl__parcel, place));
    tl_producer_release(self);
}

static void observe(tl__observer *observer, tl__conn *conn, conn_event event)
{
    (void)conn;
    tl_producer *self = container_of(observer, tl_producer, observer);
    if (event == EVENT_QUEUE_WANTED)
        move_to_queue(self);
    else if (event == EVENT_QUEUE_CHANGED)
        publish(self, (tl__load){0});
    else if (event == EVENT_OUTPUT_ENDING)
        end_output(self);
    else if (event == EVENT_DEAD)
        refuse_sends(self, true);
    else if (event == EVENT_CLOSING)
        leave_conn(self);
}

static tl_producer *producer_of(const tl__conn *conn)
{
    return container_of(tl__observer_find(conn, observe), tl_producer, observer);
}

bool tl__producer_make_room(tl__conn *conn, tl__load added)
{
    tl_producer *self = producer_of(conn);
    pthread_mutex_lock(&self->lock);
    bool fits = load_fits(total(self), added, self->max_output);
    if (fits)
        self->queued = load_sum(self->queued, added);
    pthread_mutex_unlock(&self->lock);
    return fits;
}

static int add_producer(tl_ctx *ctx, tl__conn *conn)
{
    tl_producer *self = tl_malloc(sizeof *self);
    if (!self)
        return -ENOMEM;
    *self = (tl_producer){.conn = conn,
                          .refs = 2,
                          .task = tl_task_make(on_posted, self),
                          .max_output = conn->set->opts.max_output,
                          .high_water = conn->set->opts.high_water,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .ctx = ctx,
                          .queued = queued_load(conn),
                          .refuses = conn->output != OUTPUT_OPEN};
    tl_timer_opts timer = tl_timer_make(never, self);
    timer.on_drop = on_sentinel_drop;
    int error = tl_remote_acquire(ctx, &self->remote);
    if (error || (error = tl_timer_after(ctx, &timer, TL_FOREVER, &self->sentinel))) {
        tl_remote_release(self->remote);
        tl_free(self);
        return error;
    }
    condition_init(&self->changed);
    list_init(&self->parcels);
    tl__observer_add(conn, &self->observer, observe);
    conn->has_producer = true;
    if (conn->queued) {
        conn->queued->watched = true;
        tl__output_hurry(conn);
    }
    return 0;
}

int tl_producer_acquire(tl_ctx *ctx, tl_conn conn, tl_producer **out)
{
    tl__conn *found = NULL;
    int error = find_conn(ctx, conn, &found);
    if (error || (!found->has_producer && (error = add_producer(ctx, found))))
        return error;
    *out = tl_producer_retain(producer_of(found));
    return 0;
}

/* The producers' side. The static functions need the lock to be held. */

/* The task begins by taking the lock, so it finds whatever the caller goes on to do under it. */
static int wake_loop(tl_producer *self)
{
    if (self->task_queued)
        return 0;
    int error = tl_remote_post(self->remote, &self->task);
    if (!error)
        tl_producer_retain(self)->task_queued = true;
    return error;
}

static int check_room(const tl_producer *self, tl__load added)
{
    if (self->refuses)
        return -EPIPE;
    if (added.cost > self->max_output)
        return -EMSGSIZE;
    return load_fits(total(self), added, self->max_output) ? 0 : -ENOBUFS;
}

static void fill(tl__parcel *parcel, const tl_piece *pieces, size_t count)
{
    for (size_t i = 0; i < count; i++)
        tl__parcel_add(parcel, &pieces[i]);
}

/* A new parcel is filled without the lock, so that a long copy does not hold the loop up. If that
 * was in vain, `*unused` is the parcel. */
static int post(tl_producer *self, const tl_piece *pieces, size_t count, tl__load load,
                tl__parcel **unused)
{
    tl__parcel_size size = {0};
    for (size_t i = 0; i < count; i++)
        parcel_measure(&size, &pieces[i]);
    tl__parcel *last =
        list_empty(&self->parcels) ? NULL : container_of(self->parcels.prev, tl__parcel, place);
    if (last && self->task_queued && parcel_takes(last, size)) {
        fill(last, pieces, count);
        return 0;
    }
    pthread_mutex_unlock(&self->lock);
    tl__parcel *parcel = tl__parcel_new(size);
    if (parcel)
        fill(parcel, pieces, count);
    pthread_mutex_lock(&self->lock);
    int error = parcel ? check_room(self, load) : -ENOMEM;
    if (error || (error = wake_loop(self)))
        *unused = parcel;
    else
        list_append(&self->parcels, &parcel->place);
    return error;
}

int tl_producer_sendv(tl_producer *producer, const tl_piece *pieces, size_t count)
{
    tl__load load;
    int result = tl__load_of_pieces(pieces, count, &load);
    if (result)
        return result == -ENOBUFS ? -EMSGSIZE : result;
    tl__parcel *unused = NULL;
    pthread_mutex_lock(&producer->lock);
    if (!(result = check_room(producer, load)) && load.bytes)
        result = post(producer, pieces, count, load, &unused);
    if (!result) {
        producer->posted = load_sum(producer->posted, load);
        result = total(producer).bytes >= producer->high_water ? TL_HIGH_WATER : 0;
    }
    pthread_mutex_unlock(&producer->lock);
    tl__parcel_free(unused);
    return result;
}

int tl_producer_send(tl_producer *producer, const void *data, size_t size)
{
    tl_piece piece = tl_piece_copied(data, size);
    return tl_producer_sendv(producer, &piece, 1);
}

static int await_drain(tl_producer *self, int64_t timeout_ns)
{
    if (self->ctx && timeout_ns && tl_on_loop_thread(self->ctx))
        return -EDEADLK;
    int64_t deadline = condition_deadline(timeout_ns);
    uint64_t drains = self->drains;
    for (bool has_time = true; self->drains == drains && self->ctx && has_time;)
        has_time = condition_wait(&self->changed, &self->lock, deadline);
    if (self->drains != drains)
        return 0;
    return self->ctx ? -ETIMEDOUT : -EPIPE;
}

int tl_producer_wait(tl_producer *producer, int64_t timeout_ns)
{
    if (timeout_ns < TL_FOREVER)
        return -EINVAL;
    pthread_mutex_lock(&producer->lock);
    int error = total(producer).bytes ? await_drain(producer, timeout_ns) : 0;
    pthread_mutex_unlock(&producer->lock);
    return error;
}

size_t tl_producer_queued(tl_producer *producer)
{
    pthread_mutex_lock(&producer->lock);
    size_t bytes = producer->ctx ? total(producer).bytes : 0;
    pthread_mutex_unlock(&producer->lock);
    return bytes;
}

int tl_producer_close(tl_producer *producer)
{
    pthread_mutex_lock(&producer->lock);
    int error = producer->ctx ? wake_loop(producer) : -EPIPE;
    if (!error)
        producer->refuses = producer->wants_close = true;
    pthread_mutex_unlock(&producer->lock);
    return error;
}
