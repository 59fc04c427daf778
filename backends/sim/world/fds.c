#include "backends/sim/world/world.h"

bool tl__sim_fds_have_room(const tl_sim_host *host, size_t count)
{
    return host->fds.open + count <= FD_LIMIT - host->fds.withheld;
}

int tl__sim_fd_add(struct open_file *file, int lowest)
{
    struct fd_table *table = &file->host->fds;
    size_t least = lowest > FIRST_FD ? (size_t)(lowest - FIRST_FD) : 0;
    size_t index = MAX(least, table->first_vacant);
    while (index < table->count && table->files[index])
        index++;
    if (index >= FD_LIMIT - table->withheld)
        return -EMFILE;
    RESERVE(table->files, table->capacity, index + 1);
    while (table->count <= index)
        table->files[table->count++] = NULL;
    table->files[index] = file;
    table->open++;
    if (least <= table->first_vacant)
        table->first_vacant = index + 1;
    file->fd_count++;
    tl__sim_step(file->host->sim, file->host, STEP_OPEN, (int64_t)index, 0);
    return FIRST_FD + (int)index;
}

int tl__sim_fd_find(tl_sim_host *host, int fd, struct open_file **out)
{
    size_t index = (size_t)fd - FIRST_FD;
    *out = index < host->fds.count ? host->fds.files[index] : NULL;
    if (likely(*out))
        return 0;
    if (fd >= 0 && fd < FIRST_FD)
        (void)tl__sim_unsupported(host, "a call on the real fd %d", fd);
    return fd >= 0 && fd < FIRST_FD ? -EOPNOTSUPP : -EBADF;
}

int tl__sim_fd_close(tl_sim_host *host, int fd)
{
    struct open_file *file = NULL;
    int error = tl__sim_fd_find(host, fd, &file);
    if (error)
        return error;
    size_t index = (size_t)(fd - FIRST_FD);
    host->fds.files[index] = NULL;
    host->fds.open--;
    host->fds.first_vacant = MIN(host->fds.first_vacant, index);
    tl__sim_step(host->sim, host, STEP_CLOSE, (int64_t)index, 0);
    if (--file->fd_count)
        return 0;
    FOR_EACH (struct observer, observer, &file->observers, link) {
        list_remove(&observer->link);
        observer->file = NULL;
    }
    file->type->close(file);
    return 0;
}

void tl__sim_fds_close_all(tl_sim_host *host)
{
    for (size_t i = 0; i < host->fds.count; i++)
        if (host->fds.files[i])
            (void)tl__sim_fd_close(host, FIRST_FD + (int)i);
    free(host->fds.files);
    host->fds = (struct fd_table){0};
}
