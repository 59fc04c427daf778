/* The ways between hosts. A host's packets to itself take no time and meet no fault. */
#include "backends/sim/net/socket.h"

enum {
    ROUTE_DICE = 0x2007e
};

void tl__sim_network_open(tl_sim_host *host)
{
    struct host_network *network = &host->network;
    list_init(&network->sockets);
    list_init(&network->named);
    list_init(&network->arriving);
    network->last_port = (uint16_t)roll(&host->dice, UINT16_MAX);
}

tl_sim_host *tl__sim_host_at(const tl_sim *sim, const struct in6_addr *address)
{
    for (size_t i = 0; i < sim->host_count; i++)
        if (is_same_address(&sim->hosts[i]->network.address, address))
            return sim->hosts[i];
    return NULL;
}

struct route *tl__sim_route(tl_sim_host *from, const tl_sim_host *to)
{
    struct host_network *network = &from->network;
    RESERVE(network->routes, network->route_capacity, (size_t)to->index + 1);
    while (network->route_count <= to->index)
        network->routes[network->route_count++] = (struct route){0};
    return &network->routes[to->index];
}

static void heal(tl_sim_host *from, const tl_sim_host *to)
{
    if (to->index < from->network.route_count)
        from->network.routes[to->index] = (struct route){0};
}

void tl__sim_routes_heal(tl_sim_host *host)
{
    for (size_t i = 0; i < host->sim->host_count; i++) {
        heal(host, host->sim->hosts[i]);
        heal(host->sim->hosts[i], host);
    }
}

/* It depends on the seed and the pair alone, and not on when they first talk. */
static int64_t least_latency(tl_sim_host *from, const tl_sim_host *to)
{
    struct route *route = tl__sim_route(from, to);
    if (unlikely(!route->latency)) {
        uint64_t pair = (uint64_t)MIN(from->index, to->index) << 16 | MAX(from->index, to->index);
        struct dice dice = {mix(mix(from->sim->opts.seed, ROUTE_DICE), pair)};
        route->latency = roll_magnitude(&dice, 32 * TL_USEC, TL_MSEC);
    }
    return route->latency;
}

int64_t tl__sim_travel_time(tl_sim_host *from, const tl_sim_host *to)
{
    int64_t least = least_latency(from, to);
    int64_t time = with_long_tail(&from->dice, least);
    struct fault delay;
    if (likely(!tl__sim_chance(from, TL_SIM_DELAY, to, &delay)))
        return time;
    TELL(from->sim, "a packet from %s to %s is %s late", from->name, to->name,
         tl__sim_span_name(delay.span, &(struct span_text){0}));
    return time_add(time, delay.span);
}

/* A clog may be healed before its time, so what it holds asks again now and then. */
int64_t tl__sim_arrival_time(tl_sim_host *from, const tl_sim_host *to)
{
    const tl_sim *sim = from->sim;
    if (from == to)
        return sim->now;
    if (!to || to->state == HOST_OFF)
        return NEVER;
    const struct route *route = tl__sim_route(from, to);
    if (route->blocked_until > sim->now)
        return NEVER;
    return route->clogged_until > sim->now
               ? MIN(route->clogged_until, sim->now + sim->opts.fault_interval_ns / 16)
               : sim->now;
}
