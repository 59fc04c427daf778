/* Each message becomes a request, which gathers its payload, visits the disk and sends its reply.
 * Requests pass each other freely: the loop keeps one socket's sends whole and in order.
 *
 * A session deletes itself only once it has no request out, so the disk never calls back into one
 * that has gone. That holds in tl_loop_free too, which ends operations before it drops anything. */
#include "tools/examples/nbd/session.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "tools/examples/nbd/protocol.h"

/* A session stops reading at either of its limits, so it holds at most about twice BYTES_LIMIT. */
enum {
    SESSION_LIMIT = 64,
    REQUEST_LIMIT = 128,
    BYTES_LIMIT = NBD_LENGTH_LIMIT,
};

typedef struct session session;

typedef struct {
    disk_job job; /* first, so that the job and its operation lead back to the request */
    session *client;
    nbd_message message;
    size_t received; /* of its payload */
    struct iovec reply[2];
} request;

struct session {
    nbd_export *export;
    tl_sub sub;
    nbd_parser parser;
    size_t requests, bytes; /* at the disk or being answered */
    request *incoming;      /* whose payload has yet to arrive */
    tl_op receive;
    size_t start, end; /* input[start..end) has yet to be used */
    uint8_t input[NBD_MESSAGE_LIMIT];
};

static void proceed(tl_ctx *ctx, session *client);

static void end_session(tl_ctx *ctx, session *client)
{
    client->parser.phase = NBD_ENDED;
    tl_op_cancel(ctx, &client->receive);
}

static void delete_if_over(tl_ctx *ctx, const session *client)
{
    if (client->parser.phase == NBD_ENDED && client->requests == 0)
        tl_delete(ctx, client->sub);
}

/* A request's life, from its end to its beginning. */

static void free_request(request *req)
{
    if (req)
        disk_release(&req->job);
    free(req);
}

static void retire(tl_ctx *ctx, request *req, int error)
{
    session *client = req->client;
    client->requests--;
    client->bytes -= req->job.length;
    free_request(req);
    if (error)
        end_session(ctx, client);
}

static void on_replied(tl_ctx *ctx, void *self, tl_op *op, const tl_result *result)
{
    retire(ctx, (request *)op, result->error);
    proceed(ctx, self);
}

/* The disk has finished with the job's operation, so it can carry the reply. */
static void reply(tl_ctx *ctx, request *req)
{
    nbd_message *message = &req->message;
    req->reply[0] = (struct iovec){message->reply.bytes, message->reply.size};
    req->reply[1] = (struct iovec){req->job.data, req->job.length};
    req->job.op = tl_op_make(on_replied);
    size_t count = message->action == NBD_READ ? 2 : 1;
    int error = tl_sendv(ctx, req->client->sub, &req->job.op, req->reply, count, 0);
    if (error)
        retire(ctx, req, error);
}

static void on_disk_done(tl_ctx *ctx, disk_job *job, int error)
{
    request *req = (request *)job;
    const session *client = req->client;
    if (error)
        nbd_fail(&req->message, error);
    reply(ctx, req);
    delete_if_over(ctx, client);
}

static void dispatch(tl_ctx *ctx, request *req)
{
    req->client->requests++;
    req->client->bytes += req->job.length;
    if (req->message.action == NBD_NOTHING)
        reply(ctx, req);
    else
        disk_start(ctx, &req->job);
}

/* Only a read or write that the parser has admitted gets a buffer. */
static request *new_request(session *client, const nbd_message *message)
{
    request *req = malloc(sizeof *req);
    if (!req)
        return NULL;
    *req = (request){.client = client, .message = *message};
    req->job.disk = &client->export->disk;
    req->job.on_done = on_disk_done;
    req->job.syncs = message->action == NBD_FLUSH || message->durable;
    if (message->action == NBD_READ || message->action == NBD_WRITE) {
        req->job.offset = message->offset;
        req->job.length = message->length;
        req->job.writes = message->action == NBD_WRITE;
        int error = disk_prepare(&req->job);
        if (error)
            nbd_fail(&req->message, error);
    }
    return req;
}

/* Input. The two `take` functions return false when they can do no more for now. */

static bool is_full(const session *client)
{
    return client->requests >= REQUEST_LIMIT || client->bytes >= BYTES_LIMIT;
}

static bool take_message(session *client)
{
    if (is_full(client))
        return false;
    nbd_message message;
    size_t size = nbd_parse(&client->parser, client->input + client->start,
                            client->end - client->start, &message);
    client->start += size;
    if (size > 0 && message.reply.size > 0) {
        client->incoming = new_request(client, &message);
        if (!client->incoming)
            client->parser.phase = NBD_ENDED;
    }
    return size > 0;
}

/* The payload of a refused write has nowhere to go, and is skipped. */
static bool take_payload(tl_ctx *ctx, session *client)
{
    request *req = client->incoming;
    size_t size = req->message.payload - req->received;
    if (size > client->end - client->start)
        size = client->end - client->start;
    if (req->job.data)
        memcpy(req->job.data + req->received, client->input + client->start, size);
    req->received += size;
    client->start += size;
    if (req->received < req->message.payload)
        return false;
    client->incoming = NULL;
    dispatch(ctx, req);
    return true;
}

/* What remains of a write's payload goes straight to the buffer that the disk will read. */
static bool receives_in_place(const session *client)
{
    return client->incoming && client->incoming->job.data;
}

static int receive(tl_ctx *ctx, session *client)
{
    const request *req = client->incoming;
    if (receives_in_place(client))
        return tl_recv(ctx, client->sub, &client->receive, req->job.data + req->received,
                       req->message.payload - req->received, 0);
    client->end -= client->start;
    memmove(client->input, client->input + client->start, client->end);
    client->start = 0;
    return tl_recv(ctx, client->sub, &client->receive, client->input + client->end,
                   sizeof client->input - client->end, 0);
}

static void on_received(tl_ctx *ctx, void *self, tl_op *op, const tl_result *result)
{
    (void)op;
    session *client = self;
    if (result->error || result->bytes == 0)
        end_session(ctx, client);
    else if (receives_in_place(client))
        client->incoming->received += result->bytes;
    else
        client->end += result->bytes;
    proceed(ctx, client);
}

/* Uses the input that there is, and asks for more if there is room. It runs only in the session's
 * own callbacks, where a delete leaves the payload until they return. */
static void proceed(tl_ctx *ctx, session *client)
{
    if (!tl_op_in_flight(&client->receive)) {
        while (client->incoming ? take_payload(ctx, client) : take_message(client))
            continue;
        if (client->parser.phase != NBD_ENDED && !is_full(client) && receive(ctx, client) < 0)
            end_session(ctx, client);
    }
    delete_if_over(ctx, client);
}

static void on_drop(tl_ctx *ctx, void *self)
{
    (void)ctx;
    session *client = self;
    client->export->sessions--;
    free_request(client->incoming);
}

int nbd_serve(tl_ctx *ctx, nbd_export *export, int fd)
{
    if (export->sessions == SESSION_LIMIT)
        return -EUSERS;
    tl_sub_opts opts = tl_sub_make(fd, 0, NULL);
    opts.size = sizeof(session);
    opts.flags = TL_OWN_FD;
    opts.on_drop = on_drop;
    tl_sub sub;
    void *self;
    int error = tl_add(ctx, &opts, &sub, &self);
    if (error)
        return error;

    session *client = self;
    export->sessions++;
    client->export = export;
    client->sub = sub;
    client->parser.export_size = export->disk.size;
    client->receive = tl_op_make(on_received);

    /* Once the greeting has gone, on_replied begins to read. */
    const nbd_message greeting = nbd_greeting();
    request *req = new_request(client, &greeting);
    if (req)
        dispatch(ctx, req);
    if (client->requests == 0)
        tl_delete(ctx, sub);
    return 0;
}
