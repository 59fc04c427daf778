/* libuv's UDP, in each way that could be its best:
 *
 *     libuv        uv_udp_try_send, and a recvmsg for each datagram
 *     libuv-mmsg   the same with UV_UDP_RECVMMSG, as those below have
 *     libuv-queue  uv_udp_send, whose queue leaves by sendmmsg
 *     libuv-gso    UDP_SEGMENT, which libuv does not know of, set on its socket */
#include "bench/scenarios/udp.h"

#ifdef HAVE_LIBUV
#include <netinet/udp.h>

#include "bench/peers/libuv.h"

enum {
    MMSG_WIDTH = 20 /* the most that libuv receives at once, into a block each */
};

static uv_udp_t sender, receiver;

static void lend_blocks(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer)
{
    (void)handle, (void)suggested;
    static char shared[MMSG_WIDTH * BLOCK_SIZE];
    *buffer = (uv_buf_t){shared, sizeof shared};
}

static void open_socket(uv_udp_t *udp, int fd, unsigned flags)
{
    MUST(uv_udp_init_ex(uv_default_loop(), udp, flags));
    MUST(uv_udp_open(udp, fd));
}

static void receive_for_ever(int fd, unsigned flags, uv_udp_recv_cb on_receive)
{
    open_socket(&receiver, fd, flags);
    MUST(uv_udp_recv_start(&receiver, lend_blocks, on_receive));
    libuv_run();
}

static void on_echo_request(uv_udp_t *udp, ssize_t size, const uv_buf_t *buffer,
                            const struct sockaddr *from, unsigned flags)
{
    (void)flags;
    if (checked_code((int)size, "recvmsg") > 0)
        MUST(uv_udp_try_send(udp, &(uv_buf_t){buffer->base, (size_t)size}, 1, from));
}

void libuv_echo_datagrams(int fd)
{
    receive_for_ever(fd, 0, on_echo_request);
}

static void echo_with_mmsg(int fd)
{
    receive_for_ever(fd, UV_UDP_RECVMMSG, on_echo_request);
}

typedef void send_fn(uv_buf_t bytes);

static void try_send(uv_buf_t bytes)
{
    MUST(uv_udp_try_send(&sender, &bytes, 1, NULL));
}

static uv_udp_send_t *spare_requests; /* linked through `data` */

static void on_sent(uv_udp_send_t *request, int status)
{
    checked_code(status, "uv_udp_send");
    request->data = spare_requests;
    spare_requests = request;
}

static void queue_send(uv_buf_t bytes)
{
    uv_udp_send_t *request = spare_requests ? spare_requests : NEW(uv_udp_send_t, 1);
    spare_requests = request->data;
    MUST(uv_udp_send(request, &sender, &bytes, 1, NULL, on_sent));
}

typedef struct {
    burst_load *load;
    send_fn *send;
    size_t send_size;
    unsigned receive_flags;
} burster;

static void send_burst(const burster *b)
{
    for (size_t offset = 0; offset < BURST_SIZE; offset += b->send_size)
        b->send((uv_buf_t){(char *)b->load->burst + offset, b->send_size});
}

static void on_datagram(uv_udp_t *udp, ssize_t size, const uv_buf_t *buffer,
                        const struct sockaddr *from, unsigned flags)
{
    (void)from, (void)flags;
    const burster *b = udp->data;
    if (checked_code((int)size, "recvmsg") > 0 &&
        datagram_received(b->load, buffer->base, (size_t)size))
        send_burst(b);
}

static void burst_for_ever(burster b)
{
    open_socket(&sender, b.load->sender, 0);
    send_burst(&b);
    receiver.data = &b;
    receive_for_ever(b.load->receiver, b.receive_flags, on_datagram);
}

void libuv_burst(burst_load *load)
{
    burst_for_ever((burster){load, try_send, DATAGRAM_SIZE, 0});
}

static void burst_with_mmsg(burst_load *load)
{
    burst_for_ever((burster){load, try_send, DATAGRAM_SIZE, UV_UDP_RECVMMSG});
}

static void burst_by_queue(burst_load *load)
{
    burst_for_ever((burster){load, queue_send, DATAGRAM_SIZE, UV_UDP_RECVMMSG});
}

static void burst_with_gso(burst_load *load)
{
    need_offload(load->sender, UDP_SEGMENT, DATAGRAM_SIZE);
    burst_for_ever((burster){load, try_send, RUN_SIZE, UV_UDP_RECVMMSG});
}

const peer libuv_mmsg_peer = {
    .name = "libuv-mmsg", .echo_datagrams = echo_with_mmsg, .burst = burst_with_mmsg};
const peer libuv_queue_peer = {.name = "libuv-queue", .burst = burst_by_queue};
const peer libuv_gso_peer = {.name = "libuv-gso", .burst = burst_with_gso};
#endif
