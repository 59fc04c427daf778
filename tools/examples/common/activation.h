/* Socket activation: LISTEN_FDS and LISTEN_PID. */
#ifndef TOOLS_EXAMPLES_COMMON_ACTIVATION_H
#define TOOLS_EXAMPLES_COMMON_ACTIVATION_H

#include <thinloop/address.h>

/* Returns the listener or the UDP socket that this process was given, with its address, or -1 if
 * there is none. It removes the variables from the environment, and exits if they or the socket are
 * unfit. Call it before anything is opened, which could take the number of a missing socket. */
int activation_take(bool udp, tl_address *address);

#endif
