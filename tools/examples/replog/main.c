#include <stdlib.h>
#include <sys/random.h>

#include "tools/examples/replog/node.h"
#include "tools/examples/service/service.h"

int main(int argc, char **argv)
{
    static service replog;
    static node self;
    const char *folder = NULL;
    replog.base = (example){
        .summary = "One of the three nodes of a replicated log. Send the leader APPEND ID TEXT,\n"
                   "and any node READ NUMBER.",
        .port = 7000,
        .options = {{.name = "dir",
                     .value = "PATH",
                     .help = "keep this node's entries in this directory",
                     .text = &folder,
                     .is_path = true,
                     .required = true},
                    {.name = "follow",
                     .value = "ADDRESS",
                     .help = "be a follower of the leader at this address",
                     .text = &self.leader}},
    };
    example_parse(&replog.base, argc, argv);
    if (self.leader)
        example_destination("--follow", self.leader);
    example_start(&replog.base);
    if (getentropy(&self.ids.seed, sizeof self.ids.seed) < 0)
        err(EXIT_FAILURE, "cannot seed the table");
    if (!node_start(replog.base.ctx, &self, folder))
        return EXIT_FAILURE;

    tl_conn_opts peers = node_conn_opts(&self);
    service_listen(&replog, &peers, NULL);
    example_run(&replog.base);
    node_free(&self);
    return self.journal.error ? EXIT_FAILURE : EXIT_SUCCESS;
}
