/* The blocking forms of the requests on files and paths. */
#ifndef THINLOOP_CORE_IO_EMULATE_DISK_H
#define THINLOOP_CORE_IO_EMULATE_DISK_H

#include <thinloop/backend.h>

#include "core/base/kernel_files.h"

enum {
    RANGE_WAITS = SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WAIT_AFTER,
    RANGE_FLAGS = RANGE_WAITS | SYNC_FILE_RANGE_WRITE,
};

int64_t tl__run_pread(const tl_request *request);
int64_t tl__run_preadv(const tl_request *request);
int64_t tl__run_pwrite(const tl_request *request);
int64_t tl__run_pwritev(const tl_request *request);
int64_t tl__run_with_flags(const tl_request *request);
int64_t tl__run_fsync(const tl_request *request);
int64_t tl__run_fdatasync(const tl_request *request);
int64_t tl__run_fallocate(const tl_request *request);
int64_t tl__run_ftruncate(const tl_request *request);
int64_t tl__run_sync_file_range(const tl_request *request);
int64_t tl__run_fadvise(const tl_request *request);
int64_t tl__run_flock(const tl_request *request);
int64_t tl__run_readdir(const tl_request *request);
int64_t tl__run_close(const tl_request *request);
int64_t tl__run_open(const tl_request *request);
int64_t tl__run_stat(const tl_request *request);
int64_t tl__run_rename(const tl_request *request);
int64_t tl__run_link(const tl_request *request);
int64_t tl__run_unlink(const tl_request *request);
int64_t tl__run_mkdir(const tl_request *request);

#endif
