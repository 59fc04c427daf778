/* Parsing, formatting and resolving socket addresses.
 *
 * An address is written in one of these forms:
 *
 *     127.0.0.1:80                                IPv4
 *     :80                                         every IPv4 interface
 *     [::1]:80, [fe80::1%eth0]:80                 IPv6
 *     localhost:80                                a host name
 *     /run/app.sock, ./app.sock, unix:app.sock    a Unix socket
 *     @app                                        an abstract Unix socket
 *
 * Every function except tl_resolve may be called from any thread. */
#ifndef THINLOOP_ADDRESS_H
#define THINLOOP_ADDRESS_H

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <thinloop/op.h>

TL_BEGIN_DECLS_

/* A socket address. Pass it to a system call as `&address.as.any, address.size`. */
typedef struct {
    union {
        struct sockaddr any;
        struct sockaddr_in ipv4;
        struct sockaddr_in6 ipv6;
        struct sockaddr_un local;
    } as;
    socklen_t size;
} tl_address;

/* The maximum length of an address's text, including any white space but not the final NUL. */
#define TL_ADDRESS_LIMIT 263u

/* Parses the text of a numeric or Unix socket address.
 *
 * It ignores white space around the address, and never blocks. <thinloop/address.h> lists the
 * forms. After an error, `*why` is a static phrase that says what is wrong. `why` may be NULL.
 *
 * Errors:
 *
 *     -EINVAL    The text is malformed.
 *     -ENXIO     The text is well formed, but its host is a name, which needs tl_resolve.
 *     -EMFILE    The text names an interface, and no fd was available to look the interface up. */
int tl_address_parse(const char *text, tl_address *out, const char **why);

/* A buffer that can hold the text that tl_address_name writes for any address. */
typedef struct {
    char text[128];
} tl_address_text;

/* Formats an address as text that tl_address_parse accepts.
 *
 * It writes the text to `out` and returns a pointer to it. For an address that has no such form, as
 * with an unbound Unix socket, the text is "unnamed". */
const char *tl_address_name(const tl_address *address, tl_address_text *out);

/* Returns an address's port, or 0 if the address is not IPv4 or IPv6. */
uint16_t tl_address_port(const tl_address *address);

/* The maximum number of addresses that tl_resolve keeps for a name. It keeps the best ones, except
 * that IPv4 and IPv6 each get half of the places if they need them. Further addresses are dropped
 * with no error. */
#define TL_RESOLVED_LIMIT 8u

/* The addresses that tl_resolve found. The struct needs no initialisation, and must stay valid
 * until the operation ends. */
typedef struct {
    tl_address addresses[TL_RESOLVED_LIMIT]; /* best first */
    size_t count;
    const char *why; /* after a failure, a static phrase that describes the failure */
    struct {
        char text[TL_ADDRESS_LIMIT + 1];
        uint64_t reserved[8];
    } opaque; /* private to the library */
} tl_resolved;

/* Submits an operation that resolves text to socket addresses.
 *
 * `text` is copied, and may have any form that <thinloop/address.h> lists. The subscriber does not
 * need an fd. On success, `out` holds at least one address.
 *
 * A numeric address needs no thread. Names are looked up on up to 32 threads that the loop uses for
 * nothing else, and are queued when all of those threads are busy. A cancel, a deadline, tl_delete
 * or tl_loop_free ends the operation at once and abandons the look-up. The thread keeps running
 * until getaddrinfo returns, but touches neither `out` nor the loop.
 *
 * If `text` is malformed, the call fails with -EINVAL and sets `out->why`. The errors below are
 * results of the operation.
 *
 * Errors:
 *
 *     -ENXIO                       There is no such host.
 *     -EAGAIN                      The name service failed temporarily, or no thread could be
 *                                  started.
 *     -EMFILE, -ENFILE, -ENOMEM    The look-up failed while fds or memory were short. */
int tl_resolve(tl_ctx *ctx, tl_sub sub, tl_op *op, const char *text, tl_resolved *out);

TL_END_DECLS_

#endif
