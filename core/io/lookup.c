/* tl_resolve. */
#include <string.h>

#include "core/base/address.h"
#include "core/io/submit.h"

int tl_resolve(tl_ctx *ctx, tl_sub sub, tl_op *op, const char *text, tl_resolved *out)
{
    /* A thread may be writing to `out`. */
    if (tl_op_in_flight(op))
        return -EBUSY;
    out->count = 0;
    /* A numeric address waits here for the operation to start. */
    int error = tl_address_parse(text, &out->addresses[0], &out->why);
    if (error && error != -ENXIO)
        return error;
    out->why = "the name was not looked up";
    tl_request request = {.kind = REQ_NUMERIC_LOOKUP, .data = out};
    if (error) {
        tl__endpoint endpoint;
        (void)tl__endpoint_parse(text, &endpoint);
        memcpy(out->opaque.text, endpoint.name, sizeof endpoint.name);
        request.kind = TL_REQ_LOOKUP;
        request.offset = endpoint.port;
    }
    return op_submit(ctx, sub, op, request, 0);
}
