/* libuv sends a file from a worker, whenever a uv_poll_t says that the socket has room.
 *
 * `libuv-fs` does so with uv_fs_sendfile. In 1.44 that tries copy_file_range, which refuses a
 * socket, and then copies 8 KiB at a time. So `libuv` calls sendfile(2) itself, by uv_queue_work.
 */
#include "bench/scenarios/service.h"

#ifdef HAVE_LIBUV
#include <errno.h>
#include <sys/sendfile.h>

#include "bench/peers/libuv.h"

typedef void send_fn(void);

static struct {
    const file_load *load;
    send_fn *send_more;
    uv_poll_t poll;
    off_t sent;
} transfer;

static size_t unsent(void)
{
    return transfer.load->size - (size_t)transfer.sent;
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    checked_code(status, "poll");
    MUST(uv_poll_stop(poll));
    if (events & UV_READABLE) {
        if (SYS(recv(transfer.load->socket, &(char){0}, 1, 0)) == 0)
            fail("the client closed its connection");
        transfer.sent = 0;
    }
    transfer.send_more();
}

static void await_socket(void)
{
    MUST(uv_poll_start(&transfer.poll, unsent() ? UV_WRITABLE : UV_READABLE, on_ready));
}

static void call_sendfile(uv_work_t *work)
{
    (void)work;
    ssize_t count = sendfile(transfer.load->socket, transfer.load->file, &transfer.sent, unsent());
    if (count < 0 && errno != EAGAIN)
        checked_errno(count, "sendfile");
}

static void after_sendfile(uv_work_t *work, int status)
{
    (void)work, (void)status;
    await_socket();
}

static void send_by_work(void)
{
    static uv_work_t work;
    MUST(uv_queue_work(uv_default_loop(), &work, call_sendfile, after_sendfile));
}

static void after_fs_sendfile(uv_fs_t *request)
{
    if (request->result != UV_EAGAIN)
        transfer.sent += checked_code((int)request->result, "uv_fs_sendfile");
    uv_fs_req_cleanup(request);
    await_socket();
}

static void send_by_fs(void)
{
    static uv_fs_t request;
    MUST(uv_fs_sendfile(uv_default_loop(), &request, transfer.load->socket, transfer.load->file,
                        transfer.sent, unsent(), after_fs_sendfile));
}

static void serve(const file_load *load, send_fn *send_more)
{
    transfer.load = load;
    transfer.send_more = send_more;
    MUST(uv_poll_init(uv_default_loop(), &transfer.poll, load->socket));
    MUST(uv_poll_start(&transfer.poll, UV_READABLE, on_ready));
    libuv_run();
}

void libuv_send_file(const file_load *load)
{
    serve(load, send_by_work);
}

static void send_file_by_fs(const file_load *load)
{
    serve(load, send_by_fs);
}

const peer libuv_fs_peer = {.name = "libuv-fs", .send_file = send_file_by_fs};
#endif
