/* Operations on paths and directories.
 *
 * The rules in <thinloop/op.h> apply. A relative `path` is resolved from the directory `dir`, which
 * is an open fd or AT_FDCWD. Both `path` and `dir` must stay valid until the final callback. In an
 * operation on a path, the subscriber only owns the operation, and does not need an fd.
 *
 * These operations run concurrently and in any order. If one depends on another, submit the second
 * from the callback of the first. A new or changed name is durable only after a tl_fsync of its
 * directory.
 *
 * A call fails with -EINVAL if a path is NULL. Any operation ends with -EAGAIN if no thread can be
 * started for it. */
#ifndef THINLOOP_FS_H
#define THINLOOP_FS_H

#include <sys/types.h>

#include <thinloop/op.h>
#include <thinloop/sub.h>

TL_BEGIN_DECLS_

struct statx;

/* Submits an openat(2), which yields a subscriber that owns the file.
 *
 * The result's `sub` is a new, paused subscriber, and its fd is close-on-exec. `opts` may be NULL.
 * Otherwise it gives the new subscriber a payload and callbacks, as it does for tl_add. The options
 * are copied, their `fd` is ignored, and their `interest` must be 0.
 *
 * The open never waits for the other end of a FIFO. If the subscriber that owns the operation has
 * been deleted, or the loop is being freed, a file that was opened is closed again and the
 * operation ends with -ECANCELED. */
int tl_open(tl_ctx *ctx, tl_sub sub, tl_op *op, int dir, const char *path, int flags, mode_t mode,
            const tl_sub_opts *opts);

/* Submits a statx(2), which gets the status of a path.
 *
 * It asks for STATX_BASIC_STATS and STATX_BTIME. */
int tl_stat(tl_ctx *ctx, tl_sub sub, tl_op *op, int dir, const char *path, int flags,
            struct statx *out);

/* Submits a renameat2(2), which renames a file or a directory. */
int tl_rename(tl_ctx *ctx, tl_sub sub, tl_op *op, int dir, const char *path, int new_dir,
              const char *new_path, unsigned flags);

/* Submits a linkat(2), which makes a hard link. */
int tl_link(tl_ctx *ctx, tl_sub sub, tl_op *op, int dir, const char *path, int new_dir,
            const char *new_path, int flags);

/* Submits an unlinkat(2), which removes a name. */
int tl_unlink(tl_ctx *ctx, tl_sub sub, tl_op *op, int dir, const char *path, int flags);

/* Submits a mkdirat(2), which makes a directory. */
int tl_mkdir(tl_ctx *ctx, tl_sub sub, tl_op *op, int dir, const char *path, mode_t mode);

/* Submits an atomic and durable replacement of a file's contents.
 *
 * The operation creates a new file with `mode` in the same directory as `path`, writes and syncs
 * it, renames it to `path`, and syncs the directory. Success means that the change is durable. A
 * symbolic link at `path` is replaced, not followed.
 *
 * If the operation fails before the rename, `path` is unchanged, the new file is removed, and the
 * result's `bytes` is 0. If it fails after the rename, `bytes` equals `size`, and a power cut may
 * bring the old contents back. In either case you can make the call again.
 *
 * A crash can leave the new file behind. Its name starts with TL_REPLACE_PREFIX. */
int tl_replace_file(tl_ctx *ctx, tl_sub sub, tl_op *op, int dir, const char *path, const void *data,
                    size_t size, mode_t mode);

/* The start of the name of each temporary file that tl_replace_file creates. */
#define TL_REPLACE_PREFIX ".tl-replace-"

/* A position in a directory, together with the entries that were last read there. A zeroed listing
 * is at the start of the directory. */
typedef struct {
    struct {
        int64_t position;
        size_t taken;
        unsigned char records[8192];
    } opaque;
} tl_listing;

/* An entry of a directory, from tl_listing_next. */
typedef struct {
    const char *name; /* valid until the next tl_readdir on the listing */
    uint64_t inode;
    uint8_t type; /* such as DT_REG, or DT_UNKNOWN if the file system does not report it */
} tl_dir_entry;

/* Submits a read of a directory's next entries into a listing.
 *
 * The subscriber's fd is the directory. Reading continues after the last entry that tl_listing_next
 * returned. A result with no bytes and no error means the end of the directory.
 *
 * Fails with -EBUSY if the subscriber has another tl_readdir in flight. */
int tl_readdir(tl_ctx *ctx, tl_sub sub, tl_op *op, tl_listing *listing);

/* Gets the next entry that tl_readdir has read into a listing.
 *
 * It skips "." and "..". Returns true if it has filled in `entry`, or false if the listing is used
 * up and needs another tl_readdir. It may be called from any thread. */
bool tl_listing_next(tl_listing *listing, tl_dir_entry *entry);

TL_END_DECLS_

#endif
