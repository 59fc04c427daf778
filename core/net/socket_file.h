/* The file that binding a Unix socket to a path makes, and that closing the socket leaves. */
#ifndef THINLOOP_CORE_NET_SOCKET_FILE_H
#define THINLOOP_CORE_NET_SOCKET_FILE_H

#include <sys/types.h>

#include <thinloop/address.h>

/* Zeroed, it is no file. */
typedef struct {
    bool exists;
    dev_t device;
    ino_t inode;
} tl__socket_file;

/* The file, if any, that a bind to `address` has just made. */
tl__socket_file tl__socket_file_of(tl_ctx *ctx, const tl_address *address);

/* Removes the file, unless that has been done or another has taken its place. */
void tl__socket_file_remove(tl_ctx *ctx, tl__socket_file *file, const tl_address *address);

#endif
