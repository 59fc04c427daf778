/* A file's contents: the page cache, and what lies under it. */
#include <search.h>

#include "backends/sim/disk/inode.h"

static int compare_indexes(const void *a, const void *b)
{
    int64_t first = ((const struct page *)a)->index, second = ((const struct page *)b)->index;
    return (first > second) - (first < second);
}

struct page *tl__sim_page_find(const struct inode *inode, int64_t index)
{
    struct page *const *found =
        tfind(&(struct page){.index = index}, &inode->tree.root, compare_indexes);
    return found ? *found : NULL;
}

void tl__sim_page_charge(struct inode *inode, struct page *page, bool takes_space)
{
    size_t change = (size_t)takes_space - page->takes_space;
    inode->disk->pages_used += change;
    inode->pages_used += change;
    page->takes_space = takes_space;
}

void tl__sim_page_free(struct inode *inode, struct page *page)
{
    tl__sim_page_charge(inode, page, false);
    (void)tdelete(page, &inode->tree.root, compare_indexes);
    list_remove(&page->of_inode);
    list_leave(&page->dirty);
    free(page->cached);
    free(page->stored);
    free(page);
}

void tl__sim_page_store(struct page *page)
{
    free(page->stored);
    page->stored = NULL;
    page->differs = false;
    list_leave(&page->dirty);
}

void tl__sim_page_revert(struct page *page)
{
    if (page->differs) {
        unsigned char *cached = page->cached;
        page->cached = page->stored;
        page->stored = cached;
    }
    tl__sim_page_store(page);
}

/* NULL if that needs space which the disk lacks. */
static struct page *claim(struct inode *inode, int64_t index)
{
    struct page *page = tl__sim_page_find(inode, index);
    if (!(page && page->takes_space) && !has_space(inode->disk, 1))
        return NULL;
    if (!page) {
        page = NEW(struct page);
        page->index = index;
        (void)must_have(tsearch(page, &inode->tree.root, compare_indexes));
        list_append(&inode->pages, &page->of_inode);
    }
    tl__sim_page_charge(inode, page, true);
    return page;
}

/* Returns its bytes, which are about to change. */
static unsigned char *soil(struct inode *inode, struct page *page)
{
    if (!page->differs && page->cached)
        page->stored = memcpy(must_have(malloc(PAGE_BYTES)), page->cached, PAGE_BYTES);
    page->differs = true;
    if (!list_linked(&page->dirty))
        list_append(&inode->dirty, &page->dirty);
    if (!page->cached)
        page->cached = must_have(calloc(1, PAGE_BYTES));
    return page->cached;
}

void tl__sim_pages_read(const struct inode *inode, tl_sim_view view, struct cursor *to,
                        int64_t offset, size_t size)
{
    static const unsigned char zeros[PAGE_BYTES];
    for (size_t part; size; offset += (int64_t)part, size -= part) {
        const struct page *page = tl__sim_page_find(inode, offset / PAGE_BYTES);
        const unsigned char *bytes = NULL;
        if (page)
            bytes = view == TL_SIM_DURABLE && page->differs ? page->stored : page->cached;
        part = MIN(size, (size_t)(PAGE_BYTES - offset % PAGE_BYTES));
        scatter(to, (bytes ? bytes : zeros) + offset % PAGE_BYTES, part);
    }
}

size_t tl__sim_pages_write(struct inode *inode, struct cursor *from, int64_t offset, size_t size)
{
    size_t done = 0;
    for (struct page *page; done < size && (page = claim(inode, offset / PAGE_BYTES));) {
        size_t part = MIN(size - done, (size_t)(PAGE_BYTES - offset % PAGE_BYTES));
        gather(from, soil(inode, page) + offset % PAGE_BYTES, part);
        done += part;
        offset += (int64_t)part;
        inode->size = MAX(inode->size, offset);
    }
    return done;
}

bool tl__sim_pages_reserve(struct inode *inode, int64_t start, int64_t end)
{
    if ((uint64_t)(end - start) / PAGE_BYTES > inode->disk->page_limit)
        return false;
    for (int64_t index = start / PAGE_BYTES; index * PAGE_BYTES < end; index++) {
        struct page *page = claim(inode, index);
        if (!page)
            return false;
        page->is_reserved = true;
    }
    return true;
}

void tl__sim_pages_clear(struct inode *inode, int64_t start, int64_t end)
{
    FOR_EACH (struct page, page, &inode->pages, of_inode) {
        int64_t base = page->index * PAGE_BYTES;
        int64_t from = MAX(start - base, 0), to = MIN(end - base, PAGE_BYTES);
        if (from < to && (page->cached || page->differs))
            memset(soil(inode, page) + from, 0, (size_t)(to - from));
        if (to - from == PAGE_BYTES)
            tl__sim_page_charge(inode, page, false);
    }
}

void tl__sim_pages_resize(struct inode *inode, int64_t size)
{
    if (size <= inode->size)
        tl__sim_pages_clear(inode, size, NEVER);
    if (size < inode->size)
        inode->cut_to = MIN(inode->cut_to, size);
    inode->size = size;
}

/* A truncation becomes durable with any sync, as it would with the file system's journal. */
void tl__sim_pages_store(struct inode *inode, int64_t start, int64_t end)
{
    FOR_EACH (struct page, page, &inode->dirty, dirty) {
        int64_t base = page->index * PAGE_BYTES;
        if ((base >= end || base + PAGE_BYTES <= start) && base + PAGE_BYTES <= inode->cut_to)
            continue;
        tl__sim_page_store(page);
        if (!page->takes_space)
            tl__sim_page_free(inode, page);
    }
    inode->stored_size = inode->size;
    inode->cut_to = NEVER;
}
