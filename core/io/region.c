/* The registered region, and refusing on every backend the memory that io_uring cannot pin. */
#include <thinloop/file.h>

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "core/base/ctx.h"

/* io_uring's limit, so that it is every backend's. */
#define REGION_LIMIT ((size_t)1 << 30)

/* Not /proc/self, which describes no memory once the main thread has ended. */
#define PROC "/proc/thread-self"

/* A line of the file `maps`. */
struct mapping {
    uintptr_t start, end;
    char access[5]; /* as "rw-p", where an 's' for the 'p' means shared */
    unsigned major, minor;
};

static bool lives_in_memory(const char *filesystem)
{
    static const char *const names[] = {"tmpfs", "hugetlbfs", "ramfs", "rootfs"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strcmp(filesystem, names[i]) == 0)
            return true;
    return false;
}

/* NOLINTBEGIN(cert-err34-c): the kernel writes these numbers, and none overflows */

static bool read_mapping(FILE *maps, struct mapping *out)
{
    return fscanf(maps, "%" SCNxPTR "-%" SCNxPTR " %4s %*s %x:%x%*[^\n]", &out->start, &out->end,
                  out->access, &out->major, &out->minor) == 5;
}

/* Whether a shared mapping's pages have a file to be written back to. */
static bool is_file_backed(const struct mapping *mapping)
{
    /* Anonymous memory and memfds are on filesystems that have no device and are not mounted. */
    bool backed = mapping->major != 0;
    FILE *mounts = backed ? NULL : fopen(PROC "/mountinfo", "re");
    if (!mounts)
        return backed;
    unsigned major, minor;
    while (fscanf(mounts, "%*s %*s %u:%u", &major, &minor) == 2) {
        char word[16] = "";
        while (strcmp(word, "-") != 0 && fscanf(mounts, "%15s%*[^ \n]", word) == 1)
            continue;
        if (fscanf(mounts, "%15s%*[^\n]", word) == 1 && !major && minor == mapping->minor)
            backed = !lives_in_memory(word);
    }
    (void)fclose(mounts);
    return backed;
}

/* NOLINTEND(cert-err34-c) */

static bool can_be_pinned(const struct mapping *mapping)
{
    return mapping->access[1] == 'w' && (mapping->access[3] != 's' || !is_file_backed(mapping));
}

/* False if there is nothing wrong with the range, or no way to tell. */
static bool is_unfit(uintptr_t start, uintptr_t end)
{
    FILE *maps = fopen(PROC "/maps", "re");
    if (!maps)
        return false;
    for (struct mapping mapping; start < end && read_mapping(maps, &mapping);) {
        if (mapping.end <= start)
            continue;
        if (mapping.start > start || !can_be_pinned(&mapping))
            break;
        start = mapping.end;
    }
    bool unfit = start < end && !ferror(maps);
    (void)fclose(maps);
    return unfit;
}

static int pin(tl_ctx *ctx, void *data, size_t size)
{
    int error = ctx->backend.register_region(ctx->driver, data, size);
    /* Linux 6.1 pins no private mapping of a file, such as a program's static data, and no mixture
     * of shared and other memory. Pinning is only a saving, so such a region does without. */
    if (error == -EOPNOTSUPP || error == -EINVAL)
        return 0;
    return error == -EFAULT ? -EINVAL : error;
}

int tl_register_region(tl_ctx *ctx, void *data, size_t size)
{
    int error = check_open(ctx);
    if (error)
        return error;
    uintptr_t start = (uintptr_t)data;
    if (!data || !size || size > REGION_LIMIT || start + size < start)
        return -EINVAL;
    if (ctx->ops.has_region)
        return -EEXIST;
    if (is_unfit(start, start + size))
        return -EINVAL;
    if (ctx->backend.register_region)
        error = pin(ctx, data, size);
    ctx->ops.has_region = !error;
    return error;
}
