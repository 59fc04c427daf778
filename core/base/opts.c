/* Options structs that stay compatible as they grow. */
#include <errno.h>
#include <string.h>

#include <thinloop/base.h>

#include "core/base/limits.h"

int tl_opts_read(void *out, size_t size, const void *opts)
{
    size_t given = opts ? *(const size_t *)opts : 0;
    if (given < sizeof given || given > OPTS_SIZE_LIMIT)
        return -EINVAL;
    for (size_t i = size; i < given; i++)
        if (((const char *)opts)[i])
            return -E2BIG;
    if (given < size)
        memset(out, 0, size);
    memcpy(out, opts, given < size ? given : size);
    memcpy(out, &size, sizeof size);
    return 0;
}
