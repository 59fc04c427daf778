/* tl_resolve: from an address's text to getaddrinfo, and from its answer to the result. */
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "core/io/emulate/resolver.h"

static tl_resolved *resolved_of(const struct op *op)
{
    return op->request.data;
}

/* The text of an address with a name has been checked, and is "NAME:PORT" within white space. */
static const char *colon_in(const tl_resolved *resolved)
{
    return strchr(resolved->opaque.text, ':');
}

void tl__lookup_name(const struct op *op, struct host_name *out)
{
    const tl_resolved *resolved = resolved_of(op);
    const char *name = resolved->opaque.text + strspn(resolved->opaque.text, " \t\r\n");
    size_t length = (size_t)(colon_in(resolved) - name);
    memcpy(out->text, name, length);
    out->text[length] = '\0';
}

void tl__lookup_answer(struct op *op, const struct answer *answer)
{
    tl_resolved *out = resolved_of(op);
    in_port_t port = htons((uint16_t)strtoul(colon_in(out) + 1, NULL, 10));
    op->result = answer->error;
    out->why = answer->why;
    for (out->count = 0; out->count < answer->count; out->count++) {
        tl_address *address = &out->addresses[out->count];
        *address = answer->addresses[out->count];
        if (address->as.any.sa_family == AF_INET)
            address->as.ipv4.sin_port = port;
        else if (address->as.any.sa_family == AF_INET6)
            address->as.ipv6.sin6_port = port;
    }
}

/* NULL if `error`, an errno, is no shortage. */
static const char *name_of_shortage(int error)
{
    if (error == EMFILE || error == ENFILE)
        return "there are too many open files to look the name up";
    return error == ENOMEM || error == ENOBUFS ? "there is no memory to look the name up" : NULL;
}

/* 0, or the errno with which opening an fd fails now. */
static int probe_for_fd(void)
{
    int fd = eventfd(0, EFD_CLOEXEC);
    if (fd < 0)
        return errno;
    close(fd);
    return 0;
}

static int error_of(int status, int system_error)
{
    if (status == EAI_SYSTEM)
        return system_error ? -system_error : -EIO;
    if (status == EAI_MEMORY)
        return -ENOMEM;
    return status == EAI_AGAIN ? -EAGAIN : -ENXIO;
}

/* When glibc cannot open its files or its socket it often says that there is no such name, and may
 * not even leave the cause in errno. So a failure is blamed on any shortage that was seen during
 * the call, just before it or just after it. */
static void explain(int status, int during, int before, struct answer *out)
{
    const int suspects[] = {during, before, probe_for_fd()};
    out->error = error_of(status, during);
    out->why = gai_strerror(status);
    for (size_t i = 0; i < sizeof suspects / sizeof *suspects && status != EAI_MEMORY; i++) {
        const char *why = name_of_shortage(suspects[i]);
        if (why) {
            out->error = suspects[i] == ENOBUFS ? -ENOMEM : -suspects[i];
            out->why = why;
            return;
        }
    }
}

/* Keeps the best addresses, but leaves up to half of the room to each family, so that one which
 * cannot be reached does not crowd out one which can. */
static void collect(const struct addrinfo *found, struct answer *out)
{
    size_t reserved = 0; /* for the family that is not the best address's */
    for (const struct addrinfo *one = found; one; one = one->ai_next)
        reserved += one->ai_family != found->ai_family && reserved < TL_RESOLVED_LIMIT / 2;
    for (const struct addrinfo *one = found; one && out->count < TL_RESOLVED_LIMIT;
         one = one->ai_next) {
        if (one->ai_family != found->ai_family)
            reserved -= reserved > 0;
        else if (out->count + reserved == TL_RESOLVED_LIMIT)
            continue;
        tl_address *address = &out->addresses[out->count++];
        address->size = one->ai_addrlen;
        memcpy(&address->as, one->ai_addr, one->ai_addrlen);
    }
}

void tl__lookup_run(const struct host_name *name, struct answer *out)
{
    *out = (struct answer){0};
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct addrinfo *found = NULL;
    int before = probe_for_fd();
    errno = 0;
    int status = getaddrinfo(name->text, NULL, &hints, &found);
    if (status) {
        explain(status, errno, before, out);
        return;
    }
    collect(found, out);
    freeaddrinfo(found);
}

void tl__lookup_start(tl_ctx *ctx, struct op *op)
{
    tl_resolved *out = resolved_of(op);
    if (out->addresses[0].size) {
        out->count = 1;
        out->why = NULL;
        tl__op_stepped(ctx, op, 0);
        return;
    }
    int error = tl__resolver_queue(ctx, op);
    if (error)
        tl__op_refuse(ctx, op, error);
}

int tl_resolve(tl_ctx *ctx, tl_sub sub, tl_op *op, const char *text, tl_resolved *out)
{
    /* A thread may be writing to `out`. */
    if (tl_op_in_flight(op))
        return -EBUSY;
    out->count = 0;
    /* A numeric address waits here for the operation to start. A name leaves the size 0. */
    out->addresses[0].size = 0;
    int error = tl_address_parse(text, &out->addresses[0], &out->why);
    if (error && error != -ENXIO)
        return error;
    out->why = "the name was not looked up";
    memmove(out->opaque.text, text, strlen(text) + 1);
    struct op_plan plan = {.request = {.kind = REQ_LOOKUP, .data = out}};
    return tl__op_submit(ctx, sub, op, &plan);
}
