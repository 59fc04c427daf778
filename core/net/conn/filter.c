/* Making and freeing filters, and their state for one connection. */
#include "core/net/conn/filter.h"

#include <thinloop/memory.h>

static void drop_filter(void *memory)
{
    const tl_filter *filter = memory;
    if (filter->opts.on_drop)
        filter->opts.on_drop(filter->opts.arg);
}

static void close_state(void *memory)
{
    tl__filtering *self = memory;
    if (self->filter->opts.close)
        self->filter->opts.close(self->state);
}

int tl_filter_new(const tl_filter_opts *opts, tl_filter **out)
{
    tl_filter_opts full;
    int error = tl_opts_read(&full, sizeof full, opts);
    if (error || !full.read || !full.write || full.size > TL_PAYLOAD_LIMIT ||
        full.flags & ~(uint64_t)TL_FILTER_CLOSE_AT_CRASH)
        return error ? error : -EINVAL;
    tl_filter *filter = tl_malloc(sizeof *filter);
    if (!filter)
        return -ENOMEM;
    *filter = (tl_filter){.refs = 1, .opts = full};
    if (full.flags & TL_FILTER_CLOSE_AT_CRASH)
        tl_at_crash(filter, drop_filter);
    *out = filter;
    return 0;
}

tl_filter *tl_filter_retain(tl_filter *filter)
{
    if (filter)
        atomic_fetch_add_explicit(&filter->refs, 1, memory_order_relaxed);
    return filter;
}

void tl_filter_release(tl_filter *filter)
{
    if (!filter || atomic_fetch_sub(&filter->refs, 1) > 1)
        return;
    drop_filter(filter);
    tl_free(filter);
}

int tl__filter_attach(tl__conn *conn, tl_filter *filter, const char *name)
{
    assert(!conn->filtering);
    const tl_filter_opts *opts = &filter->opts;
    tl__filtering *self = tl_calloc(1, sizeof *self + opts->size);
    if (!self)
        return -ENOMEM;
    int error = opts->open ? opts->open(self->state, opts->arg, name) : 0;
    if (error < 0) {
        tl_free(self);
        return error;
    }
    self->filter = tl_filter_retain(filter);
    if (opts->flags & TL_FILTER_CLOSE_AT_CRASH)
        tl_at_crash(self, close_state);
    conn->filtering = self;
    return 0;
}

void tl__filtering_free(tl__filtering *self)
{
    if (!self)
        return;
    assert(!self->wire && !self->file_block);
    close_state(self);
    tl_buffer_free(&self->undecoded);
    tl_filter_release(self->filter);
    tl_free(self);
}
