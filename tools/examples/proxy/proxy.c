/* A TCP proxy. Each client gets a connection of its own to the target, on the same loop, and the
 * two are alike: what one receives the other sends, and one that has too much to send pauses the
 * other. They know each other by id, so neither cares which of them goes first. Either may
 * speak TLS, which is only a filter in its options. */
#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "tools/examples/proxy/tls.h"
#include "tools/examples/service/service.h"

enum {
    HIGH_WATER = 256 * 1024
};

/* The payload of either connection. */
typedef struct {
    tl_conn id; /* once it is to be cut off */
    tl_conn other;
    size_t undelivered; /* once the other has failed */
    int64_t give_up_at; /* unless that changes */
    bool outbound;
    bool connecting;
} side;

static const char *target;
static proxy_filters filters;

/* The server knows only the clients, and one can be gone while its bytes still wait for the target.
 * So the server and each outbound connection hold the main loop, and the last to end quits it. */
static atomic_size_t holds = 1;
static tl_remote *main_loop;

static void let_go(void)
{
    if (atomic_fetch_sub(&holds, 1) == 1)
        tl_remote_quit(main_loop);
}

/* Megabytes can arrive before a pause takes hold. They are passed on a piece for each on_drained,
 * or they would be in memory twice. */
static void on_data(tl_ctx *ctx, void *self, tl_conn conn, tl_buffer *input)
{
    const side *from = self;
    size_t size = input->size < HIGH_WATER ? input->size : HIGH_WATER;
    int error = tl_conn_send(ctx, from->other, input->data, size);
    tl_buffer_consume(input, size);
    if (error < 0)
        tl_conn_abort(ctx, conn, error);
    else if (input->size > 0)
        tl_conn_pause(ctx, conn);
}

static void on_high_water(tl_ctx *ctx, void *self, tl_conn conn)
{
    (void)conn;
    tl_conn_pause(ctx, ((side *)self)->other);
}

static void on_drained(tl_ctx *ctx, void *self, tl_conn conn)
{
    (void)conn;
    tl_conn_resume(ctx, ((side *)self)->other);
}

/* The other direction goes on. Once both have ended, each side closes by itself. */
static void on_end(tl_ctx *ctx, void *self, tl_conn conn)
{
    (void)conn;
    tl_conn_shutdown(ctx, ((side *)self)->other);
}

static void cut_off(tl_ctx *ctx, void *self, const tl_tick *tick)
{
    (void)tick;
    tl_conn_abort(ctx, ((side *)self)->id, -ECANCELED);
}

/* A server's own deadline would end the stream with a FIN, as if it were whole. */
static void cut_off_in_a_second(tl_ctx *ctx, void *self, tl_conn conn)
{
    ((side *)self)->id = conn;
    tl_timer_opts timer = tl_timer_make(cut_off, self);
    timer.owner = conn.sub;
    int error = tl_timer_after(ctx, &timer, TL_SEC, NULL);
    if (error < 0)
        tl_conn_abort(ctx, conn, error);
}

/* A reset discards what the kernel has yet to send, too. */
static size_t count_undelivered(tl_ctx *ctx, tl_conn conn)
{
    int fd = -1;
    int64_t in_kernel = tl_get_fd(ctx, conn.sub, &fd) < 0 ? 0 : tl_socket_unacknowledged(ctx, fd);
    return tl_conn_queued(ctx, conn) + (in_kernel > 0 ? (size_t)in_kernel : 0);
}

static void cut_off_if_delivered_or_stuck(tl_ctx *ctx, void *self, const tl_tick *tick)
{
    side *left = self;
    size_t undelivered = count_undelivered(ctx, left->id);
    if (undelivered != left->undelivered)
        left->give_up_at = tl_now(ctx) + 10 * TL_SEC;
    left->undelivered = undelivered;
    if (undelivered == 0 || tl_now(ctx) >= left->give_up_at)
        cut_off(ctx, self, tick);
}

/* A failure is passed on as a reset, or a stream that was cut short would look whole. What came
 * before it, such as an error reply, goes first. No event tells of an acknowledgement. */
static void pass_on_failure(tl_ctx *ctx, side *left, tl_conn conn, int reason)
{
    left->id = conn;
    tl_timer_opts timer = tl_timer_make(cut_off_if_delivered_or_stuck, left);
    timer.owner = conn.sub;
    if (left->connecting || count_undelivered(ctx, conn) == 0 ||
        tl_timer_every(ctx, &timer, 5 * TL_MSEC, NULL) < 0)
        tl_conn_abort(ctx, conn, reason);
    else
        tl_conn_pause(ctx, conn);
}

/* A client whose handshake fails never comes here: the service logs that. */
static void log_failure(tl_ctx *ctx, const side *closed, int reason)
{
    tl_address peer;
    const char *why = tl_conn_why(ctx, &peer);
    if (why && closed->connecting)
        service_log("handshake with %s failed: %s", target, why);
    else if (why)
        service_log("TLS with %s failed: %s",
                    closed->outbound ? target : service_peer(&peer, &(tl_address_text){0}), why);
    else if (closed->connecting && tl_conn_get(ctx, closed->other))
        service_log("cannot connect to %s: %s", target,
                    reason == -ENXIO ? "no such host" : strerror(-reason));
}

static void on_close(tl_ctx *ctx, void *self, tl_conn conn, int reason)
{
    (void)conn;
    const side *closed = self;
    if (reason < 0)
        log_failure(ctx, closed, reason);
    side *left = reason < 0 ? tl_conn_get(ctx, closed->other) : NULL;
    if (left)
        pass_on_failure(ctx, left, closed->other, reason);
    if (closed->outbound)
        let_go();
}

static tl_conn_opts side_opts(tl_conn_open_fn *on_open, tl_filter *filter)
{
    tl_conn_opts opts = tl_conn_make(on_data, NULL);
    opts.size = sizeof(side);
    opts.on_open = on_open;
    opts.on_high_water = on_high_water;
    opts.on_drained = on_drained;
    opts.on_end = on_end;
    opts.on_stopping = cut_off_in_a_second;
    opts.on_close = on_close;
    opts.high_water = HIGH_WATER;
    opts.flags = TL_CONN_NODELAY;
    opts.filter = filter;
    return opts;
}

static void on_connected(tl_ctx *ctx, void *self, tl_conn conn, void *arg)
{
    (void)ctx, (void)conn, (void)arg;
    ((side *)self)->connecting = false;
}

/* What the client sends meanwhile waits in the new connection, under the same high-water mark. */
static void on_accepted(tl_ctx *ctx, void *self, tl_conn conn, void *arg)
{
    (void)arg;
    tl_conn_opts outbound = side_opts(on_connected, filters.outbound);
    tl_client_opts opts = tl_client_make(target, &outbound);
    opts.timeout_ns = 10 * TL_SEC;
    void *other = NULL;
    int error = tl_client_connect(ctx, &opts, &((side *)self)->other, &other);
    if (error < 0) {
        service_log("cannot connect to %s: %s", target, strerror(-error));
        tl_conn_abort(ctx, conn, error);
        return;
    }
    *(side *)other = (side){.other = conn, .outbound = true, .connecting = true};
    atomic_fetch_add(&holds, 1);
}

/* A client in its handshake gets no on_stopping, so with TLS the server needs a deadline. There a
 * FIN without close_notify does not pass for a whole stream. */
static void on_stop_signal(example *base)
{
    tl_server_stop(base->ctx, ((service *)base)->server, filters.inbound ? TL_SEC : TL_FOREVER);
}

static void give_up(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    (void)arg, (void)tick;
    tl_quit(ctx);
}

static void on_last_client_gone(tl_ctx *ctx, void *arg)
{
    tl_timer_opts timer = tl_timer_make(give_up, arg);
    if (tl_timer_after(ctx, &timer, TL_SEC, NULL) < 0)
        tl_quit(ctx);
    let_go();
}

/* Whether connecting to an address reaches 127.0.0.1, and listening on it serves that. */
static bool has_loopback(const char *address)
{
    static const char *const hosts[] = {"localhost:", "127.0.0.1:", "0.0.0.0:", "*:", ":"};
    for (size_t i = 0; i < sizeof hosts / sizeof *hosts; i++)
        if (strncasecmp(address, hosts[i], strlen(hosts[i])) == 0)
            return true;
    return false;
}

static bool target_is_host(const tl_address *own)
{
    tl_address_text name;
    tl_address_name(own, &name);
    return strcmp(target, name.text) == 0 || (has_loopback(target) && has_loopback(name.text));
}

/* A file has many paths, but an abstract socket has one name. */
static bool target_is_unix_socket(const tl_address *own)
{
    tl_address to;
    struct stat theirs;
    struct stat ours;
    if (own->as.any.sa_family != AF_UNIX || tl_address_parse(target, &to, NULL) < 0)
        return false;
    if (!to.as.local.sun_path[0])
        return to.size == own->size && memcmp(&to.as.local, &own->as.local, to.size) == 0;
    return stat(to.as.local.sun_path, &theirs) == 0 && stat(own->as.local.sun_path, &ours) == 0 &&
           theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino;
}

/* A host name is looked up later, for each connection. A proxy to itself would use up every fd. */
static void check_target(const tl_address *own)
{
    uint16_t port = example_destination("--to", target);
    if (port ? port == tl_address_port(own) && target_is_host(own) : target_is_unix_socket(own))
        errx(EXAMPLE_USAGE, "--to %s: that is this proxy itself", target);
}

int main(int argc, char **argv)
{
    size_t threads = 0;
    proxy_tls tls = {0};
    service proxy = {
        .base.summary = "Relays each TCP connection to another address.",
        .base.port = 7008,
        .base.options = {{.name = "to",
                          .value = "ADDRESS",
                          .help = "HOST:PORT, [IPV6]:PORT or the path of a Unix socket",
                          .text = &target,
                          .required = true},
                         {.name = "threads",
                          .value = "N",
                          .help = "relay on N more threads (default 0: on the one that accepts)",
                          .number = &threads,
                          .limit = 256},
                         {"cert", "FILE", "serve TLS, with this certificate and its chain (PEM)",
                          .text = &tls.certificate, .is_path = true},
                         {"key", "FILE", "the certificate's key, unless it is in the same file",
                          .text = &tls.key, .is_path = true},
                         {"to-tls", NULL,
                          "speak TLS to the target, and verify it as the HOST of --to",
                          .flag = &tls.to_tls},
                         {"ca", "FILE", "trust these certificates for that, and not the system's",
                          .text = &tls.roots, .is_path = true}},
        .on_stopped = on_last_client_gone,
    };
    example_parse(&proxy.base, argc, argv);
    check_target(&proxy.base.address);
    filters = proxy_make_filters(&tls, target);
    example_start(&proxy.base);

    example_check(tl_remote_acquire(proxy.base.ctx, &main_loop), "cannot share the loop");
    tl_pool *pool = NULL;
    tl_thread_opts each = tl_thread_make(tracing_join, &proxy.base.tracing);
    example_check(tl_pool_start(proxy.base.ctx, threads, &each, &pool), "cannot start the threads");
    tl_conn_opts inbound = side_opts(on_accepted, filters.inbound);
    service_listen(&proxy, &inbound, pool);
    proxy.base.on_stop = on_stop_signal;
    example_run(&proxy.base);
    example_check(tl_pool_stop(pool), "a thread's loop failed");
    tl_remote_release(main_loop);
    tl_filter_release(filters.inbound);
    tl_filter_release(filters.outbound);
    return 0;
}
