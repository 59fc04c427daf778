/* The calls on paths. There are no symbolic links and no permissions, and errors are ext4's. */
#include "backends/sim/disk/inode.h"

enum {
    UMASK = 022
};

/* Resolving. */

static int find_start(tl_sim_host *host, int dir, struct inode **out)
{
    struct open_file *open = NULL;
    *out = host->disk.root;
    int error = dir == AT_FDCWD ? 0 : tl__sim_fd_find(host, dir, &open);
    if (error || !open)
        return error;
    const struct file *file = tl__sim_file_of(open);
    if (file)
        *out = file->inode;
    return file ? 0 : -ENOTDIR;
}

static int descend(struct place *place, const char *name, size_t length, tl_sim_view view)
{
    struct inode *directory = place->directory = place->inode;
    if (!directory || !is_directory(directory))
        return directory ? -ENOTDIR : -ENOENT;
    if (length > NAME_MAX)
        return -ENAMETOOLONG;
    *(char *)mempcpy(place->name, name, length) = '\0';
    place->is_special = strcmp(place->name, ".") == 0 || strcmp(place->name, "..") == 0;
    if (place->is_special)
        place->inode = length == 1 ? directory : directory->parent;
    else if (view == TL_SIM_DURABLE)
        place->inode = tl__sim_journal_durable(directory, place->name);
    else
        place->inode = tl__sim_entry_find(directory, place->name);
    return place->inode || directory->links ? 0 : -ENOENT;
}

int tl__sim_resolve(tl_sim_host *host, int dir, const char *path, tl_sim_view view,
                    struct place *out)
{
    if (strnlen(path, PATH_MAX) == PATH_MAX || !*path)
        return *path ? -ENAMETOOLONG : -ENOENT;
    *out = (struct place){.is_special = true};
    int error = find_start(host, *path == '/' ? AT_FDCWD : dir, &out->inode);
    for (size_t length; !error && *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        out->must_be_directory = path[length] == '/';
        error = descend(out, path, length, view);
    }
    if (!error && out->inode && out->must_be_directory && !is_directory(out->inode))
        return -ENOTDIR;
    return error;
}

static int resolve(tl_sim_host *host, int dir, const char *path, struct place *out)
{
    return tl__sim_resolve(host, dir, path, TL_SIM_CACHED, out);
}

int tl__sim_resolve_existing(tl_sim_host *host, int dir, const char *path, int flags,
                             struct inode **out)
{
    if (!*path && flags & AT_EMPTY_PATH)
        return find_start(host, dir, out);
    struct place place;
    int error = resolve(host, dir, path, &place);
    if (error)
        return error;
    *out = place.inode;
    return *out ? 0 : -ENOENT;
}

/* Making. */

static int check_vacant(const struct disk *disk, const struct place *place, mode_t mode)
{
    if (place->inode)
        return -EEXIST;
    if (place->must_be_directory && !S_ISDIR(mode))
        return -ENOENT;
    return has_space(disk, 0) ? 0 : -ENOSPC;
}

static int create(struct disk *disk, struct place *place, mode_t mode)
{
    int error = check_vacant(disk, place, mode);
    if (error)
        return error;
    place->inode = tl__sim_inode_new(disk, mode & ~(mode_t)UMASK);
    tl__sim_journal_add(disk, &(struct naming){place->directory, place->name, place->inode}, 1);
    return 0;
}

static int check_open(const struct inode *inode, int flags)
{
    if (!is_directory(inode))
        return flags & O_DIRECTORY ? -ENOTDIR : S_ISREG(inode->mode) ? 0 : -ENXIO;
    if (flags & (O_ACCMODE | O_CREAT | O_TRUNC))
        return -EISDIR;
    return flags & O_DIRECT ? -EINVAL : 0;
}

static int open_nameless(const struct place *place, const tl_paths *args)
{
    if ((args->flags & O_ACCMODE) == O_RDONLY || args->flags & O_CREAT)
        return -EINVAL;
    if (!place->inode || !is_directory(place->inode))
        return place->inode ? -ENOTDIR : -ENOENT;
    mode_t mode = S_IFREG | (args->mode & ALLPERMS & ~(mode_t)UMASK);
    return tl__sim_file_open(tl__sim_inode_new(place->inode->disk, mode), args->flags);
}

int tl__sim_open_path(tl_sim_host *host, const tl_paths *args)
{
    int flags = args->flags;
    if (flags & O_PATH)
        return tl__sim_unsupported(host, "tl_open with O_PATH");
    if (!tl__sim_fds_have_room(host, 1))
        return -EMFILE;
    struct place place;
    int error = resolve(host, args->dir, args->path, &place);
    if (error || (flags & O_TMPFILE) == O_TMPFILE)
        return error ? error : open_nameless(&place, args);
    if (flags & O_CREAT && (place.must_be_directory || flags & O_DIRECTORY))
        return flags & O_DIRECTORY ? -EINVAL : -EISDIR;
    if (flags & O_CREAT && (!place.inode || flags & O_EXCL))
        error = create(&host->disk, &place, S_IFREG | (args->mode & ALLPERMS));
    if (error || !place.inode || (error = check_open(place.inode, flags)))
        return error ? error : -ENOENT;
    if (flags & O_TRUNC)
        tl__sim_pages_resize(place.inode, 0);
    return tl__sim_file_open(place.inode, flags);
}

int tl__sim_mkdir(tl_sim_host *host, const tl_paths *args)
{
    struct place place;
    int error = resolve(host, args->dir, args->path, &place);
    return error ? error : create(&host->disk, &place, S_IFDIR | (args->mode & ALLPERMS));
}

int tl__sim_make_socket_file(tl_sim_host *host, const char *path, uint64_t *inode)
{
    struct place place;
    int error = resolve(host, AT_FDCWD, path, &place);
    if (error || (error = create(&host->disk, &place, S_IFSOCK | ACCESSPERMS)))
        return error;
    *inode = place.inode->number;
    return 0;
}

int tl__sim_link(tl_sim_host *host, const tl_paths *args)
{
    if (args->flags & ~(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH))
        return -EINVAL;
    struct inode *inode = NULL;
    struct place place;
    int error = tl__sim_resolve_existing(host, args->dir, args->path, args->flags, &inode);
    if (error || (error = resolve(host, args->new_dir, args->new_path, &place)) ||
        (error = check_vacant(&host->disk, &place, S_IFREG)))
        return error;
    if (is_directory(inode))
        return -EPERM;
    if (!inode->links && inode->name[0]) /* it is not from O_TMPFILE, but has been removed */
        return -ENOENT;
    tl__sim_journal_add(&host->disk, &(struct naming){place.directory, place.name, inode}, 1);
    return 0;
}

/* Removing and moving. */

static int check_removal(const struct inode *inode, bool as_directory)
{
    if (is_directory(inode) != as_directory)
        return as_directory ? -ENOTDIR : -EISDIR;
    return list_empty(&inode->entries) ? 0 : -ENOTEMPTY;
}

int tl__sim_unlink(tl_sim_host *host, const tl_paths *args)
{
    if (args->flags & ~AT_REMOVEDIR)
        return -EINVAL;
    struct place place;
    int error = resolve(host, args->dir, args->path, &place);
    if (error || !place.inode)
        return error ? error : -ENOENT;
    if (place.is_special && args->flags)
        return !place.name[0] ? -EBUSY : place.name[1] ? -ENOTEMPTY : -EINVAL;
    if ((error = check_removal(place.inode, args->flags)))
        return error;
    tl__sim_journal_add(&host->disk, &(struct naming){place.directory, place.name, NULL}, 1);
    return 0;
}

static bool is_within(const struct inode *directory, const struct inode *ancestor)
{
    while (directory && directory != ancestor && directory->parent != directory)
        directory = directory->parent;
    return directory == ancestor;
}

static int check_rename(const struct place *from, const struct place *to, unsigned flags)
{
    bool exchanges = flags & RENAME_EXCHANGE;
    if (from->is_special || to->is_special)
        return -EBUSY;
    if (!from->inode || (exchanges && !to->inode))
        return -ENOENT;
    if (to->inode && flags & RENAME_NOREPLACE)
        return -EEXIST;
    if (to->must_be_directory && !exchanges && !is_directory(from->inode))
        return -ENOTDIR;
    if (is_within(to->directory, from->inode))
        return -EINVAL;
    if (to->inode && is_within(from->directory, to->inode))
        return exchanges ? -EINVAL : -ENOTEMPTY;
    bool replaces = to->inode && to->inode != from->inode && !exchanges;
    return replaces ? check_removal(to->inode, is_directory(from->inode)) : 0;
}

int tl__sim_rename(tl_sim_host *host, const tl_paths *args)
{
    unsigned flags = (unsigned)args->flags;
    if (flags == RENAME_WHITEOUT)
        return tl__sim_unsupported(host, "tl_rename with RENAME_WHITEOUT");
    if (flags && flags != RENAME_NOREPLACE && flags != RENAME_EXCHANGE)
        return -EINVAL;
    struct place from, to;
    int error = resolve(host, args->dir, args->path, &from);
    if (error || (error = resolve(host, args->new_dir, args->new_path, &to)) ||
        (error = check_rename(&from, &to, flags)) || from.inode == to.inode)
        return error;
    const struct naming namings[] = {
        {to.directory, to.name, from.inode},
        {from.directory, from.name, flags == RENAME_EXCHANGE ? to.inode : NULL},
    };
    tl__sim_journal_add(&host->disk, namings, 2);
    return 0;
}
