/* Buffer pools, as provided-buffer rings.
 *
 * The kernel takes a ring's buffers in rotation, so any more than the load needs only cool the
 * cache and the TLB. A ring therefore starts with a few, and gets more whenever it runs out.
 *
 * A kernel may refuse a ring, for lack of locked memory or by a seccomp filter. The buffers then
 * stay here, and streams poll and receive as they would on epoll. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "backends/io_uring/driver.h"
#include "backends/io_uring/kernel.h"

enum {
    FIRST_BUFFERS = 8
};

static int register_ring(tl_driver *driver, struct tl_group_state *state)
{
    int error = -EEXIST;
    for (int tries = 0; error == -EEXIST && tries <= UINT16_MAX; tries++) {
        state->id = ++driver->last_group;
        struct io_uring_buf_reg reg = {.ring_addr = (uintptr_t)state->ring,
                                       .ring_entries = (uint32_t)state->mask + 1,
                                       .bgid = state->id};
        driver->host->syscalls++;
        error = io_uring_register_buf_ring(&driver->ring, &reg, 0);
    }
    return error;
}

/* A kernel that accepts the limit goes on to refuse the fd. Until its answer comes, with the next
 * wait, streams do without. */
static void probe_limit(tl_driver *driver)
{
    struct io_uring_sqe *sqe = next_sqe(driver, &driver->ring);
    if (!sqe)
        return;
    io_uring_prep_recv_multishot(sqe, -1, NULL, 0, 0);
    limit_multishot(sqe, 1);
    sqe->flags |= IOSQE_BUFFER_SELECT;
    sqe->buf_group = 0;
    sqe->user_data = TAG_PROBE;
    driver->probed = true;
}

int tl__uring_group_open(tl_driver *driver, tl_group *group)
{
    if (!driver->probed)
        probe_limit(driver);
    size_t entries = 1;
    while (entries < group->count)
        entries *= 2;
    size_t size = entries * sizeof(struct io_uring_buf);
    size_t page = (size_t)getpagesize();
    const tl_allocator *allocator = &driver->host->allocator;
    size_t head = sizeof(struct tl_group_state) + group->count * sizeof(struct spare);
    struct tl_group_state *state = allocator->alloc(allocator->arg, head + page + size);
    if (!state)
        return -ENOMEM;
    char *ring = (char *)state + head;
    state->ring = memset(ring + -(uintptr_t)ring % page, 0, size);
    state->mask = (int)entries - 1;
    state->spare_count = 0;
    state->to_withhold = group->count > FIRST_BUFFERS ? group->count - FIRST_BUFFERS : 0;
    if (register_ring(driver, state)) {
        state->ring = NULL;
        state->to_withhold = group->count;
    }
    group->state = state;
    return 0;
}

static inline void provide(const tl_group *group, uint32_t index, void *data)
{
    const struct tl_group_state *state = group->state;
    io_uring_buf_ring_add(state->ring, data, group->size, (uint16_t)index, state->mask, 0);
    io_uring_buf_ring_advance(state->ring, 1);
}

void tl__uring_group_give(tl_driver *driver, tl_group *group, uint32_t index, void *data)
{
    (void)driver;
    struct tl_group_state *state = group->state;
    assert(index < group->count && state->spare_count < group->count);
    if (likely(!state->to_withhold)) {
        provide(group, index, data);
        return;
    }
    state->to_withhold -= state->ring != NULL;
    state->spares[state->spare_count++] = (struct spare){data, index};
}

/* By a small share, since every stream that ran out in the same wait asks too. */
bool tl__uring_group_widen(tl_group *group)
{
    struct tl_group_state *state = group->state;
    if (!state->ring || !state->spare_count)
        return false;
    for (uint32_t more = 1 + (group->count - state->spare_count) / 8; more && state->spare_count;
         more--) {
        const struct spare *spare = &state->spares[--state->spare_count];
        provide(group, spare->index, spare->data);
    }
    return true;
}

/* Should this fail the kernel still never reads the ring, for no request will name its id again. */
void tl__uring_group_close(tl_driver *driver, tl_group *group)
{
    if (group->state->ring) {
        driver->host->syscalls++;
        (void)io_uring_unregister_buf_ring(&driver->ring, group->state->id);
    }
    driver->host->allocator.free(driver->host->allocator.arg, group->state);
}
