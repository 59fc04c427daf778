/* The disk, as the rest of the simulator sees it. Each call takes effect at once: the driver
 * supplies the time before and after. */
#ifndef THINLOOP_BACKENDS_SIM_DISK_DISK_H
#define THINLOOP_BACKENDS_SIM_DISK_DISK_H

#include <sys/stat.h>

#include <thinloop/extension.h>

#include "backends/sim/world/world.h"

enum {
    SECTOR_SIZE = 512
};

/* power.c */

void tl__sim_disk_open(tl_sim_host *host, uint64_t size);
void tl__sim_disk_free(struct disk *disk);

/* Such as ", and loses 2 unsynced sectors of wal.3"; or empty. */
struct loss_text {
    char text[320];
};

/* Every file has been closed. */
void tl__sim_disk_cut_power(struct disk *disk, struct dice dice, struct loss_text *out);

/* files.c: the system calls of these names. */

struct file;

/* NULL if it is not on the disk. */
struct file *tl__sim_file_of(struct open_file *file);

/* For the story. */
const char *tl__sim_file_name(const struct file *file);

/* As an offset: the file's own position, which then moves. */
#define AT_POSITION INT64_C(-1)

int64_t tl__sim_read(struct file *file, const struct iovec *vectors, size_t count, int64_t offset);
int64_t tl__sim_write(struct file *file, const struct iovec *vectors, size_t count, int64_t offset);
int64_t tl__sim_file_unread(const struct file *file);
int tl__sim_sync(struct file *file);
int tl__sim_truncate(struct file *file, int64_t size);
int tl__sim_allocate(struct file *file, int mode, int64_t offset, int64_t size);
int tl__sim_lock(struct file *file, int operation);
int64_t tl__sim_list(struct file *file, int64_t position, unsigned char *records, size_t size);

/* The second half of a durable write: syncs those bytes alone. */
int tl__sim_sync_written(struct file *file, int64_t offset, size_t size);

/* paths.c: likewise. */

int tl__sim_open_path(tl_sim_host *host, const tl_paths *args);
int tl__sim_rename(tl_sim_host *host, const tl_paths *args);
int tl__sim_link(tl_sim_host *host, const tl_paths *args);
int tl__sim_unlink(tl_sim_host *host, const tl_paths *args);
int tl__sim_mkdir(tl_sim_host *host, const tl_paths *args);

/* What binding a Unix socket leaves. */
int tl__sim_make_socket_file(tl_sim_host *host, const char *path, uint64_t *inode);

/* status.c */

int tl__sim_statx(tl_sim_host *host, const tl_paths *args, struct statx *out);
int tl__sim_path_status(tl_sim_host *host, const char *path, struct stat *out);
int tl__sim_fd_status(tl_sim_host *host, int fd, struct stat *out);

#endif
