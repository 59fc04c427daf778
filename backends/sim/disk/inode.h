/* Files and directories. Each is kept as a program sees it, beside what the disk itself holds. */
#ifndef THINLOOP_BACKENDS_SIM_DISK_INODE_H
#define THINLOOP_BACKENDS_SIM_DISK_INODE_H

#include <fcntl.h>
#include <limits.h>

#include "backends/sim/disk/disk.h"
#include "backends/sim/world/vectors.h"

enum {
    PAGE_BYTES = 4096
};

#define LARGEST_FILE (INT64_C(1) << 44) /* as on ext4 */

/* A tree of tsearch(3), for finding. Whatever must be repeatable goes by a list. */
struct tree {
    void *root;
};

/* Bytes that are NULL are all zero. */
struct page {
    int64_t index;
    struct link of_inode;
    struct link dirty; /* if it is still to be written */
    unsigned char *cached;
    unsigned char *stored; /* if it `differs` */
    bool differs;          /* it is dirty, or a sync has failed and it never will be written */
    bool takes_space;
    bool is_reserved; /* by fallocate, so that it may lie past the end */
};

struct dir_entry {
    const char *name;
    struct link link;
    struct inode *inode;
    int64_t position; /* later ones have higher */
    char text[];
};

struct inode {
    struct disk *disk;
    struct link of_disk;
    uint64_t number;
    mode_t mode;
    int64_t changed_at;
    size_t links;            /* the entries that name it */
    size_t open_count;       /* of open files */
    size_t mentions;         /* in the journal */
    char name[NAME_MAX + 1]; /* its latest, for the story */
    size_t shared_locks;
    bool is_locked;
    bool is_marked; /* for a walk */

    struct tree tree; /* of pages or of entries */

    /* A file's. */
    struct link pages, dirty;
    size_t pages_used;
    int64_t size, stored_size;
    int64_t cut_to; /* the least size that it has been given since its last sync, or NEVER */
    uint64_t failed_syncs;

    /* A directory's. */
    struct link entries;
    struct inode *parent; /* NULL once it has been removed */
};

struct file {
    struct open_file file;
    struct inode *inode;
    int64_t position;
    int lock;              /* LOCK_SH, LOCK_EX or 0 */
    uint64_t failed_syncs; /* that it has been told of, or that came before it */
};

static inline bool is_directory(const struct inode *inode)
{
    return S_ISDIR(inode->mode);
}

static inline bool has_space(const struct disk *disk, uint64_t pages)
{
    return disk->full_until <= disk->host->sim->now && disk->pages_used + pages <= disk->page_limit;
}

/* How much of the page lies before any truncation that is not durable yet. */
static inline size_t uncut_part(const struct inode *inode, const struct page *page)
{
    return (size_t)MAX(MIN(inode->cut_to - page->index * PAGE_BYTES, PAGE_BYTES), 0);
}

/* inode.c */

struct inode *tl__sim_inode_new(struct disk *disk, mode_t mode);

/* Gives its space back if nothing names or holds it, and frees it if no crash can bring it back. */
void tl__sim_inode_settle(struct inode *inode);
void tl__sim_inode_free(struct inode *inode);

/* NULL if there is none. */
struct inode *tl__sim_entry_find(const struct inode *directory, const char *name);

/* Makes the name stand for `inode`, or for nothing. It settles neither that nor the old one. */
void tl__sim_entry_set(struct inode *directory, const char *name, struct inode *inode);

/* pages.c */

struct page *tl__sim_page_find(const struct inode *inode, int64_t index);
void tl__sim_page_free(struct inode *inode, struct page *page);
void tl__sim_page_charge(struct inode *inode, struct page *page, bool takes_space);

/* Makes a page the same in the cache and on the disk: as the one has it, or as the other. */
void tl__sim_page_store(struct page *page);
void tl__sim_page_revert(struct page *page);

void tl__sim_pages_read(const struct inode *inode, tl_sim_view view, struct cursor *to,
                        int64_t offset, size_t size);

/* Returns how many bytes there was space for. */
size_t tl__sim_pages_write(struct inode *inode, struct cursor *from, int64_t offset, size_t size);

/* Takes space for a range; and makes one read as zeros, giving back what it can. */
bool tl__sim_pages_reserve(struct inode *inode, int64_t start, int64_t end);
void tl__sim_pages_clear(struct inode *inode, int64_t start, int64_t end);

void tl__sim_pages_resize(struct inode *inode, int64_t size);

/* Writes the dirty pages of a range, and the size. */
void tl__sim_pages_store(struct inode *inode, int64_t start, int64_t end);

/* journal.c */

struct naming {
    struct inode *directory;
    const char *name;
    struct inode *inode; /* NULL to remove the name */
};

/* Changes one name, or two at once, until a crash says otherwise. */
void tl__sim_journal_add(struct disk *disk, const struct naming *namings, size_t count);

/* Makes a directory's changes durable, with all that they depend on. */
void tl__sim_journal_commit(struct inode *directory);

/* Keeps the oldest `kept` changes, undoes the rest, and so empties it. */
void tl__sim_journal_replay(struct disk *disk, size_t kept);

/* The name that the change at `index` made or removed. */
const char *tl__sim_journal_name(const struct disk *disk, size_t index);

/* What the name would stand for if every change were undone. */
struct inode *tl__sim_journal_durable(const struct inode *directory, const char *name);

/* files.c: returns an fd. The host has room for one. */
int tl__sim_file_open(struct inode *inode, int flags);

/* paths.c */

/* Where a path leads. */
struct place {
    struct inode *directory;
    struct inode *inode; /* NULL if nothing has the name */
    char name[NAME_MAX + 1];
    bool must_be_directory; /* the path ends with a slash */
    bool is_special;        /* it ends with "." or "..", or is the root */
};

int tl__sim_resolve(tl_sim_host *host, int dir, const char *path, tl_sim_view view,
                    struct place *out);

/* The same for something that must exist. `flags` may have AT_EMPTY_PATH. */
int tl__sim_resolve_existing(tl_sim_host *host, int dir, const char *path, int flags,
                             struct inode **out);

#endif
