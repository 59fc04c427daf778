/* libuv reads, writes and opens files on its pool of threads. It has no flag for one write, so
 * `libuv` syncs after each, and `libuv-dsync` opens the file with O_DSYNC. */
#include "bench/scenarios/files.h"

#ifdef HAVE_LIBUV
#include <stdlib.h>

#include "bench/peers/libuv.h"

static uv_fs_t reads[READ_DEPTH];

static void on_file_read(uv_fs_t *request);

static void start_read(read_load *load, size_t slot)
{
    uv_buf_t into = uv_buf_init((char *)&load->blocks[slot], READ_SIZE);
    reads[slot].data = load;
    MUST(uv_fs_read(uv_default_loop(), &reads[slot], load->fd, &into, 1, load->offsets[slot],
                    on_file_read));
}

static void on_file_read(uv_fs_t *request)
{
    size_t slot = (size_t)(request - reads);
    read_done(request->data, slot, request->result);
    uv_fs_req_cleanup(request);
    start_read(request->data, slot);
}

void libuv_read_file(read_load *load)
{
    SYS(unsetenv("UV_THREADPOOL_SIZE"));
    if (load->workers)
        SYS(setenv("UV_THREADPOOL_SIZE", labelled("%u", load->workers).text, 1));
    for (size_t slot = 0; slot < load->depth; slot++)
        start_read(load, slot);
    libuv_run();
}

static uv_fs_cb after_write;

static void start_write(uv_fs_t *request)
{
    commit_load *load = request->data;
    uv_buf_t from = uv_buf_init((char *)&load->data, sizeof load->data);
    MUST(uv_fs_write(uv_default_loop(), request, load->fd, &from, 1, load->offset, after_write));
}

static void on_durable(uv_fs_t *request)
{
    commit_done(request->data, request->result);
    uv_fs_req_cleanup(request);
    start_write(request);
}

static ssize_t written;

static void on_synced(uv_fs_t *request)
{
    if (request->result == 0)
        request->result = written;
    on_durable(request);
}

static void on_written(uv_fs_t *request)
{
    written = request->result;
    uv_fs_req_cleanup(request);
    MUST(
        uv_fs_fdatasync(uv_default_loop(), request, ((commit_load *)request->data)->fd, on_synced));
}

static void commit_with(commit_load *load, uv_fs_cb then)
{
    uv_fs_t request = {.data = load};
    after_write = then;
    start_write(&request);
    libuv_run();
}

void libuv_commit(commit_load *load)
{
    commit_with(load, on_written);
}

static void commit_with_dsync(commit_load *load)
{
    load->fd = SYS(open(load->path, O_WRONLY | O_DIRECT | O_DSYNC | O_CLOEXEC));
    commit_with(load, on_durable);
}

const peer libuv_dsync_peer = {.name = "libuv-dsync", .commit = commit_with_dsync};

static void on_opened(uv_fs_t *request);

static void start_open(uv_fs_t *request)
{
    const open_load *load = request->data;
    MUST(uv_fs_open(uv_default_loop(), request, load->path, O_RDONLY, 0, on_opened));
}

static void on_closed(uv_fs_t *request)
{
    close_done(request->data, request->result);
    uv_fs_req_cleanup(request);
    start_open(request);
}

static void on_opened(uv_fs_t *request)
{
    int fd = checked_code((int)request->result, "open");
    uv_fs_req_cleanup(request);
    MUST(uv_fs_close(uv_default_loop(), request, fd, on_closed));
}

void libuv_open_file(open_load *load)
{
    uv_fs_t request = {.data = load};
    start_open(&request);
    libuv_run();
}
#endif
