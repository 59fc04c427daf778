/* Host names, looked up on a worker. */
#include <errno.h>
#include <netdb.h>
#include <string.h>

#include "core/net/address.h"

static int lookup_error(int status)
{
    if (status == EAI_SYSTEM && errno)
        return -errno;
    if (status == EAI_MEMORY)
        return -ENOMEM;
    return status == EAI_AGAIN ? -EAGAIN : -ENXIO;
}

static void collect(const struct addrinfo *found, uint16_t port, tl_resolved *out)
{
    for (; found && out->count < TL_RESOLVED_LIMIT; found = found->ai_next) {
        tl_address *address = &out->addresses[out->count++];
        *address = (tl_address){.size = found->ai_addrlen};
        memcpy(&address->as, found->ai_addr, found->ai_addrlen);
        tl__address_set_port(address, port);
    }
}

static int64_t look_up(void *arg)
{
    tl_resolved *out = arg;
    tl__endpoint endpoint;
    out->why = tl__endpoint_parse(out->opaque.text, &endpoint);
    if (!endpoint.name[0]) {
        out->addresses[out->count++] = endpoint.address;
        return 0;
    }
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct addrinfo *found = NULL;
    int status = getaddrinfo(endpoint.name, NULL, &hints, &found);
    if (status) {
        int error = lookup_error(status);
        out->why = gai_strerror(status);
        return error;
    }
    collect(found, endpoint.port, out);
    freeaddrinfo(found);
    return 0;
}

int tl_resolve(tl_ctx *ctx, tl_sub sub, tl_op *op, const char *text, tl_resolved *out)
{
    /* A worker may be writing to `out`. */
    if (tl_op_in_flight(op))
        return -EBUSY;
    tl__endpoint endpoint;
    out->count = 0;
    out->why = tl__endpoint_parse(text, &endpoint);
    if (out->why)
        return -EINVAL;
    out->why = "the name was not looked up";
    memmove(out->opaque.text, text, strlen(text) + 1);
    return tl_work(ctx, sub, op, look_up, out);
}
