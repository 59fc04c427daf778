/* The other end of a connection, in OpenSSL alone. It works on memory, so a test decides which of
 * its bytes are sent, and when. */
#ifndef TESTS_TLS_PEER_H
#define TESTS_TLS_PEER_H

#include "tests/tls/sides.h"

typedef struct {
    SSL *ssl;
    int fd;
    char text[256]; /* the first bytes that it has decrypted */
    size_t got;
    bool patterned; /* check them against the pattern */
    bool has_close_notify;
    bool has_ended; /* its socket has, by a FIN or an error */
    int error;      /* OpenSSL's reason for its failure */
} hand_peer;

/* `ours` is the connection that it talks to. */
extern hand_peer peer;
extern side ours;

/* Which part `ours` plays. */
typedef enum {
    AS_CLIENT,
    AS_SERVER
} role;

/* For tests that run in both versions and both roles: chooses the one and returns the other. */
#define EACH_WAY 4
role choose_way(int index);

/* usual_client or usual_server. */
tl_tls *usual_tls(role part);

/* The context of the peer that faces this role. As a server, it has pki.localhost, and as a client
 * it asks for that name. It is made on first use, and a test may change it. */
SSL_CTX *peer_context(role facing);

/* Gives both ends a certificate and has both verify, so that a handshake has every message. A
 * server has another site in front of the one that the peer asks for. */
tl_tls *new_mutual(role part);

/* Has the peer neither give nor ask for sessions, so that each handshake is a full one. */
void prevent_resumption(role facing);

/* Starts the peer afresh on a socket. The second also starts `ours`, on a new TCP connection, and
 * the third goes on to the end of both handshakes. */
void start_peer(role facing, int fd);
void face_peer(role part, tl_conn_opts opts);
void open_to_peer(role part, tl_tls *tls);

/* Has a peer that is a client offer a copy of a session, unless that is NULL. */
void peer_offer(const SSL_SESSION *session);

/* Has the peer take what its socket has, and work out its answer, without sending that. */
void peer_listen(void);

/* Adds to what it has to send: data, and a close_notify. */
void peer_write(const void *data, size_t size);
void peer_say(const char *text);
void peer_say_farewell(void);

/* How much it has to send, and how much of that is its next record. */
size_t peer_unsent(void);
size_t peer_record_size(void);

/* Sends some of that, or all. */
void peer_send(size_t size);
void peer_flush(void);

/* Run the loop and the peer until `condition` holds. With the first, the peer sends nothing. */
#define LISTEN_UNTIL(condition) REPEAT_UNTIL(condition, drive(false))
#define DRIVE_UNTIL(condition) REPEAT_UNTIL(condition, drive(true))
void drive(bool may_send);

/* Has `ours` and the peer hear each other. */
void expect_talk_with_peer(void);

/* Runs until the peer's socket ends, and checks that all of its data and a close_notify came. */
void expect_farewell(size_t size);

#endif
