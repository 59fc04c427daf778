/* A datagram's way from one socket to others. */
#include "backends/sim/net/datagram.h"

static struct datagram *copy_of(const struct datagram *datagram)
{
    size_t size = sizeof *datagram + datagram->size;
    return memcpy(must_have(malloc(size)), datagram, size);
}

/* Takes it over. */
static void enqueue(struct socket *socket, struct link *queue, struct datagram *datagram)
{
    if (socket->udp.charged > (size_t)socket->options[RECEIVE_BUFFER]) {
        free(datagram);
        return;
    }
    socket->udp.charged += charge_for(datagram);
    list_append(queue, &datagram->link);
    notify(&socket->file, datagram->is_refusal ? TL_ERROR : TL_READ);
}

/* Only a socket that is connected, or has asked, hears of it. */
static void take_refusal(struct datagram *refusal)
{
    struct socket *socket =
        tl__sim_addressee(refusal->receiver, &tl__sim_udp, &refusal->from, &refusal->to);
    enum option option = is_ipv4(&refusal->to.address) ? QUEUES_IPV4_ERRORS : QUEUES_IPV6_ERRORS;
    bool is_queued = socket && socket->options[option];
    if (is_queued || (socket && socket->state == SOCKET_CONNECTED)) {
        socket->error = -ECONNREFUSED;
        notify(&socket->file, TL_ERROR);
    }
    if (is_queued)
        enqueue(socket, &socket->udp.errors, refusal);
    else
        free(refusal);
}

static bool is_member(const struct socket *socket, const struct in6_addr *group)
{
    for (size_t i = 0; i < socket->udp.group_count; i++)
        if (is_same_address(&socket->udp.groups[i], group))
            return true;
    return false;
}

static bool hears_group(const struct socket *socket, const struct in6_addr *group)
{
    if (!socket->options[is_ipv4(group) ? HEARS_ALL_IPV4_GROUPS : HEARS_ALL_IPV6_GROUPS])
        return is_member(socket, group);
    FOR_EACH (struct socket, any, &socket->file.host->network.sockets, of_host)
        if (any->protocol == &tl__sim_udp && is_member(any, group))
            return true;
    return false;
}

static void deliver_to_many(struct datagram *datagram)
{
    const struct endpoint *to = &datagram->to, *from = &datagram->from;
    struct socket *socket = NULL;
    while ((socket = tl__sim_next_on_port(datagram->receiver, &tl__sim_udp, to->port, socket)))
        if (tl__sim_covers(socket, &to->address) && admits(socket, from) &&
            (socket->state != SOCKET_CONNECTED || is_same_endpoint(&socket->remote, from)) &&
            (is_broadcast(&to->address) || hears_group(socket, &to->address)))
            enqueue(socket, &socket->udp.datagrams, copy_of(datagram));
    free(datagram);
}

static void launch(struct datagram *datagram);

static void arrive(struct datagram *datagram)
{
    tl_sim_host *host = datagram->receiver;
    struct socket *socket = NULL;
    if (datagram->is_refusal) {
        take_refusal(datagram);
    } else if (is_for_many(&datagram->to.address)) {
        deliver_to_many(datagram);
    } else if ((socket = tl__sim_addressee(host, &tl__sim_udp, &datagram->to, &datagram->from))) {
        enqueue(socket, &socket->udp.datagrams, datagram);
    } else {
        datagram->is_refusal = true;
        datagram->receiver = datagram->sender;
        datagram->sender = host;
        launch(datagram);
    }
}

static void on_due(struct alarm *alarm)
{
    struct datagram *datagram = container_of(alarm, struct datagram, alarm);
    tl_sim *sim = datagram->sender->sim;
    int64_t time = tl__sim_arrival_time(datagram->sender, datagram->receiver);
    if (time == NEVER) {
        datagram_free(sim, datagram);
    } else if (time > sim->now) {
        tl__sim_alarm_set(sim, alarm, time, on_due);
    } else {
        list_remove(&datagram->link);
        arrive(datagram);
    }
}

/* Each takes its own time, so they overtake one another. */
static void launch(struct datagram *datagram)
{
    tl_sim_host *from = datagram->sender, *to = datagram->receiver;
    if (from == to) {
        arrive(datagram);
        return;
    }
    list_append(&to->network.arriving, &datagram->link);
    tl__sim_alarm_set(from->sim, &datagram->alarm,
                      time_add(from->sim->now, tl__sim_travel_time(from, to)), on_due);
}

static void send_to_host(struct datagram *datagram, tl_sim_host *to)
{
    tl_sim_host *from = datagram->sender;
    datagram->receiver = to;
    if (from != to && tl__sim_chance(from, TL_SIM_LOSS, to, &(struct fault){0})) {
        TELL(from->sim, "a datagram from %s to %s is lost", from->name, to->name);
        free(datagram);
        return;
    }
    if (from != to && tl__sim_chance(from, TL_SIM_DUPLICATE, to, &(struct fault){0})) {
        TELL(from->sim, "a datagram from %s to %s is doubled", from->name, to->name);
        launch(copy_of(datagram));
    }
    launch(datagram);
}

static void send_to_many(const struct socket *socket, const struct datagram *datagram)
{
    const struct in6_addr *to = &datagram->to.address;
    bool stays_here = is_loopback(to) || is_loopback(&datagram->from.address) ||
                      (is_group(to) && socket->udp.group_interface == LOOPBACK);
    bool comes_back = stays_here || is_broadcast(to) ||
                      socket->options[is_ipv4(to) ? LOOPS_IPV4_GROUPS : LOOPS_IPV6_GROUPS];
    const tl_sim *sim = world_of(socket);
    for (size_t i = 0; i < sim->host_count; i++)
        if (sim->hosts[i] == datagram->sender ? comes_back : !stays_here)
            send_to_host(copy_of(datagram), sim->hosts[i]);
}

void tl__sim_datagram_send(const struct socket *socket, struct datagram *datagram)
{
    bool is_for_one = !is_for_many(&datagram->to.address);
    tl_sim_host *to = is_for_one ? host_at(datagram->sender, &datagram->to.address) : NULL;
    if (!is_for_one)
        send_to_many(socket, datagram);
    if (to)
        send_to_host(datagram, to);
    else
        free(datagram);
}
