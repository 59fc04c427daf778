/* The calls on an open file or directory. */
#include <dirent.h>
#include <sys/file.h>

#include "backends/sim/disk/inode.h"
#include "core/base/kernel_files.h"

static void close_file(struct open_file *open)
{
    struct file *file = container_of(open, struct file, file);
    (void)tl__sim_lock(file, LOCK_UN);
    file->inode->open_count--;
    tl__sim_inode_settle(file->inode);
    free(file);
}

static const struct file_type disk_file_type = {.close = close_file};

int tl__sim_file_open(struct inode *inode, int flags)
{
    struct file *file = NEW(struct file);
    open_file_init(&file->file, &disk_file_type, inode->disk->host,
                   flags & ~(O_CREAT | O_EXCL | O_NOCTTY | O_TRUNC | O_CLOEXEC));
    file->inode = inode;
    file->failed_syncs = inode->failed_syncs;
    inode->open_count++;
    return tl__sim_fd_add(&file->file, 0);
}

struct file *tl__sim_file_of(struct open_file *file)
{
    return file->type == &disk_file_type ? container_of(file, struct file, file) : NULL;
}

const char *tl__sim_file_name(const struct file *file)
{
    return file->inode->name[0] ? file->inode->name : "a file with no name";
}

static bool is_writable(const struct file *file)
{
    return (file->file.flags & O_ACCMODE) != O_RDONLY;
}

/* Reading and writing. */

static bool is_misaligned(const struct file *file, const struct iovec *vectors, size_t count,
                          int64_t offset)
{
    uintptr_t bits = (uintptr_t)offset;
    for (size_t i = 0; i < count; i++)
        bits |= vectors[i].iov_len ? (uintptr_t)vectors[i].iov_base | vectors[i].iov_len : 0;
    return file->file.flags & O_DIRECT && bits % SECTOR_SIZE;
}

static bool meets_io_error(const struct file *file, const char *verb)
{
    tl_sim_host *host = file->file.host;
    if (likely(!tl__sim_chance(host, TL_SIM_IO_ERROR, NULL, &(struct fault){0})))
        return false;
    TELL(host->sim, "%s gets EIO as it %s %s", host->name, verb, tl__sim_file_name(file));
    return true;
}

int64_t tl__sim_read(struct file *file, const struct iovec *vectors, size_t count, int64_t offset)
{
    const struct inode *inode = file->inode;
    int64_t start = offset == AT_POSITION ? file->position : offset;
    if ((file->file.flags & O_ACCMODE) == O_WRONLY || is_directory(inode))
        return is_directory(inode) ? -EISDIR : -EBADF;
    size_t size = MIN(size_of_vectors(vectors, count), (size_t)MAX(inode->size - start, 0));
    if (!size)
        return 0;
    if (is_misaligned(file, vectors, count, start))
        return -EINVAL;
    if (meets_io_error(file, "reads"))
        return -EIO;
    tl__sim_pages_read(inode, TL_SIM_CACHED, &(struct cursor){.vector = vectors}, start, size);
    file->position += offset == AT_POSITION ? (int64_t)size : 0;
    return (int64_t)size;
}

int64_t tl__sim_write(struct file *file, const struct iovec *vectors, size_t count, int64_t offset)
{
    struct inode *inode = file->inode;
    tl_sim_host *host = file->file.host;
    int64_t start = file->file.flags & O_APPEND ? inode->size
                    : offset == AT_POSITION     ? file->position
                                                : offset;
    size_t size = size_of_vectors(vectors, count);
    if (!is_writable(file) || !size)
        return is_writable(file) ? 0 : -EBADF;
    if (start > INT64_MAX - (int64_t)size || is_misaligned(file, vectors, count, start))
        return -EINVAL;
    if (start >= LARGEST_FILE)
        return -EFBIG;
    if (meets_io_error(file, "writes"))
        return -EIO;
    size = tl__sim_pages_write(inode, &(struct cursor){.vector = vectors}, start,
                               MIN(size, (size_t)(LARGEST_FILE - start)));
    if (!size)
        return -ENOSPC;
    inode->changed_at = host->sim->now;
    file->position = offset == AT_POSITION ? start + (int64_t)size : file->position;
    tl__sim_step(host->sim, host, STEP_WRITE, start, tl__sim_hash(vectors, size));
    tl__sim_tempt(host, AFTER_WRITE);
    return (int64_t)size;
}

int64_t tl__sim_file_unread(const struct file *file)
{
    return is_directory(file->inode) ? -ENOTTY : file->inode->size - file->position;
}

/* Syncing. */

/* Linux marks the pages clean, so that no later sync writes them. It may keep them in the cache,
 * where they look as if all were well, until the next crash. A truncation is not a page, and holds.
 */
static void fail_sync(struct inode *inode, const struct fault *fault)
{
    struct dice dice = dice_of(fault);
    bool evicts = one_in(&dice, 4);
    FOR_EACH (struct page, page, &inode->dirty, dirty) {
        size_t uncut = uncut_part(inode, page);
        if (page->stored)
            memset(page->stored + uncut, 0, PAGE_BYTES - uncut);
        list_remove(&page->dirty);
        if (evicts)
            tl__sim_page_revert(page);
    }
    inode->stored_size = MIN(inode->stored_size, inode->cut_to);
    inode->cut_to = NEVER;
    inode->failed_syncs++;
}

/* Each open file is told of a failure once. */
static int sync_range(struct file *file, int64_t start, int64_t end)
{
    struct inode *inode = file->inode;
    tl_sim_host *host = file->file.host;
    struct fault fault;
    if (unlikely(tl__sim_chance(host, TL_SIM_FAILED_SYNC, NULL, &fault))) {
        TELL(host->sim, "%s gets EIO as it syncs %s", host->name, tl__sim_file_name(file));
        fail_sync(inode, &fault);
    } else if (is_directory(inode)) {
        tl__sim_journal_commit(inode);
    } else {
        tl__sim_pages_store(inode, start, end);
    }
    tl__sim_tempt(host, AFTER_SYNC);
    bool has_failed = file->failed_syncs != inode->failed_syncs;
    file->failed_syncs = inode->failed_syncs;
    return has_failed ? -EIO : 0;
}

int tl__sim_sync(struct file *file)
{
    return sync_range(file, 0, NEVER);
}

int tl__sim_sync_written(struct file *file, int64_t offset, size_t size)
{
    bool is_known = offset != AT_POSITION && !(file->file.flags & O_APPEND);
    return is_known ? sync_range(file, offset, offset + (int64_t)size) : tl__sim_sync(file);
}

/* The rest. */

int tl__sim_truncate(struct file *file, int64_t size)
{
    if (size < 0 || !is_writable(file))
        return -EINVAL;
    if (size > LARGEST_FILE)
        return -EFBIG;
    tl__sim_pages_resize(file->inode, size);
    file->inode->changed_at = file->file.host->sim->now;
    tl__sim_tempt(file->file.host, AFTER_WRITE);
    return 0;
}

int tl__sim_allocate(struct file *file, int mode, int64_t offset, int64_t size)
{
    const int punches = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
    struct inode *inode = file->inode;
    if (offset < 0 || size <= 0)
        return -EINVAL;
    if (mode != punches && mode & ~(FALLOC_FL_KEEP_SIZE | FALLOC_FL_ZERO_RANGE))
        return tl__sim_unsupported(file->file.host, "tl_fallocate with mode %#x", (unsigned)mode);
    if (!is_writable(file))
        return -EBADF;
    if (size > LARGEST_FILE - offset)
        return -EFBIG;
    if (mode == punches || mode & FALLOC_FL_ZERO_RANGE)
        tl__sim_pages_clear(inode, offset, offset + size);
    if (mode != punches && !tl__sim_pages_reserve(inode, offset, offset + size))
        return -ENOSPC;
    if (!(mode & FALLOC_FL_KEEP_SIZE))
        inode->size = MAX(inode->size, offset + size);
    return 0;
}

/* As on Linux, a change of lock gives up the old one even if it cannot have the new. */
int tl__sim_lock(struct file *file, int operation)
{
    struct inode *inode = file->inode;
    int wanted = operation & ~LOCK_NB;
    if (wanted != LOCK_SH && wanted != LOCK_EX && wanted != LOCK_UN)
        return -EINVAL;
    inode->shared_locks -= file->lock == LOCK_SH;
    inode->is_locked &= file->lock != LOCK_EX;
    file->lock = 0;
    if (wanted == LOCK_UN)
        return 0;
    if (inode->is_locked || (wanted == LOCK_EX && inode->shared_locks))
        return -EAGAIN;
    file->lock = wanted;
    inode->shared_locks += wanted == LOCK_SH;
    inode->is_locked = wanted == LOCK_EX;
    return 0;
}

/* "." and ".." are left out, as tl_listing_next would leave them. */
int64_t tl__sim_list(struct file *file, int64_t position, unsigned char *records, size_t size)
{
    if (!is_directory(file->inode) || !file->inode->links)
        return is_directory(file->inode) ? -ENOENT : -ENOTDIR;
    size_t used = 0;
    FOR_EACH (struct dir_entry, entry, &file->inode->entries, link) {
        if (entry->position <= position)
            continue;
        size_t name_size = strlen(entry->name) + 1;
        struct dir_record record = {.inode = entry->inode->number,
                                    .next_position = entry->position,
                                    .size = (uint16_t)roundup(sizeof record + name_size, 8UL),
                                    .type = (uint8_t)IFTODT(entry->inode->mode)};
        if (record.size > size - used)
            break;
        memcpy(records + used, &record, sizeof record);
        memcpy(records + used + sizeof record, entry->name, name_size);
        used += record.size;
    }
    return (int64_t)used;
}
