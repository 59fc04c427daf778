/* The operations on paths. */
#include <thinloop/file.h>
#include <thinloop/fs.h>

#include "core/base/kernel_files.h"
#include "core/io/submit.h"
#include "core/sub/sub.h"

static int submit(tl_ctx *ctx, tl_sub sub, tl_op *op, tl_request request, struct path_op path)
{
    int error = path.args.path ? op_submit(ctx, sub, op, request, 0) : -EINVAL;
    if (!error)
        op_inside(op)->path = path;
    return error;
}

static int submit_kind(tl_ctx *ctx, tl_sub sub, tl_op *op, tl_request_kind kind, tl_paths args)
{
    return submit(ctx, sub, op, (tl_request){.kind = (uint8_t)kind},
                  (struct path_op){.args = args});
}

int tl_open(tl_ctx *ctx, tl_sub sub, tl_op *op, int dir, const char *path, int flags, mode_t mode,
            const tl_sub_opts *opts)
{
    tl_sub_opts read = tl_sub_make(-1, 0, NULL);
    int error = opts ? tl_opts_read(&read, sizeof read, opts) : 0;
    read.fd = -1;
    if (!error && (read.interest || read.flags & ~(uint64_t)TL_OWN_FD))
        error = -EINVAL;
    if (error || (error = tl__check_sub_opts(ctx, &read)))
        return error;
    struct path_op open = {
        .args = {.dir = dir, .path = path, .flags = flags | O_CLOEXEC, .mode = mode},
        .on_event = read.on_event,
        .on_drop = read.on_drop,
        .size = read.size,
        .align = read.align,
    };
    return submit(ctx, sub, op, (tl_request){.kind = TL_REQ_OPEN}, open);
}

int tl_stat(tl_ctx *ctx, tl_sub sub, tl_op *op, int dir, const char *path, int flags,
            struct statx *out)
{
    tl_request request = {.kind = TL_REQ_STAT,
                          .data = out,
                          .size = sizeof(struct file_status),
                          .flags = STATUS_USUAL};
    return submit(ctx, sub, op, request,
                  (struct path_op){.args = {.dir = dir, .path = path, .flags = flags}});
}

int tl_fstat(tl_ctx *ctx, tl_sub sub, tl_op *op, struct statx *out)
{
    int fd;
    int error = tl_get_fd(ctx, sub, &fd);
    if (error || fd < 0)
        return error ? error : -EBADF;
    return tl_stat(ctx, sub, op, fd, "", AT_EMPTY_PATH, out);
}

int tl_rename(tl_ctx *ctx, tl_sub sub, tl_op *op, int dir, const char *path, int new_dir,
              const char *new_path, unsigned flags)
{
    tl_paths args = {path, new_path, dir, new_dir, .flags = (int)flags};
    return new_path ? submit_kind(ctx, sub, op, TL_REQ_RENAME, args) : -EINVAL;
}

int tl_link(tl_ctx *ctx, tl_sub sub, tl_op *op, int dir, const char *path, int new_dir,
            const char *new_path, int flags)
{
    tl_paths args = {path, new_path, dir, new_dir, .flags = flags};
    return new_path ? submit_kind(ctx, sub, op, TL_REQ_LINK, args) : -EINVAL;
}

int tl_unlink(tl_ctx *ctx, tl_sub sub, tl_op *op, int dir, const char *path, int flags)
{
    return submit_kind(ctx, sub, op, TL_REQ_UNLINK,
                       (tl_paths){.dir = dir, .path = path, .flags = flags});
}

int tl_mkdir(tl_ctx *ctx, tl_sub sub, tl_op *op, int dir, const char *path, mode_t mode)
{
    return submit_kind(ctx, sub, op, TL_REQ_MKDIR,
                       (tl_paths){.dir = dir, .path = path, .mode = mode});
}
