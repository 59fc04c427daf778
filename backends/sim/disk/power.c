/* Making a disk, and what a power cut leaves of it. */
#include <stdarg.h>

#include "backends/sim/disk/inode.h"

void tl__sim_disk_open(tl_sim_host *host, uint64_t size)
{
    struct disk *disk = &host->disk;
    *disk = (struct disk){.host = host,
                          .page_limit = size / PAGE_BYTES,
                          .latency = roll_magnitude(&host->dice, 8 * TL_USEC, 128 * TL_USEC)};
    list_init(&disk->inodes);
    list_init(&disk->journal);
    disk->root = tl__sim_inode_new(disk, S_IFDIR | 0755);
    disk->root->parent = disk->root;
    disk->root->links = 1;
    disk->root->name[0] = '/';
}

void tl__sim_disk_free(struct disk *disk)
{
    tl__sim_journal_replay(disk, SIZE_MAX);
    FOR_EACH (struct inode, inode, &disk->inodes, of_disk)
        tl__sim_inode_free(inode);
}

struct power_cut {
    struct dice dice;
    uint64_t keeps, tears; /* of every eight sectors, on average */
    size_t lost, torn;     /* of the file at hand */
    struct loss_text *story;
};

PRINTF(2) static void tell(struct power_cut *cut, const char *format, ...)
{
    char *text = cut->story->text, line[sizeof cut->story->text];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    size_t length = strlen(text);
    (void)snprintf(text + length, sizeof line - length, ", and %.*s", (int)sizeof line - 8, line);
}

/* Leaves in `cached` what has reached the disk. */
static void cut_sector(struct power_cut *cut, unsigned char *cached, const unsigned char *stored,
                       size_t size)
{
    if (memcmp(cached, stored, size) == 0)
        return;
    uint64_t fate = roll(&cut->dice, 8);
    if (fate < cut->tears) {
        cut->torn++;
        for (size_t i = 0; i < size; i++)
            cached[i] = one_in(&cut->dice, 2) ? stored[i] : cached[i];
    } else if (fate >= cut->tears + cut->keeps) {
        cut->lost++;
        memcpy(cached, stored, size);
    }
}

/* What lies past a truncation was written to new blocks. So it lands on zeros if the truncation
 * `holds`, and otherwise not at all. */
static void cut_page(struct power_cut *cut, const struct inode *inode, struct page *page,
                     bool holds)
{
    if (!list_linked(&page->dirty)) {
        cut->lost += page->differs ? PAGE_BYTES / SECTOR_SIZE : 0;
        tl__sim_page_revert(page);
        return;
    }
    if (!page->stored)
        page->stored = must_have(calloc(1, PAGE_BYTES));
    size_t kept = uncut_part(inode, page);
    if (holds)
        memset(page->stored + kept, 0, PAGE_BYTES - kept);
    else
        memcpy(page->cached + kept, page->stored + kept, PAGE_BYTES - kept);
    for (size_t at = 0; at < PAGE_BYTES; at += SECTOR_SIZE)
        cut_sector(cut, page->cached + at, page->stored + at, SECTOR_SIZE);
    tl__sim_page_store(page);
}

/* The size is written apart from the bytes, so a file may end with zeros that nobody wrote. */
static int64_t cut_size(struct power_cut *cut, int64_t least, int64_t most)
{
    if (least >= most || one_in(&cut->dice, 2))
        return most;
    int64_t between = roll_between(&cut->dice, least, most) / SECTOR_SIZE * SECTOR_SIZE;
    return one_in(&cut->dice, 2) ? least : MAX(between, least);
}

static void cut_file(struct power_cut *cut, struct inode *inode)
{
    bool holds = inode->cut_to == NEVER || one_in(&cut->dice, 2);
    int64_t before = inode->size;
    int64_t size =
        holds ? cut_size(cut, MIN(inode->stored_size, inode->cut_to), before) : inode->stored_size;
    cut->lost = cut->torn = 0;
    FOR_EACH (struct page, page, &inode->pages, of_inode) {
        cut_page(cut, inode, page, holds);
        page->is_reserved &= page->takes_space;
        tl__sim_page_charge(inode, page, true);
    }
    inode->size = NEVER;
    tl__sim_pages_resize(inode, size);
    FOR_EACH (struct page, page, &inode->pages, of_inode)
        tl__sim_page_charge(inode, page, page->takes_space || page->is_reserved);
    tl__sim_pages_store(inode, 0, NEVER);
    if (cut->lost)
        tell(cut, "loses %zu unsynced sector%s of %s", cut->lost, cut->lost > 1 ? "s" : "",
             inode->name);
    if (cut->torn)
        tell(cut, "tears %zu sector%s of %s", cut->torn, cut->torn > 1 ? "s" : "", inode->name);
    if (size != before)
        tell(cut, "leaves %s with %jd bytes, not %jd", inode->name, (intmax_t)size,
             (intmax_t)before);
}

/* Counts the links afresh, from the root. The list of inodes serves as the queue. */
static void sweep(struct disk *disk)
{
    struct link unreached;
    list_snapshot(&unreached, &disk->inodes);
    FOR_EACH (struct inode, inode, &unreached, of_disk)
        inode->links = inode == disk->root;
    list_remove(&disk->root->of_disk);
    list_append(&disk->inodes, &disk->root->of_disk);
    for (struct link *link = disk->inodes.next; link != &disk->inodes; link = link->next) {
        struct inode *directory = container_of(link, struct inode, of_disk);
        FOR_EACH (struct dir_entry, entry, &directory->entries, link) {
            entry->inode->parent = directory;
            if (!entry->inode->links++) {
                list_remove(&entry->inode->of_disk);
                list_append(&disk->inodes, &entry->inode->of_disk);
            }
        }
    }
    FOR_EACH (struct inode, inode, &unreached, of_disk)
        tl__sim_inode_free(inode);
}

static void cut_names(struct power_cut *cut, struct disk *disk)
{
    size_t length = disk->journal_length;
    size_t kept = one_in(&cut->dice, 2) ? 0 : roll(&cut->dice, length + 1);
    if (kept + 1 == length)
        tell(cut, "loses the unsynced name %s", tl__sim_journal_name(disk, kept));
    else if (kept < length)
        tell(cut, "loses %zu unsynced changes of names, from that of %s on", length - kept,
             tl__sim_journal_name(disk, kept));
    tl__sim_journal_replay(disk, kept);
    sweep(disk);
}

/* Each crash has its own odds, so that losing nothing and losing everything are both likely. */
void tl__sim_disk_cut_power(struct disk *disk, struct dice dice, struct loss_text *out)
{
    struct power_cut cut = {.dice = dice, .story = out};
    out->text[0] = '\0';
    cut.tears = one_in(&cut.dice, 2) ? 0 : roll(&cut.dice, 5);
    cut.keeps = one_in(&cut.dice, 4) ? 0 : roll(&cut.dice, 9 - cut.tears);
    cut_names(&cut, disk);
    FOR_EACH (struct inode, inode, &disk->inodes, of_disk)
        if (S_ISREG(inode->mode))
            cut_file(&cut, inode);
}
