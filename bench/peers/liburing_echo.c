/* A bare liburing echo server: the floor for a TCP server on io_uring.
 *
 * Each connection has a multishot receive into provided buffers, and a buffer is sent back as it
 * is. That send may not wait, and it has a completion only if it falls short. So one io_uring_enter
 * both sends a reply and waits for the next request, and if it returns with no word of the send,
 * the socket took everything. A connection has one send at a time, which keeps its bytes in order.
 */
#include <errno.h>
#include <stdlib.h>

#include "bench/peers/ring.h"
#include "bench/scenarios/client.h"

enum {
    /* With these limits a turn overflows neither queue, so no completion is ever held back. */
    MAX_FDS = RING_ENTRIES / 2 - 1,
    MAX_BUFFERS = RING_ENTRIES / 2,
    BUFFER_GROUP = 0,
};

/* A request's user_data is its fd, with one of these above it. */
typedef enum {
    ACCEPT,
    RECEIVE,
    SEND,
    CLOSE,
} request_kind;

typedef struct buffer {
    struct buffer *next;
    unsigned size, sent;
    uint16_t id;
    char bytes[BLOCK_SIZE];
} buffer;

typedef enum {
    IDLE,    /* there is no send */
    TRYING,  /* the first buffer is in a send that may not wait */
    WAITING, /* that fell short, and the rest is in a send that waits and has a completion */
} output_state;

typedef struct connection {
    buffer *first, *last; /* received, and not yet sent */
    struct connection *next_pending;
    output_state output;
    bool pending, ended;
    int fd;
} connection;

static struct io_uring ring;
static connection connections[MAX_FDS];
static connection *pending; /* those to update once this turn's completions have been seen */

static struct io_uring_buf_ring *provided;
static buffer *buffers[MAX_BUFFERS];
static uint16_t buffer_count;

static void provide(buffer *b)
{
    io_uring_buf_ring_add(provided, b->bytes, sizeof b->bytes, b->id, MAX_BUFFERS - 1, 0);
    io_uring_buf_ring_advance(provided, 1);
}

/* The kernel uses the buffers in rotation, so any more than the load needs would only cool the
 * cache. One is added whenever they run out. */
static void add_buffer(void)
{
    if (buffer_count == MAX_BUFFERS)
        return;
    buffer *b = NEW(buffer, 1);
    b->id = buffer_count++;
    buffers[b->id] = b;
    provide(b);
}

static void register_buffers(void)
{
    /* It must start on a page, and 64 KiB is the largest size of one. */
    provided = aligned_alloc(64 << 10, 64 << 10);
    if (!provided)
        fail("out of memory");
    memset(provided, 0, MAX_BUFFERS * sizeof(struct io_uring_buf));
    struct io_uring_buf_reg group = {
        .ring_addr = (uintptr_t)provided, .ring_entries = MAX_BUFFERS, .bgid = BUFFER_GROUP};
    int error = io_uring_register_buf_ring(&ring, &group, 0);
    if (error)
        leave_out("the kernel refuses a ring of buffers: %s", strerror(-error));
}

static void identify(struct io_uring_sqe *sqe, request_kind kind, int fd)
{
    io_uring_sqe_set_data64(sqe, (uint64_t)kind << 32 | (uint32_t)fd);
}

static void start_accept(int listener)
{
    struct io_uring_sqe *sqe = next_request(&ring);
    io_uring_prep_multishot_accept(sqe, listener, NULL, NULL, SOCK_CLOEXEC);
    identify(sqe, ACCEPT, listener);
}

static void start_receive(const connection *c)
{
    struct io_uring_sqe *sqe = next_request(&ring);
    io_uring_prep_recv_multishot(sqe, c->fd, NULL, 0, 0);
    io_uring_sqe_set_flags(sqe, IOSQE_BUFFER_SELECT);
    sqe->buf_group = BUFFER_GROUP;
    identify(sqe, RECEIVE, c->fd);
}

static void start_send(connection *c, output_state how)
{
    const buffer *b = c->first;
    struct io_uring_sqe *sqe = next_request(&ring);
    io_uring_prep_send(sqe, c->fd, b->bytes + b->sent, b->size - b->sent,
                       MSG_WAITALL | MSG_NOSIGNAL | (how == TRYING ? MSG_DONTWAIT : 0));
    io_uring_sqe_set_flags(sqe, how == TRYING ? IOSQE_CQE_SKIP_SUCCESS : 0);
    identify(sqe, SEND, c->fd);
    c->output = how;
}

static void start_close(const connection *c)
{
    struct io_uring_sqe *sqe = next_request(&ring);
    io_uring_prep_close(sqe, c->fd);
    io_uring_sqe_set_flags(sqe, IOSQE_CQE_SKIP_SUCCESS);
    identify(sqe, CLOSE, c->fd);
}

static void finish_send(connection *c)
{
    buffer *b = c->first;
    c->first = b->next;
    c->output = IDLE;
    provide(b);
}

static void mark_pending(connection *c)
{
    if (c->pending)
        return;
    c->pending = true;
    c->next_pending = pending;
    pending = c;
}

static void on_accept(int listener, const struct io_uring_cqe *cqe)
{
    int fd = checked_code(cqe->res, "accept");
    if (fd >= MAX_FDS)
        fail("too many connections");
    connections[fd] = (connection){.fd = fd};
    start_receive(&connections[fd]);
    if (!(cqe->flags & IORING_CQE_F_MORE))
        start_accept(listener);
}

static void queue_output(connection *c, buffer *b, unsigned size)
{
    b->next = NULL;
    b->size = size;
    b->sent = 0;
    *(c->first ? &c->last->next : &c->first) = b;
    c->last = b;
}

/* A receive that found no buffer is started again at once. So the server spins while every buffer
 * waits to be sent, which a client that always reads keeps short. */
static void on_receive(connection *c, const struct io_uring_cqe *cqe)
{
    buffer *b = buffers[cqe->flags >> IORING_CQE_BUFFER_SHIFT];
    if (cqe->res > 0)
        queue_output(c, b, (unsigned)cqe->res);
    else if (cqe->flags & IORING_CQE_F_BUFFER)
        provide(b);

    if (cqe->res == -ENOBUFS)
        add_buffer();
    else if (cqe->res <= 0)
        c->ended = true;
    if (!c->ended && !(cqe->flags & IORING_CQE_F_MORE))
        start_receive(c);
    mark_pending(c);
}

/* After an error the bytes are dropped, and it is left to the receive to end the connection. */
static void on_send(connection *c, int result)
{
    buffer *b = c->first;
    if (result > 0)
        b->sent += (unsigned)result;
    if (b->sent < b->size && (result >= 0 || result == -EAGAIN))
        start_send(c, WAITING);
    else
        finish_send(c);
    mark_pending(c);
}

static void on_completion(const struct io_uring_cqe *cqe)
{
    int fd = (int)(uint32_t)cqe->user_data;
    /* clang-format off */
    switch ((request_kind)(cqe->user_data >> 32)) {
    case ACCEPT: on_accept(fd, cqe); break;
    case RECEIVE: on_receive(&connections[fd], cqe); break;
    case SEND: on_send(&connections[fd], cqe->res); break;
    case CLOSE: checked_code(cqe->res, "close"); break;
    }
    /* clang-format on */
}

/* Returns whether the connection has more to do as soon as the send that this starts is over. */
static bool update(connection *c)
{
    if (c->output == TRYING)
        finish_send(c);
    if (c->output == WAITING)
        return false;
    if (!c->first) {
        if (c->ended)
            start_close(c);
        return false;
    }
    start_send(c, TRYING);
    mark_pending(c);
    return c->first->next || c->ended;
}

/* Returns whether the next turn must not sleep. */
static bool update_pending(void)
{
    bool has_more = false;
    connection *next = pending;
    pending = NULL;
    for (connection *c; (c = next);) {
        next = c->next_pending;
        c->pending = false;
        has_more |= update(c);
    }
    return has_more;
}

/* Deferred work shows only as a flag, until an enter runs it. */
static int submit_and_spin(void)
{
    int submitted = io_uring_submit_and_get_events(&ring);
    while (submitted >= 0 && !io_uring_cq_ready(&ring))
        if (IO_URING_READ_ONCE(*ring.sq.kflags) & IORING_SQ_TASKRUN)
            submitted = io_uring_get_events(&ring);
    return submitted;
}

static inline _Noreturn void serve(int listener, bool spins)
{
    open_ring_with(&ring, spins ? IORING_SETUP_TASKRUN_FLAG : 0);
    register_buffers();
    start_accept(listener);
    for (;;) {
        int submitted = update_pending() ? io_uring_submit_and_get_events(&ring)
                        : spins          ? submit_and_spin()
                                         : io_uring_submit_and_wait(&ring, 1);
        if (submitted != -EINTR)
            checked_code(submitted, "io_uring_enter");
        if (io_uring_sq_ready(&ring))
            fail("the kernel left requests unsubmitted");
        static struct io_uring_cqe *cqes[2 * RING_ENTRIES];
        unsigned count = io_uring_peek_batch_cqe(&ring, cqes, COUNT(cqes));
        for (unsigned i = 0; i < count; i++)
            on_completion(cqes[i]);
        io_uring_cq_advance(&ring, count);
    }
}

void echo_on_ring(int listener)
{
    serve(listener, false);
}

static void echo_spinning(int listener)
{
    serve(listener, true);
}

const peer liburing_spin_peer = {.name = "liburing-spin", .echo = echo_spinning};
