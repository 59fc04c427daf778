/* One client's connection to the NBD server. */
#ifndef TOOLS_EXAMPLES_NBD_SESSION_H
#define TOOLS_EXAMPLES_NBD_SESSION_H

#include "tools/examples/nbd/disk.h"

/* What sessions share. It must outlive the loop. */
typedef struct {
    disk disk;
    size_t sessions;
} nbd_export;

/* Serves the export on a connected socket, which on success the loop owns.
 * -EUSERS: it has as many clients as it takes. */
int nbd_serve(tl_ctx *ctx, nbd_export *export, int fd);

#endif
