/* The address parser's result before any host name is looked up. */
#ifndef THINLOOP_CORE_BASE_ADDRESS_H
#define THINLOOP_CORE_BASE_ADDRESS_H

#include <thinloop/address.h>

/* The longest host name that DNS allows, with its final dot. */
enum {
    TL__HOST_LIMIT = 254
};

typedef struct {
    tl_address address;            /* unless there is a name */
    char name[TL__HOST_LIMIT + 1]; /* empty unless the host is a name */
    uint16_t port;
} tl__endpoint;

/* Returns NULL, or what is wrong with `text`. */
const char *tl__endpoint_parse(const char *text, tl__endpoint *out);

/* Sets the port of an IPv4 or IPv6 address. */
void tl__address_set_port(tl_address *address, uint16_t port);

#endif
