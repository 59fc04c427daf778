#include "tests/net/mock_kernel.h"

int fd_of(const probe *self)
{
    int fd;
    MUST(tl_get_fd(fx.ctx, self->conn.sub, &fd));
    return fd;
}

void turns(void)
{
    for (int i = 0; i < 4; i++)
        turn(0);
}

const tl_request *held(tl_request_kind kind)
{
    const tl_request *request = NULL;
    while ((request = tl_mock_next(fx.ctx, request)) && request->kind != kind)
        continue;
    return request;
}

const tl_request *held_write(void)
{
    return held(TL_REQ_SEND) ? held(TL_REQ_SEND) : held(TL_REQ_SENDMSG);
}

void complete(const tl_request *request, int64_t result)
{
    MUST(tl_mock_complete(fx.ctx, request, result));
    turns();
}

void feed(const probe *self, const char *data, size_t size)
{
    const tl_request *stream = tl_mock_find(fx.ctx, fd_of(self), TL_REQ_RECV_STREAM);
    EXPECT(tl_mock_feed(fx.ctx, stream, data, size) == (int64_t)size);
}

void pass(int64_t delay_ns)
{
    MUST(tl_mock_advance(fx.ctx, delay_ns));
    turns();
}

int open_probe(probe *self, tl_conn_opts opts)
{
    int peer = adopt_pair(self, opts, make_socket_pair());
    turns();
    return peer;
}
