#include "core/io/emulate/names.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <thinloop/extension.h>

#include "core/base/address.h"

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

void tl__name_look_up(const char *name, struct answer *out)
{
    *out = (struct answer){0};
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct addrinfo *found = NULL;
    int before = probe_for_fd();
    errno = 0;
    int status = getaddrinfo(name, NULL, &hints, &found);
    if (status) {
        explain(status, errno, before, out);
        return;
    }
    collect(found, out);
    freeaddrinfo(found);
}

int tl__name_answer(const tl_request *request, const struct answer *answer)
{
    tl_resolved *out = request->data;
    out->why = answer->why;
    for (out->count = 0; out->count < answer->count; out->count++) {
        out->addresses[out->count] = answer->addresses[out->count];
        tl__address_set_port(&out->addresses[out->count], (uint16_t)request->offset);
    }
    return answer->error;
}

const char *tl_request_host_name(const tl_request *request)
{
    const tl_resolved *resolved = request->data;
    return resolved->opaque.text;
}

int64_t tl__run_lookup(const tl_request *request)
{
    struct answer answer;
    tl__name_look_up(tl_request_host_name(request), &answer);
    return tl__name_answer(request, &answer);
}

int64_t tl__run_numeric_lookup(const tl_request *request)
{
    tl_resolved *out = request->data;
    out->count = 1;
    out->why = NULL;
    return 0;
}
