/* A host's fds, and the open files that they name. */
#ifndef THINLOOP_BACKENDS_SIM_WORLD_FDS_H
#define THINLOOP_BACKENDS_SIM_WORLD_FDS_H

#include <thinloop/sim.h>

#include "backends/sim/world/basics.h"

/* The kernel's table would need 8 GiB to hold such a number, which is more than it will allocate.
 * So a stray system call gets EBADF. */
enum {
    FIRST_FD = 1 << 30,
    FD_LIMIT = 1 << 20,
};

struct open_file;

struct file_type {
    uint32_t (*poll)(const struct open_file *file); /* NULL if epoll would refuse it */
    void (*close)(struct open_file *file);          /* its last fd has gone */
};

/* The start of a socket, or of an open file on the disk. */
struct open_file {
    const struct file_type *type;
    tl_sim_host *host;
    size_t fd_count;
    int flags; /* as F_GETFL gives them */
    struct link observers;
};

/* Whoever wants to hear that a file's readiness may have changed. It does not keep the file open.
 */
struct observer {
    struct link link;
    struct open_file *file; /* NULL once that is closed */
    void (*on_change)(struct observer *self, uint32_t conditions);
};

struct fd_table {
    struct open_file **files;
    size_t count, capacity;
    size_t open;
    size_t withheld;     /* of FD_LIMIT */
    size_t first_vacant; /* none below it is */
};

static inline void open_file_init(struct open_file *file, const struct file_type *type,
                                  tl_sim_host *host, int flags)
{
    *file = (struct open_file){.type = type, .host = host, .flags = flags};
    list_init(&file->observers);
}

#define ANY_CONDITION UINT32_MAX

/* These conditions have come to hold, or there is more of what made them. */
static inline void notify(struct open_file *file, uint32_t conditions)
{
    FOR_EACH (struct observer, observer, &file->observers, link)
        observer->on_change(observer, conditions);
}

/* Whether the host may open `count` more. */
bool tl__sim_fds_have_room(const tl_sim_host *host, size_t count);

/* Gives the file the lowest number that is free and at least `lowest`, or returns -EMFILE. */
int tl__sim_fd_add(struct open_file *file, int lowest);

/* -EBADF; or -EOPNOTSUPP for a number that can only be a real fd's. */
int tl__sim_fd_find(tl_sim_host *host, int fd, struct open_file **out);

int tl__sim_fd_close(tl_sim_host *host, int fd);
void tl__sim_fds_close_all(tl_sim_host *host);

#endif
