/* A cached file, sent whole over one connection again and again. */
#include <poll.h>
#include <unistd.h>

#include "bench/scenarios/service.h"

enum {
    FILE_BLOCKS = 256
};

static int file;
static tl_loan file_loan;

/* The sync leaves its pages cached, and keeps their writeback out of the rounds. */
static void make_file(void)
{
    file = open_scratch_file();
    for (size_t i = 0; i < scaled(FILE_BLOCKS); i++)
        fill_scratch_file(file, pattern(i), BLOCK_SIZE);
    SYS(fsync(file));
}

static void remove_file(void)
{
    close(file);
}

static void on_request(tl_ctx *ctx, void *self, tl_conn conn, tl_buffer *input)
{
    const file_load *load = self;
    for (; input->size; tl_buffer_consume(input, 1))
        MUST(tl_conn_send_file(ctx, conn, load->file, 0, load->size, &file_loan));
}

static void serve_on_thinloop(const subject *self, const file_load *load)
{
    tl_loop *loop = open_loop(self, 0);
    tl_conn_opts opts = tl_conn_make(on_request, NULL);
    opts.size = sizeof *load;
    file_loan = tl_loan_make(NULL, NULL);
    void *payload = NULL;
    MUST(tl_conn_adopt(tl_loop_ctx(loop), &opts, load->socket, NULL, &payload));
    *(file_load *)payload = *load;
    MUST(tl_loop_run(loop));
}

static void serve(const subject *self)
{
    int listener = open_listener();
    announce(port_of(listener));
    SYS(poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, -1));
    file_load load = {
        .socket = SYS(accept4(listener, NULL, NULL, SOCK_CLOEXEC)),
        .file = file,
        .size = scaled(FILE_BLOCKS) * BLOCK_SIZE,
    };
    if (self->peer)
        self->peer->send_file(&load);
    else
        serve_on_thinloop(self, &load);
}

static void fetch(int fd)
{
    send_all(fd, "?", 1);
    for (size_t i = 0; i < scaled(FILE_BLOCKS); i++)
        expect(fd, pattern(i), BLOCK_SIZE);
}

static void run(const subject *self)
{
    server s = start_server(serve, self);
    clients c = connect_clients(s, 1);
    for (;;) {
        fetch(c.fds[0]);
        meter m = meter_start(s);
        fetch(c.fds[0]);
        ROUND_DONE(meter_stop(m, scaled(FILE_BLOCKS) * BLOCK_SIZE).cpu_ns);
    }
}

void plan_send_file(void)
{
    static const figure sending = {"tcp-file", "Server CPU per byte of a cached file"};
    experiment *e = add_experiment(&(experiment){
        .metrics = {{labelled("file"), "ns", &sending}},
        .seconds = 35,
        .rounds = 5,
        .prepare = make_file,
        .clean_up = remove_file,
    });
    add_peer(e, &copy_peer, run);
    add_peer(e, &copy_64k_peer, run);
    add_peer(e, &libuv_peer, run);
    add_peer(e, &libuv_fs_peer, run);
    add_backends(e, "", run, 0);
    add_peer(e, &sendfile_peer, run);
}
