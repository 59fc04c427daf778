/* Ending an endpoint, which several of its files do. */
#include "core/net/udp/endpoint.h"

void tl__endpoint_end(tl__endpoint *self, int reason)
{
    tl_ctx *ctx = endpoint_ctx(self);
    if (tl_disown_fd(ctx, self->id.sub))
        return;
    self->life = ENDPOINT_CLOSED;
    self->reason = reason == -ESHUTDOWN ? -ECANCELED : reason;
    (void)tl_delete(ctx, self->id.sub);
}
