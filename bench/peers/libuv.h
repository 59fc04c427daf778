/* What libuv's files share. */
#ifndef BENCH_PEERS_LIBUV_H
#define BENCH_PEERS_LIBUV_H

#include <uv.h>

#include "bench/peers/peer.h"

static inline void libuv_run(void)
{
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}

/* Runs a TCP server for ever; and accepts for it, reading into the one shared buffer. */
void libuv_serve(int fd, uv_connection_cb on_connection);
uv_stream_t *libuv_accept(uv_stream_t *listener, int status, uv_read_cb on_read);

/* The parts of libuv_peer that have files of their own. */
void libuv_read_file(read_load *load);
void libuv_commit(commit_load *load);
void libuv_open_file(open_load *load);
void libuv_echo(int listener);
void libuv_reply(int listener);
void libuv_fan_out(int listener);
void libuv_send_file(const file_load *load);
void libuv_echo_datagrams(int fd);
void libuv_burst(burst_load *load);

#endif
