/* Operations on paths and directories. <thinloop/op.h> has the rules.
 *
 * A relative `path` starts at the directory `dir`, which is an open fd or AT_FDCWD. Both must last
 * until the final callback. The subscriber only owns the operation, and needs no fd. They run side
 * by side and in any order, so submit one that depends on another from that one's callback.
 *
 * A new or changed name is durable only after a tl_fsync of its directory. A NULL path gets
 * -EINVAL. Any operation ends with -EAGAIN if no thread can be started for it. */
#ifndef THINLOOP_FS_H
#define THINLOOP_FS_H

#include <sys/types.h>

#include <thinloop/op.h>
#include <thinloop/sub.h>

TL_BEGIN_DECLS_

struct statx;

/* openat(2), close-on-exec. The result's `sub` is a new, paused subscriber that owns the fd.
 * `opts` is NULL, or gives it a payload and callbacks as for tl_add: it is copied, its fd is
 * ignored, and its interest must be 0.
 *
 * It never waits for the other end of a FIFO. If `sub` has been deleted, or the loop is being
 * freed, a file that was opened is closed again and the result is -ECANCELED. */
int tl_open(tl_ctx *ctx, tl_sub sub, tl_op *op, int dir, const char *path, int flags, mode_t mode,
            const tl_sub_opts *opts);

/* statx(2), asking for STATX_BASIC_STATS and STATX_BTIME. */
int tl_stat(tl_ctx *ctx, tl_sub sub, tl_op *op, int dir, const char *path, int flags,
            struct statx *out);

/* renameat2(2), linkat(2), unlinkat(2) and mkdirat(2). */
int tl_rename(tl_ctx *ctx, tl_sub sub, tl_op *op, int dir, const char *path, int new_dir,
              const char *new_path, unsigned flags);
int tl_link(tl_ctx *ctx, tl_sub sub, tl_op *op, int dir, const char *path, int new_dir,
            const char *new_path, int flags);
int tl_unlink(tl_ctx *ctx, tl_sub sub, tl_op *op, int dir, const char *path, int flags);
int tl_mkdir(tl_ctx *ctx, tl_sub sub, tl_op *op, int dir, const char *path, mode_t mode);

/* Gives `path` these contents atomically: writes a new file beside it, created with `mode`, syncs
 * that, renames it and syncs the directory. Success means that the change is durable.
 *
 * A failure before the rename leaves `path` as it was, removes the new file, and has no `bytes`.
 * One after it has `size` bytes, and means that a power cut may bring the old contents back. Either
 * way the call can be made again. A crash can leave the new file, whose name starts with
 * TL_REPLACE_PREFIX. A symbolic link at `path` is replaced, and not followed. */
int tl_replace_file(tl_ctx *ctx, tl_sub sub, tl_op *op, int dir, const char *path, const void *data,
                    size_t size, mode_t mode);

#define TL_REPLACE_PREFIX ".tl-replace-"

/* A place in a directory, and the entries that were last read there. Zeroed, it is at the start. */
typedef struct {
    struct {
        int64_t position;
        size_t taken;
        unsigned char records[8192];
    } opaque;
} tl_listing;

typedef struct {
    const char *name; /* lasts until the listing is next read into */
    uint64_t inode;
    uint8_t type; /* such as DT_REG; DT_UNKNOWN if the file system does not say */
} tl_dir_entry;

/* Reads on from the last entry that tl_listing_next has given, in the directory that is the
 * subscriber's fd. No bytes and no error is the end. -EBUSY: it has another in flight. */
int tl_readdir(tl_ctx *ctx, tl_sub sub, tl_op *op, tl_listing *listing);

/* Gives the next entry that has been read, other than "." and "..". False if it is time for another
 * tl_readdir. Any thread. */
bool tl_listing_next(tl_listing *listing, tl_dir_entry *entry);

TL_END_DECLS_

#endif
