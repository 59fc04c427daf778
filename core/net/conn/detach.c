/* Taking a connection off its loop. It is paused, its write is cancelled, and once both operations
 * have ended and its senders' messages have arrived, its bytes are copied out of the loop's memory.
 */
#include <thinloop/memory.h>

#include "core/net/conn/detached.h"
#include "core/net/conn/filter.h"

typedef struct {
    tl__observer observer;
    tl_conn_detach_fn *on_detached;
    void *arg;
    tl_detached *detached; /* NULL until the connection is dead */
    bool awaits_fence;
} request;

/* A task that is posted behind all that senders have posted. It may outlive the request. */
typedef struct {
    tl_task task;
    tl_conn conn;
} fence;

/* Not at EVENT_CLOSING, when a producer may still hold loans of the payload's memory. */
static void observe(tl__observer *observer, tl__conn *conn, conn_event event)
{
    if (event != EVENT_CLOSED)
        return;
    request self = *container_of(observer, request, observer);
    tl_ctx *ctx = conn_ctx(conn);
    tl__observer_remove(conn, observer);
    tl_dealloc(ctx, observer);
    if (self.detached)
        CALL_LAST(ctx, conn->id.sub, self.on_detached, conn->payload, conn->id, self.detached,
                  self.arg);
}

static request *request_of(const tl__conn *conn)
{
    return container_of(tl__observer_find(conn, observe), request, observer);
}

void tl__detached_free(tl_detached *detached)
{
    tl_buffer_free(&detached->input);
    tl__parcel_free(detached->unsent);
    tl_buffer_free(&detached->wire);
    tl__filtering_free(detached->filtering);
    tl_free(detached);
}

/* Whether the segment's loan or its bytes are in the payload, which stays behind. */
static bool needs_payload(const tl__conn *conn, const tl__segment *segment)
{
    uintptr_t payload = (uintptr_t)conn->payload;
    size_t size = conn->set->opts.size;
    if (segment->kind == SEGMENT_LENT && (uintptr_t)segment->data - payload < size)
        return true;
    return (segment->kind == SEGMENT_LENT || segment->kind == SEGMENT_FILE) &&
           (uintptr_t)segment->loan - payload < size;
}

/* Lent bytes that need the payload can be copied, but a file cannot. */
static bool is_tied_by_file(const tl__conn *conn)
{
    for (const tl__segment *at = conn->queued ? conn->queued->queue.first : NULL; at; at = at->next)
        if (at->kind == SEGMENT_FILE && needs_payload(conn, at))
            return true;
    return false;
}

static tl_piece piece_to_take(const tl__conn *conn, const tl__segment *segment)
{
    return needs_payload(conn, segment) ? tl_piece_copied(segment->data, segment->size)
                                        : tl__segment_piece(segment);
}

static tl__parcel *pack_queue(const tl__conn *conn)
{
    const tl__segment *first = conn->queued->queue.first;
    tl__parcel_size size = {0};
    for (const tl__segment *at = first; at; at = at->next) {
        tl_piece piece = piece_to_take(conn, at);
        parcel_measure(&size, &piece);
    }
    tl__parcel *parcel = tl__parcel_new(size);
    for (const tl__segment *at = first; at && parcel; at = at->next) {
        tl_piece piece = piece_to_take(conn, at);
        tl__parcel_add(parcel, &piece);
    }
    return parcel;
}

static int pack_wire(const tl__conn *conn, tl_buffer *out)
{
    int error = 0;
    for (const tl__segment *at = conn->filtering->wire->first; at && !error; at = at->next)
        error = tl_buffer_append(out, at->data, at->size);
    return error;
}

static tl_detached *pack(const tl__conn *conn)
{
    tl_detached *detached = tl_malloc(sizeof *detached);
    if (!detached)
        return NULL;
    bool is_broken = conn->life == CONN_BROKEN;
    *detached = (tl_detached){.fd = conn->fd,
                              .error = is_broken ? conn->reason : 0,
                              .output = conn->output < OUTPUT_ENDED ? conn->output : OUTPUT_ENDED,
                              .fin_counted = conn->fin_counted};
    const tl_buffer *input = conn->unconsumed;
    if ((input && tl_buffer_append(&detached->input, input->data, input->size)) ||
        (queued_load(conn).bytes && !is_broken && !(detached->unsent = pack_queue(conn))) ||
        (has_wire(conn) && !is_broken && pack_wire(conn, &detached->wire))) {
        tl__detached_free(detached);
        return NULL;
    }
    return detached;
}

static int leave_loop(tl__conn *conn)
{
    request *self = request_of(conn);
    if (is_tied_by_file(conn))
        return -EBUSY;
    if (!(self->detached = pack(conn)))
        return -ENOMEM;
    if (conn->filtering) {
        tl__wire_free(conn);
        conn->filtering->has_read_last = false;
        conn->filtering->timer = (tl_timer){0};
    }
    self->detached->filtering = conn->filtering;
    conn->filtering = NULL;
    conn->life = CONN_DETACHED;
    conn->reason = 0;
    tell_observers(conn, EVENT_DEAD);
    (void)tl_disown_fd(conn_ctx(conn), conn->id.sub);
    (void)tl_delete(conn_ctx(conn), conn->id.sub);
    return 0;
}

void tl__detach_proceed(tl__conn *conn)
{
    if (tl__output_recall(conn) || conn->monitor == MONITOR_STREAM ||
        request_of(conn)->awaits_fence)
        return;
    tell_observers(conn, EVENT_OUTPUT_ENDING);
    if (is_dead(conn) || is_closing(conn)) {
        tl__conn_update_soon(conn);
        return;
    }
    int error = leave_loop(conn);
    if (error)
        tl__conn_abort(conn, error);
}

static void on_fence(tl_ctx *ctx, tl_task *task, int status)
{
    fence *self = task->arg;
    tl__conn *conn = NULL;
    if (!status && find_conn(ctx, self->conn, &conn) == 0) {
        request_of(conn)->awaits_fence = false;
        tl__conn_update_soon(conn);
    }
    tl_dealloc(ctx, self);
}

/* A loop that is being freed drops the messages, so there the detach is left to end in on_close. */
static int post_fence(tl_ctx *ctx, tl_conn conn)
{
    fence *self = tl_alloc(ctx, sizeof *self);
    if (!self)
        return -ENOMEM;
    *self = (fence){tl_task_make(on_fence, self), conn};
    tl_remote *remote = NULL;
    int error = tl_remote_acquire(ctx, &remote);
    if (error || (error = tl_remote_post(remote, &self->task)))
        tl_dealloc(ctx, self);
    tl_remote_release(remote);
    return error == -ESHUTDOWN ? 0 : error;
}

static int check_state(const tl__conn *conn)
{
    if (conn->life == CONN_CONNECTING || is_filter_starting(conn) || conn->owed & OWES_STARTED)
        return -ENOTCONN;
    if (is_closing(conn))
        return -EPIPE;
    if (conn->owed & OWES_DETACHED)
        return -EALREADY;
    return is_tied_by_file(conn) ? -EBUSY : 0;
}

int tl_conn_detach(tl_ctx *ctx, tl_conn conn, tl_conn_detach_fn *on_detached, void *arg)
{
    tl__conn *found = NULL;
    int error = on_detached ? find_conn(ctx, conn, &found) : -EINVAL;
    if (error || (error = check_state(found)))
        return error;
    request *self = tl_alloc(ctx, sizeof *self);
    if (!self)
        return -ENOMEM;
    if (found->has_sender && (error = post_fence(ctx, conn))) {
        tl_dealloc(ctx, self);
        return error;
    }
    *self = (request){.on_detached = on_detached, .arg = arg, .awaits_fence = found->has_sender};
    tl__observer_add(found, &self->observer, observe);
    found->owed |= OWES_DETACHED;
    tl__conn_pause(found, PAUSED_TO_DETACH);
    return 0;
}
