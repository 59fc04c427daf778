/* One simulated host sends another a datagram. It is both C and C++. */
#include <thinloop/sim.h>
#include <thinloop/thinloop.h>

static void on_datagram(tl_ctx *ctx, void *arg, tl_udp udp, const tl_datagram *datagram)
{
    (void)ctx, (void)arg, (void)udp;
    printf("got %.*s\n", (int)datagram->size, datagram->data);
}

static int start(tl_loop *loop, void *peer_text)
{
    tl_address own, peer;
    tl_udp udp;
    tl_address_parse("0.0.0.0:7", &own, NULL);
    tl_udp_opts opts = tl_udp_make(&own, on_datagram, NULL);
    int error = tl_udp_open(tl_loop_ctx(loop), &opts, &udp);
    if (error || !peer_text)
        return error;
    tl_address_parse((const char *)peer_text, &peer, NULL);
    return tl_udp_send_to(tl_loop_ctx(loop), udp, "x", 1, &peer, NULL);
}

int main(void)
{
    static char first[] = "10.0.0.1:7";
    tl_sim *sim = NULL;
    tl_sim_opts world = tl_sim_make(1);
    world.without = TL_SIM_ALL_FAULTS;
    tl_sim_host_opts a = tl_sim_host_make("a", start, NULL);
    tl_sim_host_opts b = tl_sim_host_make("b", start, first);
    return tl_sim_new(&world, &sim) || tl_sim_host_add(sim, &a, NULL) ||
           tl_sim_host_add(sim, &b, NULL) || tl_sim_run(sim, TL_SEC) || tl_sim_free(sim);
}
