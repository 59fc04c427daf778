/* What both backends that poll a network device need to know of a socket. */
#ifndef THINLOOP_CORE_BASE_NAPI_H
#define THINLOOP_CORE_BASE_NAPI_H

#include <stdbool.h>
#include <sys/socket.h>

/* Whether its last packet came from a device that can be polled. The kernel notes that device for
 * whoever waits on the socket, and has no other way of saying so. */
static inline bool has_pollable_device(int fd)
{
    unsigned id = 0;
    return !getsockopt(fd, SOL_SOCKET, SO_INCOMING_NAPI_ID, &id, &(socklen_t){sizeof id}) && id;
}

#endif
