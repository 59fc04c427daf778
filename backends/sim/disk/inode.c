/* The life of an inode, and a directory's entries. */
#include "backends/sim/disk/inode.h"

#include <search.h>

struct inode *tl__sim_inode_new(struct disk *disk, mode_t mode)
{
    struct inode *inode = NEW(struct inode);
    inode->disk = disk;
    inode->number = ++disk->last_number;
    inode->mode = mode;
    inode->changed_at = disk->host->sim->now;
    inode->cut_to = NEVER;
    list_init(&inode->pages);
    list_init(&inode->dirty);
    list_init(&inode->entries);
    list_append(&disk->inodes, &inode->of_disk);
    return inode;
}

void tl__sim_inode_free(struct inode *inode)
{
    FOR_EACH (struct page, page, &inode->pages, of_inode)
        tl__sim_page_free(inode, page);
    tdestroy(inode->tree.root, free);
    list_remove(&inode->of_disk);
    free(inode);
}

void tl__sim_inode_settle(struct inode *inode)
{
    if (inode->links || inode->open_count)
        return;
    if (!inode->mentions) {
        tl__sim_inode_free(inode);
        return;
    }
    FOR_EACH (struct page, page, &inode->pages, of_inode)
        tl__sim_page_charge(inode, page, false);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct dir_entry *)a)->name, ((const struct dir_entry *)b)->name);
}

static struct dir_entry *find(const struct inode *directory, const char *name)
{
    struct dir_entry *const *found =
        tfind(&(struct dir_entry){.name = name}, &directory->tree.root, compare_names);
    return found ? *found : NULL;
}

struct inode *tl__sim_entry_find(const struct inode *directory, const char *name)
{
    const struct dir_entry *entry = find(directory, name);
    return entry ? entry->inode : NULL;
}

static struct dir_entry *add(struct inode *directory, const char *name)
{
    size_t size = strlen(name) + 1;
    struct dir_entry *entry = must_have(malloc(sizeof *entry + size));
    *entry = (struct dir_entry){.position = (int64_t)++directory->disk->last_number};
    entry->name = memcpy(entry->text, name, size);
    (void)must_have(tsearch(entry, &directory->tree.root, compare_names));
    list_append(&directory->entries, &entry->link);
    return entry;
}

void tl__sim_entry_set(struct inode *directory, const char *name, struct inode *inode)
{
    struct dir_entry *entry = find(directory, name);
    directory->changed_at = directory->disk->host->sim->now;
    if (entry && !--entry->inode->links)
        entry->inode->parent = NULL;
    if (inode) {
        (entry ? entry : add(directory, name))->inode = inode;
        inode->links++;
        inode->parent = directory;
        memcpy(inode->name, name, strlen(name) + 1);
    } else if (entry) {
        (void)tdelete(entry, &directory->tree.root, compare_names);
        list_remove(&entry->link);
        free(entry);
    }
}
