/* An echo server for datagrams. */
#ifndef TOOLS_EXAMPLES_ECHO_UDP_H
#define TOOLS_EXAMPLES_ECHO_UDP_H

#include "tools/examples/common/example.h"

/* Serves the socket that was given, or else server->address, which then has the real port. A
 * failure is reported, and exits. */
void echo_over_udp(example *server);

#endif
