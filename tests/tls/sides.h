/* Connections with TLS on fx.loop, which record their callbacks and why they failed. */
#ifndef TESTS_TLS_SIDES_H
#define TESTS_TLS_SIDES_H

#include "tests/net/probe.h"
#include "tests/tls/pki.h"

typedef struct side side;

struct side {
    probe probe;
    char why[256];                       /* from tl_conn_why, in on_close */
    void (*then)(side *self, int event); /* at the end of each callback */
};

/* The client and the server of a pair. A test with one connection uses either. */
extern side caller, callee;

/* probe_opts, with the filter of `tls` unless that is NULL. */
tl_conn_opts tls_conn_opts(tl_tls *tls);

/* Starts a side afresh. The second gives it `pair.near` too, and returns the other end. */
void reset_side(side *self);
int adopt_side(side *self, tl_conn_opts opts, fd_pair pair);

/* Makes `caller` and `callee` of a new TCP connection. The second gives the client a name as a
 * connector would, but it is open before its handshake. */
void join(tl_tls *client, tl_tls *host);
void join_as(const char *name, tl_tls *client, tl_tls *host);

/* Runs until `to` has got the text from `from`; and has `caller` and `callee` hear each other. */
void expect_delivery(side *from, side *to, const char *text);
void expect_talk(void);

/* Closes `caller` and `callee`, which must end in order. */
void hang_up(void);

/* Runs until on_close, and checks its reason and some words of its sentence. */
#define EXPECT_FAILURE(self, error, words)                                                         \
    do {                                                                                           \
        RUN_UNTIL((self)->probe.closed);                                                           \
        EXPECT_WORDS((self)->why, words);                                                          \
        ck_assert_int_eq((self)->probe.reason, error);                                             \
    } while (0)

SSL *ssl_of(const side *self);

/* Whether the other end has shown this certificate, or with NULL none. */
bool has_met(const side *self, const certificate *identity);

/* Starts `server` with TLS, as an echo. Its on_error leaves tl_conn_why's answers here. */
void start_tls_server(tl_tls *tls, tl_pool *pool);
extern char server_why[256];
extern tl_address server_why_peer;

/* Connects to `to`, or with NULL to `server`. */
void connect_side(side *self, tl_tls *tls, const char *to);

#endif
