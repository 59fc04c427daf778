/* A scenario's own way to a host's files, which takes no time and meets no fault. */
#include "backends/sim/disk/inode.h"

static struct inode *add_durably(const struct place *place, mode_t mode)
{
    struct inode *inode = tl__sim_inode_new(place->directory->disk, mode);
    tl__sim_journal_commit(place->directory);
    tl__sim_entry_set(place->directory, place->name, inode);
    return inode;
}

/* Makes whatever is missing of the path, and makes each of its names durable. */
static int make_path(tl_sim_host *host, const char *path, struct inode **out)
{
    char prefix[PATH_MAX];
    if (strnlen(path, sizeof prefix) == sizeof prefix)
        return -ENAMETOOLONG;
    size_t length = strspn(path, "/");
    do {
        length += strcspn(path + length, "/");
        *(char *)mempcpy(prefix, path, length) = '\0';
        struct place place;
        int error = tl__sim_resolve(host, AT_FDCWD, prefix, TL_SIM_CACHED, &place);
        if (error)
            return error;
        *out = place.inode ? place.inode
                           : add_durably(&place, path[length] ? S_IFDIR | 0755 : S_IFREG | 0644);
        if (place.directory)
            tl__sim_journal_commit(place.directory);
        length += strspn(path + length, "/");
    } while (path[length]);
    return S_ISREG((*out)->mode) ? 0 : -EISDIR;
}

int tl_sim_file_put(tl_sim_host *host, const char *path, const void *data, size_t size)
{
    struct disk *disk = &host->disk;
    struct inode *inode = NULL;
    int error = path && (data || !size) ? make_path(host, path, &inode) : -EINVAL;
    if (error)
        return error;
    if (disk->pages_used - inode->pages_used + howmany(size, PAGE_BYTES) > disk->page_limit)
        return -ENOSPC;
    int64_t full_until = disk->full_until;
    disk->full_until = 0;
    tl__sim_pages_resize(inode, 0);
    (void)tl__sim_pages_write(
        inode, &(struct cursor){.vector = &(struct iovec){writable(data), size}}, 0, size);
    tl__sim_pages_store(inode, 0, NEVER);
    disk->full_until = full_until;
    return 0;
}

int64_t tl_sim_file_get(tl_sim_host *host, const char *path, tl_sim_view view, void *data,
                        size_t size)
{
    if (!path || (size && !data) || (view != TL_SIM_CACHED && view != TL_SIM_DURABLE))
        return -EINVAL;
    struct place place;
    int error = tl__sim_resolve(host, AT_FDCWD, path, view, &place);
    if (error || !place.inode || !S_ISREG(place.inode->mode))
        return error ? error : place.inode ? -EISDIR : -ENOENT;
    int64_t whole = view == TL_SIM_DURABLE ? place.inode->stored_size : place.inode->size;
    tl__sim_pages_read(place.inode, view, &(struct cursor){.vector = &(struct iovec){data, size}},
                       0, MIN(size, (size_t)whole));
    return whole;
}
