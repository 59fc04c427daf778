/* The name service, which knows every host, even one that is off. */
#include <strings.h>

#include "backends/sim/net/socket.h"

int tl__sim_look_up(tl_sim_host *host, const char *name, uint16_t port, tl_resolved *out)
{
    tl__sim_step(host->sim, host, STEP_LOOK_UP, port, hash_of_text(name));
    struct endpoint found = {mapped((struct in_addr){htonl(INADDR_LOOPBACK)}), port};
    out->count = 0;
    if (strcasecmp(name, "localhost") != 0 && strcasecmp(name, "localhost.") != 0) {
        if (tl__sim_chance(host, TL_SIM_FAILED_LOOKUP, NULL, &(struct fault){0})) {
            TELL(host->sim, "%s fails to look up %s", host->name, name);
            out->why = "the name service has failed for now";
            return -EAGAIN;
        }
        const tl_sim_host *named = tl__sim_host_named(host->sim, name);
        if (!named) {
            out->why = "no simulated host has that name";
            return -ENXIO;
        }
        found.address = named->network.address;
    }
    out->addresses[out->count++] =
        tl__sim_endpoint_address(is_ipv4(&found.address) ? AF_INET : AF_INET6, &found);
    out->why = NULL;
    return 0;
}
