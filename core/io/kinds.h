/* The table of request kinds: all that the core knows of one.
 *
 * A new kind is a row in kinds.c and a blocking form, and an SQE in the io_uring backend if the
 * ring is to run it. A new flag is a new kind, since a backend that has declared the old one would
 * ignore it. */
#ifndef THINLOOP_CORE_IO_KINDS_H
#define THINLOOP_CORE_IO_KINDS_H

#include <sys/socket.h>
#include <unistd.h>

#include "core/base/ctx.h"

/* The kinds that no backend may declare count down from the top of a set. */
enum {
    REQ_REPLACE = 60,   /* the whole of a tl_replace_file */
    REQ_AWAIT_LANE,     /* until the fd is ready, between two tries of a custom operation */
    REQ_AWAIT_ROOM,     /* until a socket is writable, between two steps of a tl_sendfile */
    REQ_NUMERIC_LOOKUP, /* tl_resolve of an address that has no name in it */
    KIND_LIMIT,
};

#define PRIVATE_KINDS (UINT64_MAX << REQ_REPLACE)

enum {
    RECV_FLAGS = MSG_PEEK | MSG_TRUNC | MSG_OOB,
    /* MSG_NOSIGNAL is always set, but is what many are used to passing. */
    SEND_FLAGS = MSG_MORE | MSG_EOR | MSG_OOB | MSG_NOSIGNAL,
};

/* A subscriber runs one inbound and one outbound operation at a time, and the values of those lanes
 * are what each waits for. The operations of the file lane run side by side. */
enum lane {
    LANE_NONE = 0,
    LANE_IN = TL_READ,
    LANE_OUT = TL_WRITE,
    LANE_FILE = 0x80,
};

/* Who takes a step. */
enum runner {
    RUN_BY_BACKEND,
    RUN_WHEN_READY, /* emulate/readiness.c */
    RUN_ON_WORKER,  /* emulate/workers.c */
    RUN_ON_RESOLVER,
    RUN_AT_ONCE,     /* on the loop's thread, since it never blocks */
    RUN_AS_SEQUENCE, /* of other operations: see struct sequence */
};

/* Which errors call for the same step again. */
enum repeat {
    REPEAT_NEVER,
    REPEAT_TRANSIENT,   /* EAGAIN and EINTR */
    REPEAT_ABORTED,     /* those and ECONNABORTED */
    REPEAT_LATER,       /* the first two, after a pause, since no event says when to */
    REPEAT_INTERRUPTED, /* EINTR alone */
};

enum trait {
    KIND_WRITES = 0x1,       /* it goes on until every byte is written */
    KIND_VECTORED = 0x2,     /* its bytes are in vectors */
    KIND_POSITIONED = 0x4,   /* it reads or writes at an offset, and may be polled */
    KIND_SYNCS = 0x8,        /* see sync.c */
    KIND_GIVES_FD = 0x10,    /* its result, which must be closed if nobody is left to take it */
    KIND_MULTISHOT = 0x20,   /* buffers come in completions of their own, ahead of its result */
    KIND_USER_RESULT = 0x40, /* a function of the user's gives the result */
    KIND_SENDS_FILE = 0x80,  /* a step of a tl_sendfile */
    KIND_CLOSES = 0x100,     /* see close.h */
    KIND_BACKGROUND = 0x200, /* it may have TL_OP_BACKGROUND, as all of the file lane may */
    KIND_CUSTOM = 0x400,     /* a step of a custom operation, whose own kind says the rest */
};

struct kind {
    const char *name; /* of the operations that begin with it, in histograms and traces */
    int64_t (*run)(const tl_request *request); /* the blocking form */
    uint8_t fds;                               /* how many it acts on */
    uint8_t lane;
    uint8_t fallback; /* its runner, unless the backend has declared it */
    uint8_t repeat;
    uint32_t traits;
    int flags; /* all that its requests may carry */
};

extern const struct kind tl__kinds[KIND_LIMIT];

static inline const struct kind *kind_of(const tl_request *request)
{
    return &tl__kinds[request->kind];
}

/* Whether its kind has all of `traits`. */
static inline bool has_traits(const tl_request *request, uint32_t traits)
{
    return (kind_of(request)->traits & traits) == traits;
}

/* The blocking form of a stream, for one of its buffers. Inline, since every frame that a system
 * call returns through costs a mispredicted return. */
static inline int64_t fill_buffer(const tl_request *stream, void *buffer)
{
    int fd = stream->watch->fd;
    ssize_t size = unlikely(stream->flags & TL_STREAM_BY_READ)
                       ? read(fd, buffer, stream->group->size)
                       : recv(fd, buffer, stream->group->size, MSG_DONTWAIT);
    return unlikely(size < 0) ? -errno : size;
}

static inline bool is_native(const tl_ctx *ctx, uint8_t kind)
{
    return ctx->extension.kinds >> kind & 1;
}

/* The kinds that the backend runs for an operation of that class. */
static inline uint64_t declared_kinds(const tl_ctx *ctx, bool in_background)
{
    return in_background ? ctx->extension.background_kinds : ctx->extension.kinds;
}

/* How many bytes a positioned read or write asks for. */
static inline size_t size_of_transfer(const tl_request *request)
{
    return has_traits(request, KIND_VECTORED) ? size_of_vectors(request->iov, request->size)
                                              : request->size;
}

/* The kind of a positioned read or write. */
static inline uint8_t transfer_kind(bool writes, bool vectored, bool has_flags)
{
    static const uint8_t kinds[2][2][2] = {
        {{TL_REQ_PREAD, TL_REQ_PREAD2}, {TL_REQ_PREADV, TL_REQ_PREADV2}},
        {{TL_REQ_PWRITE, TL_REQ_PWRITE2}, {TL_REQ_PWRITEV, TL_REQ_PWRITEV2}},
    };
    return kinds[writes][vectored][has_flags];
}

/* A system call's result, or its negative errno. */
static inline int64_t result_of(ssize_t result)
{
    return result < 0 ? -errno : result;
}

#endif
