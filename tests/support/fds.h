/* Fds to test with. All are non-blocking and close-on-exec, and those that are still open when the
 * test ends are closed then. Any failure fails the test. */
#ifndef TESTS_SUPPORT_FDS_H
#define TESTS_SUPPORT_FDS_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>

/* Two connected ends: `near` for the loop, `far` for the test. A pipe is read at `near`. */
typedef struct {
    int near, far;
} fd_pair;

fd_pair make_socket_pair(void);
fd_pair make_datagram_pair(void);
fd_pair make_tcp_pair(void);
fd_pair make_pipe(void);

/* An eventfd, which is readable from when it is fired until it is drained. */
int make_eventfd(void);
int make_fired_eventfd(void);
void fire(int eventfd);

/* An empty regular file with no name. */
int make_file(void);

int make_dup(int fd);

/* Moves `fd` to `number`, closing what was there, and returns `number`. */
int renumber(int fd, int number);

/* A TCP listener on a free port of 127.0.0.1; its address; and a connection made to one. */
int make_listener(void);
struct sockaddr_in address_of(int fd);
int connect_to(struct sockaddr_in address);

/* A UDP socket on a free port of 127.0.0.1. */
int make_udp_socket(void);

/* A listener on a random loopback address, where no other process takes the port once it is free;
 * and whether a new listener could take an address. */
int make_private_listener(void);
bool can_bind(struct sockaddr_in address);

/* Writes all of `text`. */
void put(int fd, const char *text);

/* Reads, or writes, until that would block, and returns the number of bytes. */
size_t drain(int fd);
size_t fill(int fd);

/* Closes a TCP socket so that its peer gets a reset. */
void reset_connection(int fd);

/* What poll(2) says of `events` now; and a wait until it says something. */
int poll_now(int fd, int events);
void await_fd(int fd, int events);

bool is_open(int fd);
int open_fd_count(void);

/* Raises RLIMIT_NOFILE as far as it may, and returns how many of `wanted` more fds fit. */
int make_room_for_fds(int wanted);

/* The same, but it skips the test unless all of them fit. */
void need_room_for_fds(int wanted);

/* Has an fd from elsewhere closed when the test ends, and returns it. */
int close_at_end(int fd);
void close_marked_fds(void);

#endif
