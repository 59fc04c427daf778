/* UDP endpoints: opening and closing them, and their callbacks. */
#include <errno.h>
#include <unistd.h>

#include "tests/model/udp.h"

static struct endpoint endpoints[2];

int endpoint_number(const struct endpoint *endpoint)
{
    return (int)(endpoint - endpoints);
}

static struct endpoint *enter(const tl_ctx *ctx, void *arg, tl_udp id, const char *callback)
{
    struct endpoint *endpoint = arg;
    note("%s of endpoint %d", callback, endpoint_number(endpoint));
    enter_net_callback(ctx, NULL);
    REQUIRE(endpoint->state != NO_ENDPOINT && id.sub.bits == endpoint->id.sub.bits);
    return endpoint;
}

static void on_datagram(tl_ctx *ctx, void *arg, tl_udp id, const tl_datagram *datagram)
{
    struct endpoint *endpoint = enter(ctx, arg, id, "on_datagram");
    size_t whole = datagram->whole_size;
    EXPECT(endpoint->state, SERVING);
    EXPECT(datagram->size, (int64_t)(whole < endpoint->max_size ? whole : endpoint->max_size));
    check_datagram(&endpoint->inbound, datagram->data, datagram->size, whole);
    REQUIRE(is_same_address(datagram->source, &endpoint->partner_address));
    REQUIRE(is_same_address(datagram->destination, &endpoint->address));
    REQUIRE(is_same_address(datagram->local, &endpoint->address));
    if (one_in(3))
        send_datagram(endpoint, datagram);
    leave_net_callback();
}

/* Strays that leave as one message for GSO get one report between them. */
static void on_error(tl_ctx *ctx, void *arg, tl_udp id, int error, const tl_address *to)
{
    struct endpoint *endpoint = enter(ctx, arg, id, "on_error");
    EXPECT(endpoint->state, SERVING);
    EXPECT(error, -ECONNREFUSED);
    REQUIRE(++endpoint->errors <= endpoint->strays);
    REQUIRE(to && is_same_address(to, &endpoint->nobody));
    endpoint->error_owed = false;
    leave_net_callback();
}

static void on_drained(tl_ctx *ctx, void *arg, tl_udp id)
{
    struct endpoint *endpoint = enter(ctx, arg, id, "on_drained");
    REQUIRE(endpoint->state == SERVING && endpoint->was_full);
    EXPECT(tl_udp_queued_count(ctx, id), 0);
    endpoint->was_full = false;
    leave_net_callback();
}

/* Binds a socket to `address`, and puts the port that was picked there. */
static int bind_socket(tl_address *address)
{
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    EXPECT(bind(fd, &address->as.any, address->size) ? errno : 0, 0);
    *address = local_address(fd);
    return fd;
}

static void forget(struct endpoint *endpoint)
{
    endpoint->state = NO_ENDPOINT;
    EXPECT(close(endpoint->partner), 0);
    EXPECT(close(endpoint->nobody_fd), 0);
}

static void on_close(tl_ctx *ctx, void *arg, tl_udp id, int reason)
{
    struct endpoint *endpoint = enter(ctx, arg, id, "on_close");
    note("reason %d", reason);
    REQUIRE(reason ? reason == -ECANCELED && world.freeing : endpoint->state == CLOSING);
    EXPECT(tl_udp_close(ctx, id), -ENOENT);
    await_datagrams(endpoint);
    if (!reason)
        EXPECT(close(bind_socket(&endpoint->address)), 0);
    forget(endpoint);
    leave_net_callback();
}

/* A socket that is connected to itself keeps its port, and refuses everybody else. */
static void open_sockets(struct endpoint *endpoint)
{
    endpoint->partner_address = fresh_address(true);
    endpoint->partner = bind_socket(&endpoint->partner_address);
    endpoint->nobody = fresh_address(true);
    endpoint->nobody_fd = bind_socket(&endpoint->nobody);
    connect_socket(endpoint->nobody_fd, &endpoint->nobody);
}

static tl_udp_opts any_udp_opts(struct endpoint *endpoint)
{
    static const size_t sizes[] = {0, 0, 1, 50, 1200}, caps[] = {0, 0, 300, 2000, 20000};
    tl_udp_opts opts = tl_udp_make(&endpoint->address, on_datagram, endpoint);
    if (endpoint->peer != UNCONNECTED)
        opts.peer = endpoint->peer == TO_PARTNER ? &endpoint->partner_address : &endpoint->nobody;
    opts.on_error = on_error;
    opts.on_drained = on_drained;
    opts.on_close = on_close;
    opts.max_size = *ANY(sizes);
    opts.max_output = *ANY(caps);
    opts.flags = one_in(3) ? TL_UDP_NO_OFFLOAD : 0;
    return opts;
}

static int adopt(struct endpoint *endpoint, const tl_udp_opts *opts)
{
    int fd = bind_socket(&endpoint->address);
    if (opts->peer)
        connect_socket(fd, opts->peer);
    int error = NET_CALL(tl_udp_adopt(world.ctx, opts, fd, &endpoint->id));
    if (error)
        EXPECT(close(fd), 0);
    return error;
}

static void open_endpoint(void)
{
    struct endpoint *endpoint = ANY(endpoints);
    if (endpoint->state != NO_ENDPOINT)
        return;
    *endpoint = (struct endpoint){.state = SERVING, .address = fresh_address(true)};
    endpoint->peer = one_in(8) ? TO_NOBODY : one_in(3) ? TO_PARTNER : UNCONNECTED;
    endpoint->inbound.salt = below(100000);
    endpoint->outbound.salt = below(100000);
    open_sockets(endpoint);
    tl_udp_opts opts = any_udp_opts(endpoint);
    endpoint->max_size = opts.max_size ? opts.max_size : SIZE_MAX;
    endpoint->max_output = opts.max_output ? opts.max_output : (size_t)4 << 20;
    note("open endpoint %d: peer %d, size %zu, output %zu, flags %d", endpoint_number(endpoint),
         (int)endpoint->peer, opts.max_size, opts.max_output, (int)opts.flags);
    int error =
        one_in(4) ? adopt(endpoint, &opts) : NET_CALL(tl_udp_open(world.ctx, &opts, &endpoint->id));
    EXPECT(error, expected_error(NULL));
    if (error)
        forget(endpoint);
    else
        EXPECT(tl_udp_address(world.ctx, endpoint->id, &endpoint->address), 0);
}

static void close_endpoint(void)
{
    struct endpoint *endpoint = ANY(endpoints);
    int result = NET_CALL(tl_udp_close(world.ctx, endpoint->id));
    note("close endpoint %d: %d", endpoint_number(endpoint), result);
    if (endpoint->state == CLOSING)
        REQUIRE(result == 0 || result == -ENOENT);
    else
        EXPECT(result, endpoint->state == SERVING ? 0 : -ENOENT);
    if (!result)
        endpoint->state = CLOSING;
}

static size_t any_burst(void)
{
    return one_in(16) ? below(90) : 1 + below(3);
}

static void send_burst(void)
{
    struct endpoint *endpoint = ANY(endpoints);
    for (size_t left = endpoint->state == SERVING ? any_burst() : 1; left > 0; left--)
        send_datagram(endpoint, NULL);
}

static void receive_burst(void)
{
    struct endpoint *endpoint = ANY(endpoints);
    for (size_t left = any_burst(); left > 0; left--)
        partner_sends(endpoint);
}

void drain_partners(void)
{
    foreach (struct endpoint, endpoint, endpoints)
        drain_partner(endpoint);
}

void act_on_udp(void)
{
    static const struct action actions[] = {
        {open_endpoint, 4}, {close_endpoint, 1}, {send_burst, 10},
        {receive_burst, 8}, {drain_partners, 4},
    };
    take_action(actions, COUNT(actions));
}

static bool is_owed(const struct endpoint *endpoint)
{
    if (endpoint->state != SERVING)
        return endpoint->state == CLOSING;
    return endpoint->was_full || endpoint->error_owed ||
           endpoint->inbound.received < endpoint->inbound.sent;
}

bool udp_owed(void)
{
    foreach (struct endpoint, endpoint, endpoints)
        if (is_owed(endpoint))
            return true;
    return false;
}

bool udp_pending(void)
{
    foreach (struct endpoint, endpoint, endpoints)
        if (endpoint->outbound.received < endpoint->outbound.sent)
            return true;
    return false;
}

void close_endpoints(void)
{
    foreach (struct endpoint, endpoint, endpoints) {
        EXPECT(endpoint->state, NO_ENDPOINT);
        *endpoint = (struct endpoint){0};
    }
}
