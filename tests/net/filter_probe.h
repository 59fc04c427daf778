/* Probes that have the framing filter, and peers that speak its protocol by hand. */
#ifndef TESTS_NET_FILTER_PROBE_H
#define TESTS_NET_FILTER_PROBE_H

#include "tests/net/probe.h"
#include "tests/support/framing.h"

extern framing framer;

/* The filter of `framer`, which the first call makes. */
tl_filter *framing_filter(void);

/* probe_opts with that filter, and an on_close that copies tl_conn_why to `last_why`. */
tl_conn_opts filtered_opts(void);
extern char last_why[128];
void note_why(tl_ctx *ctx);

/* Plays the peer's part of the handshake. The second adopts a socket first, and returns the peer.
 */
void greet(int peer);
int open_filtered(probe *self, tl_conn_opts opts, fd_pair pair);

/* Write a frame with no body, and one of data. */
void put_frame(int peer, char kind, size_t length);
void put_data(int peer, const char *text);

/* Run fx.loop until the peer has read those. */
void expect_frame(int peer, char kind, size_t length);
void expect_data(int peer, const char *text);

#endif
