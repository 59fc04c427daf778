/* Hand-written servers of a file to one client. They block, and so pay for no loop at all. */
#include <sys/sendfile.h>
#include <unistd.h>

#include "bench/scenarios/service.h"

enum {
    SMALL_BUFFER = 64 * 1024,
    LARGE_BUFFER = 256 * 1024,
};

static bool await_request(const file_load *load)
{
    return SYS(recv(load->socket, &(char){0}, 1, 0)) == 1;
}

static size_t progress(int count)
{
    if (count == 0)
        fail("the file ended early");
    return (size_t)count;
}

static void copy_through(const file_load *load, size_t buffer_size)
{
    static _Alignas(4096) char buffer[LARGE_BUFFER];
    while (await_request(load)) {
        for (size_t sent = 0, size = 0; sent < load->size; sent += size) {
            size = progress(SYS(pread(load->file, buffer, buffer_size, (off_t)sent)));
            send_all(load->socket, buffer, size);
        }
    }
}

static void copy_by_large_pieces(const file_load *load)
{
    copy_through(load, LARGE_BUFFER);
}

static void copy_by_small_pieces(const file_load *load)
{
    copy_through(load, SMALL_BUFFER);
}

static void send_file(const file_load *load)
{
    while (await_request(load))
        for (off_t sent = 0; (size_t)sent < load->size;)
            progress(SYS(sendfile(load->socket, load->file, &sent, load->size - (size_t)sent)));
}

const peer copy_peer = {.name = "copy", .send_file = copy_by_large_pieces};
const peer copy_64k_peer = {.name = "copy-64k", .send_file = copy_by_small_pieces};
const peer sendfile_peer = {.name = "sendfile", .send_file = send_file};
