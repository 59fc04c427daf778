/* What the NBD tests share: a disk, and a client's messages that owe nothing to the server. */
#ifndef TOOLS_EXAMPLES_NBD_TEST_CLIENT_H
#define TOOLS_EXAMPLES_NBD_TEST_CLIENT_H

#include <endian.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/support/fds.h"
#include "tests/support/test.h"

/* A nameless file on a real filesystem, where O_DIRECT is strict about alignment. */
static inline int make_disk(uint64_t size)
{
    const char *folder = getenv("TEST_TMPDIR");
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/disk-XXXXXX", folder ? folder : P_tmpdir);
    int fd = close_at_end(SYS(mkostemp(path, O_CLOEXEC)));
    SYS(unlink(path));
    SYS(ftruncate(fd, (off_t)size));
    return fd;
}

enum {
    OPT_EXPORT_NAME = 1,
    OPT_ABORT = 2,
    OPT_LIST = 3,
    OPT_INFO = 6,
    OPT_GO = 7,

    CMD_READ = 0,
    CMD_WRITE = 1,
    CMD_DISC = 2,
    CMD_FLUSH = 3,
    FUA = 1 << 16, /* a flag, to OR with a command */
};

typedef struct {
    uint64_t magic;
    uint32_t option, length;
} option_header;

typedef struct __attribute__((packed)) {
    uint32_t magic, command;
    uint64_t cookie, offset;
    uint32_t length;
} request_header;

typedef struct {
    uint32_t magic, error;
    uint64_t cookie;
} reply_header;

static inline option_header make_option(uint32_t option, uint32_t length)
{
    return (option_header){htobe64(0x49484156454f5054), htobe32(option), htobe32(length)};
}

static inline request_header make_request(uint32_t command, uint64_t cookie, uint64_t offset,
                                          uint32_t length)
{
    return (request_header){htobe32(0x25609513), htobe32(command), cookie, htobe64(offset),
                            htobe32(length)};
}

/* Checks a reply, and returns its cookie. */
static inline uint64_t cookie_of(const reply_header *header, uint32_t error)
{
    EXPECT(be32toh(header->magic) == 0x67446698);
    ck_assert_uint_eq(be32toh(header->error), error);
    return header->cookie;
}

#endif
