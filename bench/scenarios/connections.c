#include "bench/scenarios/connections.h"

#include <stdlib.h>
#include <sys/prctl.h>

#include "bench/scenarios/client.h"

enum {
    CHURN_AT_ONCE = 16,
    WARMING_REQUESTS = 10000,
};

static void churn(server s, size_t waves)
{
    for (size_t wave = 0; wave < waves; wave++) {
        clients c = connect_clients(s, CHURN_AT_ONCE);
        exchange(c, REQUEST_SIZE, 1);
        close_clients(c);
    }
}

void churn_rounds(server with, size_t waves)
{
    clients witness = connect_clients(with, 1); /* its echo shows that the server has caught up */
    waves = scaled(waves);
    for (;;) {
        churn(with, waves / 8 + 1);
        exchange(witness, REQUEST_SIZE, 2);
        meter m = meter_start(with);
        churn(with, waves);
        exchange(witness, REQUEST_SIZE, 2);
        ROUND_DONE(meter_stop(m, waves * CHURN_AT_ONCE).cpu_ns);
    }
}

/* Traffic beforehand has touched whatever buffers the connections share. */
void idle_rounds(server_start_fn *start, const subject *self, size_t at_once, size_t waves)
{
    waves = scaled(waves);
    need_fds((waves + 1) * at_once);
    SYS(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0)); /* so that memory grows by small pages */
    server s = start(self);
    exchange(connect_clients(s, at_once), REQUEST_SIZE, scaled(WARMING_REQUESTS / at_once));
    int64_t before = server_bytes(s);
    clients *idle = NEW(clients, waves);
    for (size_t wave = 0; wave < waves; wave++) {
        idle[wave] = connect_clients(s, at_once);
        exchange(idle[wave], REQUEST_SIZE, 1);
    }
    double each = (double)(server_bytes(s) - before) / (double)(waves * at_once);
    for (size_t wave = 0; wave < waves; wave++)
        reset_clients(idle[wave]);
    free(idle);
    for (;;)
        ROUND_DONE(each);
}
