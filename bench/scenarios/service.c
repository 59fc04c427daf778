#include "bench/scenarios/service.h"

#include <thinloop/server.h>

const figure service_figure = {
    "tcp-service", "A busy server's time to reply, and a fan-out's server CPU and memory"};

void serve_on_listener(const subject *self, int listener, const tl_conn_opts *conn)
{
    tl_loop *loop = open_loop(self, 0);
    tl_server_opts opts = tl_server_make(NULL, conn);
    MUST(tl_server_adopt(tl_loop_ctx(loop), &opts, listener, NULL));
    MUST(tl_loop_run(loop));
}
