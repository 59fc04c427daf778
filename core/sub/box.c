#include "core/sub/box.h"

#include <string.h>

#ifdef POISON_PAYLOADS
#include <sanitizer/asan_interface.h>
#endif

#include "core/base/ctx.h"

_Static_assert(TL_ALIGN_LIMIT / alignof(struct box) <= UINT8_MAX + 1, "any padding can be told");

struct box *tl__box_new(tl_ctx *ctx, size_t size, size_t align)
{
    if (align < alignof(struct box))
        align = alignof(struct box);
    char *memory = tl_alloc(ctx, align - alignof(struct box) + sizeof(struct box) + size);
    if (!memory)
        return NULL;
    assert((uintptr_t)memory % alignof(struct box) == 0);
    size_t padding = -((uintptr_t)memory + sizeof(struct box)) & (align - 1);
    struct box *box = memset(memory + padding, 0, sizeof *box + size);
    box->padding = (uint8_t)(padding / alignof(struct box));
#ifdef POISON_PAYLOADS
    box->size = size;
#endif
    return box;
}

void tl__box_poison(struct box *box)
{
#ifdef POISON_PAYLOADS
    ASAN_POISON_MEMORY_REGION(box_payload(box), box->size);
#else
    (void)box;
#endif
}

void tl__box_free(tl_ctx *ctx, struct box *box)
{
#ifdef POISON_PAYLOADS
    /* The allocator may be one that reuses memory behind ASan's back. */
    ASAN_UNPOISON_MEMORY_REGION(box_payload(box), box->size);
#endif
    tl_dealloc(ctx, (char *)box - box->padding * alignof(struct box));
}
