/* A connection between two loops. detach.c makes one, and detached.c ends it. */
#ifndef THINLOOP_CORE_NET_CONN_DETACHED_H
#define THINLOOP_CORE_NET_CONN_DETACHED_H

#include "core/net/conn/conn.h"
#include "core/net/conn/parcel.h"

struct tl_detached {
    int fd;
    int error; /* that the socket has given, and will not give again; or 0 */
    output_state output;
    bool fin_counted;
    tl_buffer input;          /* from malloc */
    tl__parcel *unsent;       /* NULL if none */
    tl__filtering *filtering; /* NULL if none */
    tl_buffer wire;           /* the filter's, from malloc */
};

/* Frees all but the socket. */
void tl__detached_free(tl_detached *detached);

#endif
