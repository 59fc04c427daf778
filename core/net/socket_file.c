#include "core/net/socket_file.h"

#include <string.h>
#include <sys/stat.h>

#include <thinloop/system.h>

/* Whether it has a path, which ends where the kernel takes it to. */
static bool has_path(const tl_address *address)
{
    const struct sockaddr_un *local = &address->as.local;
    if (local->sun_family != AF_UNIX)
        return false;
    size_t length = strnlen(local->sun_path, sizeof local->sun_path);
    return length && length < sizeof local->sun_path &&
           offsetof(struct sockaddr_un, sun_path) + length <= address->size;
}

tl__socket_file tl__socket_file_of(tl_ctx *ctx, const tl_address *address)
{
    struct stat status;
    if (!has_path(address) || tl_path_status(ctx, address->as.local.sun_path, &status))
        return (tl__socket_file){0};
    return (tl__socket_file){.exists = true, .device = status.st_dev, .inode = status.st_ino};
}

/* A successor may have put its own socket there, or the working directory may have changed. */
void tl__socket_file_remove(tl_ctx *ctx, tl__socket_file *file, const tl_address *address)
{
    if (!file->exists)
        return;
    file->exists = false;
    tl__socket_file now = tl__socket_file_of(ctx, address);
    if (now.exists && now.device == file->device && now.inode == file->inode)
        (void)tl_path_unlink(ctx, address->as.local.sun_path);
}
