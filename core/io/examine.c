/* Finding out, once for each subscriber, what kind of fd its file operations act on. */
#include <fcntl.h>

#include "core/io/file.h"

/* io_uring ignores the offset on a pipe, a socket, a terminal and the like, where pread(2) and
 * pwrite(2) say ESPIPE. */
static bool refuses_offsets(tl_ctx *ctx, bool for_writing, int fd)
{
    ctx->host.syscalls++;
    return !SYSTEM(ctx, fd_has_position, fd, for_writing);
}

static int status_flags(tl_ctx *ctx, int fd)
{
    ctx->host.syscalls++;
    return SYSTEM(ctx, fd_flags, fd);
}

static int examine(tl_ctx *ctx, struct box *box, bool writes)
{
    int fd = box->watch.fd;
    if ((nature_of(box) == FILE_UNEXAMINED && refuses_offsets(ctx, false, fd)) ||
        (writes && refuses_offsets(ctx, true, fd)))
        return is_simulated(ctx) ? 0 : -ESPIPE;
    int flags = status_flags(ctx, fd);
    if (flags < 0)
        return 0; /* it is not open, which is for the step to find */
    enum file_nature if_written = flags & O_DSYNC ? FILE_SYNCS_WRITES : FILE_WRITES;
    box->flags &= (uint8_t)~BOX_FILE_NATURE;
    box->flags |= (uint8_t)(writes ? if_written : FILE_READS);
    return 0;
}

int tl__file_check(tl_ctx *ctx, struct op *op)
{
    struct box *box = op_box(op);
    if (is_pwrite(op))
        return nature_of(box) < FILE_WRITES ? examine(ctx, box, true) : 0;
    return is_pread(op) && nature_of(box) == FILE_UNEXAMINED ? examine(ctx, box, false) : 0;
}

bool tl__file_is_direct(tl_ctx *ctx, const struct box *box)
{
    int flags = status_flags(ctx, box->watch.fd);
    return flags >= 0 && flags & O_DIRECT;
}
