/* The thin box: [padding][header][payload], in one allocation. */
#ifndef THINLOOP_CORE_SUB_BOX_H
#define THINLOOP_CORE_SUB_BOX_H

#include <stdalign.h>

#include <thinloop/backend.h>

#include "core/base/ids.h"
#include "core/base/list.h"

#if defined(__SANITIZE_ADDRESS__)
#define POISON_PAYLOADS
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define POISON_PAYLOADS
#endif
#endif

/* See handling.c. */
enum box_state {
    BOX_LIVE,
    BOX_DYING,    /* deleted, and held */
    BOX_DROP_DUE, /* in the queue for on_drop */
    BOX_DROPPED,  /* on_drop has run; pinned */
    BOX_BURIED,   /* in the queue to be freed */
};

enum box_flag {
    BOX_OWNS_FD = 0x1,
    BOX_KEEPS_FD = 0x2,     /* deleted, but its fd is still present */
    BOX_SPENT = 0x4,        /* a one-shot that has fired */
    BOX_HAD_OPS = 0x8,      /* deleted with operations in flight */
    BOX_NO_SOCKET = 0x10,   /* a send has said so */
    BOX_ADAPTER = 0x20,     /* its callbacks are the library's, and time the user's themselves */
    BOX_FILE_NATURE = 0xc0, /* holds an enum file_nature */
};

/* What file operations have found out about the fd. See io/examine.c. */
enum file_nature {
    FILE_UNEXAMINED = 0x00,
    FILE_READS = 0x40,        /* it can be read at an offset, and writing is yet to be examined */
    FILE_WRITES = 0x80,       /* it can be read and written at an offset */
    FILE_SYNCS_WRITES = 0xc0, /* and it has O_SYNC or O_DSYNC */
};

/* Beside the conditions in op_wants: only changes are of use. It has no effect while the user has
 * an interest. */
#define OP_WANTS_EDGES 0x80u

struct box {
    /* watch.deliver is the whole state as far as the dispatch loop cares: the bits to pass to the
     * handler, or none if the box is dead or needs more than a plain call. */
    alignas(16) tl_watch watch;
    union {
        tl_event_fn *on_event; /* while live */
        struct box *next;      /* after that, in the queue that the state names */
    };
    struct name name;
    tl_drop_fn *on_drop;
    struct fifo dependants; /* see dependant.h */
    uint8_t padding;        /* from the start of the allocation, in multiples of its alignment */
    bool skips_cache : 1; /* its reads are not worth trying on the loop: see io/emulate/cached.c */
    bool may_be_locked : 1; /* by tl_flock */
    bool hidden : 1;        /* it is the core's own, which no look-up gives out */
    uint16_t again;         /* bits from tl_call_again */
    uint8_t op_wants;       /* TL_READ and TL_WRITE, as watched for emulated operations */
    uint8_t state;
    uint8_t flags;
    bool held; /* a callback of its own is running */
#ifdef POISON_PAYLOADS
    size_t size;
#endif
};

#ifndef POISON_PAYLOADS
_Static_assert(sizeof(struct box) == 64, "the header is the size of a cache line");
#endif
_Static_assert(offsetof(struct box, watch.fd) / 16 == offsetof(struct box, on_event) / 16,
               "the fd, interest, state and handler never straddle two cache lines");

static inline void *box_payload(struct box *box)
{
    return box + 1;
}

static inline const struct box *box_of_payload(const void *payload)
{
    return (const struct box *)payload - 1;
}

static inline struct box *box_of_watch(tl_watch *watch)
{
    return (struct box *)(void *)watch;
}

static inline struct box *box_of_name(struct name *name)
{
    return name ? container_of(name, struct box, name) : NULL;
}

static inline tl_sub box_sub(const struct box *box)
{
    return (tl_sub){box ? box->name.id : 0};
}

static inline bool box_owns_fd(const struct box *box)
{
    return box->flags & BOX_OWNS_FD && box->watch.fd >= 0;
}

/* The bits that the handler may be told of now. */
static inline uint32_t box_mask(const struct box *box)
{
    uint32_t conditions = box->watch.interest & TL_CONDITIONS;
    if (!conditions || box->state != BOX_LIVE || box->flags & BOX_SPENT)
        return 0;
    return conditions | TL_ERROR | TL_HANGUP;
}

/* A zeroed box, or NULL. */
struct box *tl__box_new(tl_ctx *ctx, size_t size, size_t align);
void tl__box_poison(struct box *box);
void tl__box_free(tl_ctx *ctx, struct box *box);

#endif
