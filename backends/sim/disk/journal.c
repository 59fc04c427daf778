/* The changes of names that a crash may undo. A crash keeps the oldest few, as a file system's
 * journal does, but a sync commits only its own directory's. */
#include "backends/sim/disk/inode.h"

enum {
    JOURNAL_LIMIT = 4096 /* beyond which the oldest is committed unasked */
};

struct change {
    struct link link;
    size_t count;
    struct old_naming {
        struct inode *directory, *inode;
        char name[NAME_MAX + 1];
    } before[2];
};

static void mention(struct inode *inode)
{
    if (inode)
        inode->mentions++;
}

static void unmention(struct inode *inode)
{
    if (inode && !--inode->mentions)
        tl__sim_inode_settle(inode);
}

static void forget(struct disk *disk, struct change *change)
{
    for (size_t i = 0; i < change->count; i++) {
        unmention(change->before[i].inode);
        unmention(change->before[i].directory);
    }
    list_remove(&change->link);
    disk->journal_length--;
    free(change);
}

void tl__sim_journal_add(struct disk *disk, const struct naming *namings, size_t count)
{
    struct change *change = NEW(struct change);
    for (const struct naming *naming = namings; change->count < count; naming++) {
        struct old_naming *old = &change->before[change->count++];
        mention(old->directory = naming->directory);
        mention(old->inode = tl__sim_entry_find(naming->directory, naming->name));
        memcpy(old->name, naming->name, strlen(naming->name) + 1);
        tl__sim_entry_set(naming->directory, naming->name, naming->inode);
    }
    for (size_t i = 0; i < count; i++)
        if (change->before[i].inode)
            tl__sim_inode_settle(change->before[i].inode);
    list_append(&disk->journal, &change->link);
    if (++disk->journal_length > JOURNAL_LIMIT)
        forget(disk, FIRST(struct change, &disk->journal, link));
    tl__sim_tempt(disk->host, AFTER_NAMING);
}

/* A rename ties two directories together, so the other one's earlier changes go with it. */
void tl__sim_journal_commit(struct inode *directory)
{
    struct disk *disk = directory->disk;
    struct link committed;
    list_init(&committed);
    directory->is_marked = true;
    for (struct link *link = disk->journal.prev, *earlier; link != &disk->journal; link = earlier) {
        struct change *change = container_of(link, struct change, link);
        struct inode *first = change->before[0].directory;
        struct inode *last = change->before[change->count - 1].directory;
        earlier = link->prev;
        if (first->is_marked || last->is_marked) {
            first->is_marked = last->is_marked = true;
            list_remove(link);
            list_append(&committed, link);
        }
    }
    directory->is_marked = false;
    FOR_EACH (struct change, change, &committed, link) {
        for (size_t i = 0; i < change->count; i++)
            change->before[i].directory->is_marked = false;
        forget(disk, change);
    }
}

/* Whatever this leaves with no name is for the caller to sweep away. */
void tl__sim_journal_replay(struct disk *disk, size_t kept)
{
    for (struct link *last = disk->journal.prev; disk->journal_length; disk->journal_length--) {
        struct change *change = container_of(last, struct change, link);
        last = last->prev;
        for (size_t i = change->count; i-- && disk->journal_length > kept;)
            tl__sim_entry_set(change->before[i].directory, change->before[i].name,
                              change->before[i].inode);
        list_remove(&change->link);
        free(change);
    }
    FOR_EACH (struct inode, inode, &disk->inodes, of_disk)
        inode->mentions = 0;
}

const char *tl__sim_journal_name(const struct disk *disk, size_t index)
{
    FOR_EACH (struct change, change, &disk->journal, link)
        if (!index--)
            return change->before[0].name;
    return "";
}

struct inode *tl__sim_journal_durable(const struct inode *directory, const char *name)
{
    FOR_EACH (struct change, change, &directory->disk->journal, link)
        for (size_t i = 0; i < change->count; i++)
            if (change->before[i].directory == directory &&
                strcmp(change->before[i].name, name) == 0)
                return change->before[i].inode;
    return tl__sim_entry_find(directory, name);
}
