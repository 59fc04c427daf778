/* What libevent's echo servers share. */
#ifndef BENCH_PEERS_LIBEVENT_H
#define BENCH_PEERS_LIBEVENT_H

#include <event2/bufferevent.h>
#include <event2/listener.h>

/* Runs a loop for ever, which calls `accepted` with its event_base for each connection. */
void libevent_serve(int listener, evconnlistener_cb accepted);

/* Makes a new stream send back all that it reads. */
void libevent_echo(struct bufferevent *stream, bufferevent_event_cb on_event);

#endif
