#include "tests/net/over_tls/peers.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "tests/net/probe.h"

enum {
    MOST_FDS = 8192
};

typedef struct {
    SSL *ssl;
    int fd;
    tl_buffer early; /* written during the handshake */
    tl_buffer stuck; /* the bytes of a record that the socket has not taken whole */
    size_t ahead;    /* bytes of such a record that have gone, though the test has yet to hear so */
    bool is_starting, shuts_down_early;
} peer;

certificate identity;

static SSL_CTX *context;
static BIO_METHOD *socket_method;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* over every peer */
static peer *_Atomic peers[MOST_FDS];
static atomic_int fds_end;
static pthread_t shaker;
static atomic_bool is_shaking;

ssize_t __real_read(int fd, void *data, size_t size);
ssize_t __real_write(int fd, const void *data, size_t size);
ssize_t __real_send(int fd, const void *data, size_t size, int flags);
int __real_shutdown(int fd, int how);
int __real_close(int fd);
int __real_socketpair(int domain, int type, int protocol, int ends[2]);

/* OpenSSL's own BIO would raise SIGPIPE, and take a FIN for a failure that ends writing too. */
static int receive_bytes(BIO *bio, char *data, int room)
{
    ssize_t size = recv(((peer *)BIO_get_data(bio))->fd, data, (size_t)room, MSG_DONTWAIT);
    errno = size ? errno : ECONNABORTED;
    BIO_set_retry_read(bio);
    return size > 0 ? (int)size : -1;
}

static int send_bytes(BIO *bio, const char *data, int size)
{
    BIO_set_retry_write(bio);
    return (int)__real_send(((peer *)BIO_get_data(bio))->fd, data, (size_t)size,
                            MSG_DONTWAIT | MSG_NOSIGNAL);
}

static long control(BIO *bio UNUSED, int command, long number UNUSED, void *pointer UNUSED)
{
    return command == BIO_CTRL_FLUSH;
}

static void stop_shaking(void)
{
    if (atomic_exchange(&is_shaking, false))
        EXPECT(pthread_join(shaker, NULL) == 0);
}

__attribute__((constructor(200))) static void prepare(void)
{
    identity = make_certificate((certificate_plan){.subject = "test", .names = "DNS:localhost"});
    context = SSL_CTX_new(TLS_method());
    socket_method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "peer");
    EXPECT(SSL_CTX_use_cert_and_key(context, identity.x509, identity.key, NULL, 1));
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_CTX_set_num_tickets(context, 0);
    BIO_meth_set_read(socket_method, receive_bytes);
    BIO_meth_set_write(socket_method, send_bytes);
    BIO_meth_set_ctrl(socket_method, control);
    EXPECT(atexit(stop_shaking) == 0);
}

/* As a system call would: the bytes so far, or else 0 at close_notify, or -1 with errno. */
static ssize_t transferred(const peer *self, size_t size, int result)
{
    int error = errno, kind = result > 0 ? SSL_ERROR_NONE : SSL_get_error(self->ssl, result);
    EXPECT(kind != SSL_ERROR_SSL);
    errno = error;
    return size || kind == SSL_ERROR_NONE || kind == SSL_ERROR_ZERO_RETURN ? (ssize_t)size : -1;
}

/* OpenSSL insists that a record which has not gone whole is offered again, while a test may come
 * back with fewer of the same bytes. */
static int write_record(peer *self, const char *data, size_t size)
{
    if (!self->stuck.size)
        MUST(tl_buffer_append(&self->stuck, data, size < 16 * KIB ? size : 16 * KIB));
    int result = SSL_write(self->ssl, self->stuck.data, (int)self->stuck.size);
    self->ahead = result > 0 ? (size_t)result : 0;
    tl_buffer_consume(&self->stuck, self->ahead);
    return result;
}

static ssize_t write_peer(peer *self, const char *data, size_t size)
{
    if (self->is_starting) {
        MUST(tl_buffer_append(&self->early, data, size));
        return (ssize_t)size;
    }
    size_t done = 0;
    int result = 1;
    while (done < size &&
           (self->ahead || (result = write_record(self, data + done, size - done)) > 0)) {
        size_t part = self->ahead < size - done ? self->ahead : size - done;
        self->ahead -= part;
        done += part;
    }
    return transferred(self, done, result);
}

static ssize_t read_peer(peer *self, char *data, size_t room)
{
    size_t done = 0, part = 0;
    int result = 1;
    if (self->is_starting) {
        errno = EAGAIN;
        return -1;
    }
    /* An error that is met behind some bytes would be gone by the next call. */
    while (done < room &&
           (!done || SSL_has_pending(self->ssl) || poll_now(self->fd, POLLIN) == POLLIN) &&
           (result = SSL_read_ex(self->ssl, data + done, room - done, &part)))
        done += part;
    return transferred(self, done, result);
}

static void say_farewell(peer *self)
{
    if (!self->is_starting && !(SSL_get_shutdown(self->ssl) & SSL_SENT_SHUTDOWN))
        (void)SSL_shutdown(self->ssl);
    ERR_clear_error();
}

static int shut_down(peer *self)
{
    self->shuts_down_early = self->is_starting;
    if (self->is_starting)
        return 0;
    say_farewell(self);
    return __real_shutdown(self->fd, SHUT_WR);
}

/* A handshake that meets the end of input or an error stays unfinished, for a read to meet that. */
static bool advance(peer *self)
{
    if (!self->is_starting)
        return true;
    int result = SSL_do_handshake(self->ssl);
    if (result != 1 && errno == EAGAIN)
        return false;
    self->is_starting = false;
    if (result == 1 && self->early.size)
        (void)write_peer(self, self->early.data, self->early.size);
    if (result == 1 && self->shuts_down_early)
        (void)shut_down(self);
    return true;
}

static peer *lock_peer(int fd)
{
    if (fd < 0 || fd >= MOST_FDS || !peers[fd])
        return NULL;
    pthread_mutex_lock(&lock);
    if (!peers[fd])
        pthread_mutex_unlock(&lock);
    return peers[fd];
}

static ssize_t unlock(ssize_t result)
{
    pthread_mutex_unlock(&lock);
    return result;
}

bool advance_peer(int fd)
{
    peer *self = lock_peer(fd);
    return !self || unlock(advance(self));
}

static void *shake_hands(void *arg UNUSED)
{
    for (; is_shaking; nap())
        for (int fd = 0; fd < fds_end; fd++)
            (void)advance_peer(fd);
    return NULL;
}

static void forget_peer(peer *self)
{
    peers[self->fd] = NULL;
    SSL_free(self->ssl);
    tl_buffer_free(&self->early);
    tl_buffer_free(&self->stuck);
    free(self);
}

/* A socket whose adoption has been refused may be offered again. */
void add_peer(int fd, bool is_server)
{
    peer *earlier = lock_peer(fd);
    if (earlier) {
        forget_peer(earlier);
        (void)unlock(0);
    }
    peer *self = calloc(1, sizeof *self);
    BIO *bio = BIO_new(socket_method);
    EXPECT(fd < MOST_FDS && self && bio);
    *self = (peer){.ssl = SSL_new(context), .fd = fd, .is_starting = true};
    BIO_set_data(bio, self);
    SSL_set_bio(self->ssl, bio, bio);
    (is_server ? SSL_set_accept_state : SSL_set_connect_state)(self->ssl);
    peers[fd] = self;
    fds_end = fd >= fds_end ? fd + 1 : fds_end;
}

void shake_hands_in_background(void)
{
    if (!atomic_exchange(&is_shaking, true))
        EXPECT(pthread_create(&shaker, NULL, shake_hands, NULL) == 0);
}

ssize_t __wrap_read(int fd, void *data, size_t size)
{
    peer *self = lock_peer(fd);
    return self ? unlock(read_peer(self, data, size)) : __real_read(fd, data, size);
}

ssize_t __wrap_write(int fd, const void *data, size_t size)
{
    peer *self = lock_peer(fd);
    return self ? unlock(write_peer(self, data, size)) : __real_write(fd, data, size);
}

/* An urgent byte is outside the stream, and so outside TLS. */
ssize_t __wrap_send(int fd, const void *data, size_t size, int flags)
{
    peer *self = flags & MSG_OOB ? NULL : lock_peer(fd);
    return self ? unlock(write_peer(self, data, size)) : __real_send(fd, data, size, flags);
}

int __wrap_shutdown(int fd, int how)
{
    peer *self = how == SHUT_WR ? lock_peer(fd) : NULL;
    return self ? (int)unlock(shut_down(self)) : __real_shutdown(fd, how);
}

int __wrap_close(int fd)
{
    peer *self = lock_peer(fd);
    if (!self)
        return __real_close(fd);
    struct linger linger = {0};
    (void)getsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, &(socklen_t){sizeof linger});
    if (!linger.l_onoff)
        say_farewell(self);
    forget_peer(self);
    return (int)unlock(__real_close(fd));
}

/* The two ends of a Unix pair have no addresses to find each other by. */
static struct {
    ino_t inode;
    int other;
} unix_ends[MOST_FDS];

static ino_t inode_of(int fd)
{
    struct stat status;
    return fstat(fd, &status) ? 0 : status.st_ino;
}

int __wrap_socketpair(int domain, int type, int protocol, int ends[2])
{
    int result = __real_socketpair(domain, type, protocol, ends);
    for (int i = 0; i < 2 && !result && ends[i] < MOST_FDS; i++) {
        unix_ends[ends[i]].inode = inode_of(ends[i]);
        unix_ends[ends[i]].other = ends[1 - i];
    }
    return result;
}

static bool faces(int fd, int other)
{
    struct sockaddr_in6 near = {0}, far = {0};
    return !getsockname(fd, (struct sockaddr *)&near, &(socklen_t){sizeof near}) &&
           !getpeername(other, (struct sockaddr *)&far, &(socklen_t){sizeof far}) &&
           near.sin6_family != AF_UNIX && memcmp(&near, &far, sizeof near) == 0;
}

int other_end(int fd)
{
    ino_t inode = inode_of(fd);
    for (int end = 0; inode && end < MOST_FDS; end++)
        if (unix_ends[end].inode == inode)
            return unix_ends[end].other;
    for (int other = 0; inode && other < MOST_FDS; other++)
        if (faces(fd, other) && faces(other, fd))
            return other;
    return -1;
}
