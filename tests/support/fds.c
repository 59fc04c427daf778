#include "tests/support/fds.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/support/test.h"

enum {
    STREAM = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC,
    DATAGRAM = SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC,
    MAX_FDS = 1 << 18,
    SPARE_FDS = 64
};

/* Each slot has its fd plus one, since a simulated fd is too large to be an index. */
static atomic_int marked[MAX_FDS];
static atomic_int marked_end;

int close_at_end(int fd)
{
    EXPECT(fd >= 0);
    int slot = fd % MAX_FDS, before = atomic_exchange(&marked[slot], fd + 1);
    EXPECT(!before || before == fd + 1);
    for (int end = marked_end; end <= slot;)
        if (atomic_compare_exchange_weak(&marked_end, &end, slot + 1))
            break;
    return fd;
}

void close_marked_fds(void)
{
    for (int slot = 0, mark; slot < marked_end; slot++)
        if ((mark = atomic_exchange(&marked[slot], 0)))
            close(mark - 1);
}

static fd_pair make_unix_pair(int type)
{
    int ends[2];
    SYS(socketpair(AF_UNIX, type, 0, ends));
    return (fd_pair){close_at_end(ends[0]), close_at_end(ends[1])};
}

fd_pair make_socket_pair(void)
{
    return make_unix_pair(STREAM);
}

fd_pair make_datagram_pair(void)
{
    return make_unix_pair(DATAGRAM);
}

fd_pair make_tcp_pair(void)
{
    int listener = make_listener();
    int far = connect_to(address_of(listener));
    await_fd(listener, POLLIN);
    int near = close_at_end(SYS(accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)));
    SYS(close(listener));
    return (fd_pair){near, far};
}

fd_pair make_pipe(void)
{
    int ends[2];
    SYS(pipe2(ends, O_NONBLOCK | O_CLOEXEC));
    return (fd_pair){close_at_end(ends[0]), close_at_end(ends[1])};
}

int make_eventfd(void)
{
    return close_at_end(SYS(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)));
}

int make_fired_eventfd(void)
{
    int fd = make_eventfd();
    fire(fd);
    return fd;
}

void fire(int eventfd)
{
    SYS(eventfd_write(eventfd, 1));
}

int make_file(void)
{
    return close_at_end(SYS(memfd_create("test", MFD_CLOEXEC)));
}

int make_dup(int fd)
{
    return close_at_end(SYS(fcntl(fd, F_DUPFD_CLOEXEC, 0)));
}

int renumber(int fd, int number)
{
    if (fd != number) {
        SYS(dup3(fd, number, O_CLOEXEC));
        SYS(close(fd));
    }
    return close_at_end(number);
}

static int bind_to(uint32_t host, int type)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(host)}};
    int fd = close_at_end(SYS(socket(AF_INET, type, 0)));
    SYS(bind(fd, (struct sockaddr *)&address, sizeof address));
    return fd;
}

int make_udp_socket(void)
{
    return bind_to(INADDR_LOOPBACK, DATAGRAM);
}

static int listen_on(uint32_t host)
{
    int fd = bind_to(host, STREAM);
    SYS(listen(fd, SOMAXCONN));
    return fd;
}

int make_listener(void)
{
    return listen_on(INADDR_LOOPBACK);
}

int make_private_listener(void)
{
    uint32_t bits = 0;
    SYS(getentropy(&bits, sizeof bits));
    return listen_on(INADDR_LOOPBACK | (bits & 0x7ffffe) | 0x100);
}

struct sockaddr_in address_of(int fd)
{
    struct sockaddr_in address = {0};
    socklen_t size = sizeof address;
    SYS(getsockname(fd, (struct sockaddr *)&address, &size));
    return address;
}

int connect_to(struct sockaddr_in address)
{
    int fd = close_at_end(SYS(socket(AF_INET, STREAM, 0)));
    EXPECT(connect(fd, (struct sockaddr *)&address, sizeof address) == 0 || errno == EINPROGRESS);
    await_fd(fd, POLLOUT);
    return fd;
}

bool can_bind(struct sockaddr_in address)
{
    int fd = SYS(socket(AF_INET, STREAM, 0));
    bool bound = bind(fd, (struct sockaddr *)&address, sizeof address) == 0;
    SYS(close(fd));
    return bound;
}

void put(int fd, const char *text)
{
    EXPECT(SYS(write(fd, text, strlen(text))) == (int)strlen(text));
}

size_t drain(int fd)
{
    char bytes[16384];
    size_t total = 0;
    for (ssize_t got; (got = read(fd, bytes, sizeof bytes)) > 0;)
        total += (size_t)got;
    return total;
}

size_t fill(int fd)
{
    static const char bytes[16384];
    size_t total = 0;
    for (ssize_t sent; (sent = write(fd, bytes, sizeof bytes)) > 0;)
        total += (size_t)sent;
    EXPECT(errno == EAGAIN);
    return total;
}

void reset_connection(int fd)
{
    struct linger at_once = {.l_onoff = 1};
    SYS(setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once));
    SYS(close(fd));
}

static int poll_for(int fd, int events, int timeout_ms)
{
    struct pollfd entry = {.fd = fd, .events = (short)events};
    SYS(TEMP_FAILURE_RETRY(poll(&entry, 1, timeout_ms)));
    return entry.revents;
}

int poll_now(int fd, int events)
{
    return poll_for(fd, events, 0);
}

void await_fd(int fd, int events)
{
    EXPECT(poll_for(fd, events, (int)(patience_ns() / 1000000)) != 0);
}

bool is_open(int fd)
{
    return fcntl(fd, F_GETFD) >= 0;
}

int open_fd_count(void)
{
    DIR *fds = opendir("/proc/self/fd");
    EXPECT(fds != NULL);
    int count = -1; /* for the directory's own */
    for (const struct dirent *entry; (entry = readdir(fds));)
        count += entry->d_name[0] != '.';
    SYS(closedir(fds));
    return count;
}

int make_room_for_fds(int wanted)
{
    int reserved = open_fd_count() + SPARE_FDS;
    rlim_t needed = (rlim_t)wanted + (rlim_t)reserved;
    struct rlimit limit;
    SYS(getrlimit(RLIMIT_NOFILE, &limit));
    if (limit.rlim_max < needed && setrlimit(RLIMIT_NOFILE, &(struct rlimit){needed, needed}) == 0)
        return wanted;
    limit.rlim_cur = limit.rlim_max;
    SYS(setrlimit(RLIMIT_NOFILE, &limit));
    return limit.rlim_cur < needed ? (int)limit.rlim_cur - reserved : wanted;
}

void need_room_for_fds(int wanted)
{
    if (make_room_for_fds(wanted) < wanted)
        skip("RLIMIT_NOFILE has no room for %d fds", wanted);
}
