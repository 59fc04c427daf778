/* What a backend may take over beyond its tl_backend. Programs that only use a loop do not need it.
 */
#ifndef THINLOOP_EXTENSION_H
#define THINLOOP_EXTENSION_H

#include <thinloop/backend.h>

TL_BEGIN_DECLS_

/* A set of request kinds with one member, and those that every backend with `submit` knows. */
#define TL_KIND(kind) (UINT64_C(1) << (kind))
#define TL_KINDS_1_0 UINT64_C(0x1ffff)

/* A backend's further entries. Zero always means what a backend without any gets. */
typedef struct {
    size_t struct_size;
    const tl_backend *backend; /* the table that these belong to */
    /* The kinds that `submit` runs (TL_KINDS_1_0). The core runs any other itself, when the fd is
     * ready or on a thread. Groups are the backend's only if TL_REQ_RECV_STREAM is. */
    uint64_t kinds;
} tl_extension;

/* An extension of `backend` that changes nothing. */
static inline tl_extension tl_extension_make(const tl_backend *backend)
{
    tl_extension extension = TL_ZERO_;
    extension.struct_size = sizeof extension;
    extension.backend = backend;
    return extension;
}

/* From a backend's `open`: gives the loop its extension, which is copied.
 *
 * It has no effect unless the loop was opened on that very table. So a backend that wraps another,
 * and calls its `open`, is given nothing that it has not declared itself.
 * -EINVAL: it has kinds and the backend has no `submit`. -EBUSY: the loop is open already. */
int tl_host_extend(tl_host *host, const tl_extension *extension);

/* Takes a request's step as the core would, and returns the result to complete it with. On a socket
 * or a pipe that never blocks. Any thread. -EINVAL: TL_REQ_RECV_STREAM, which needs a group. */
int64_t tl_request_run(const tl_request *request);

/* The name that a TL_REQ_LOOKUP asks for. Its `offset` is the port, and its `data` is a
 * tl_resolved: fill in `addresses` and `count` and complete it with 0, or set `why` and give an
 * error. */
const char *tl_request_host_name(const tl_request *request);

TL_END_DECLS_

#endif
