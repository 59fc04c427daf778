/* Reading a directory. */
#include <string.h>

#include <thinloop/fs.h>

#include "core/base/kernel_files.h"
#include "core/io/submit.h"

/* Two at once would each move the fd's position under the other. */
static bool is_being_read(const struct box *box)
{
    const struct op *head = lane_head(box, LANE_FILE), *op = head;
    while (op && op->request.kind != TL_REQ_READDIR)
        op = op->peers.next == &head->peers ? NULL : container_of(op->peers.next, struct op, peers);
    return op != NULL;
}

int tl_readdir(tl_ctx *ctx, tl_sub sub, tl_op *op, tl_listing *listing)
{
    int error = tl__op_prepare(ctx, sub, op, TL_REQ_READDIR);
    if (error)
        return error;
    struct op *inside = op_inside(op);
    if (is_being_read(op_box(inside)))
        return -EBUSY;
    /* What the kernel leaves zero marks the end. */
    *listing = (tl_listing){.opaque.position = listing->opaque.position};
    inside->request.data = listing->opaque.records;
    inside->request.size = sizeof listing->opaque.records;
    inside->request.offset = listing->opaque.position;
    tl__op_queue(ctx, inside);
    return 0;
}

bool tl_listing_next(tl_listing *listing, tl_dir_entry *entry)
{
    struct dir_record record;
    while (listing->opaque.taken + sizeof record < sizeof listing->opaque.records) {
        const unsigned char *start = listing->opaque.records + listing->opaque.taken;
        memcpy(&record, start, sizeof record);
        if (!record.size)
            break;
        listing->opaque.taken += record.size;
        listing->opaque.position = record.next_position;
        const char *name = (const char *)start + sizeof record;
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0) {
            *entry = (tl_dir_entry){.name = name, .inode = record.inode, .type = record.type};
            return true;
        }
    }
    return false;
}
