/* The TCP suites play their peers with plain sockets. The linker routes their reads and writes
 * through here, where OpenSSL speaks TLS on those that have been named as peers.
 *
 * A peer's shutdown and close send close_notify. Its read fails with ECONNABORTED at a FIN that
 * comes without one. */
#ifndef TESTS_NET_OVER_TLS_PEERS_H
#define TESTS_NET_OVER_TLS_PEERS_H

#include <stdbool.h>

#include "tests/tls/certificates.h"

/* Self-signed, for localhost, and made before the tests are forked. */
extern certificate identity;

/* What is written to it before its handshake is over follows that. */
void add_peer(int fd, bool is_server);

/* Takes a step of a peer's handshake, and returns whether that is over. The second has a thread do
 * that for every peer from now on. */
bool advance_peer(int fd);
void shake_hands_in_background(void);

/* The other end of a connected socket, if this process has it. Otherwise -1. */
int other_end(int fd);

#endif
