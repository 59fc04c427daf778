/* A node of a replicated log: the leader, or one of its two followers.
 *
 * The leader sends an entry only once it is on its own disk. So a follower's entries are always the
 * start of the leader's, and one that is on any follower's disk is on a majority: it is committed.
 * docs/examples.md has the protocol. */
#ifndef REPLOG_NODE_H
#define REPLOG_NODE_H

#include <sys/queue.h>

#include "tools/examples/kv/table.h"
#include "tools/examples/replog/journal.h"

/* The leader sends an empty line this often, and a follower gives up on it after this long. */
#define HEARTBEAT_NS (250 * TL_MSEC)
#define PATIENCE_NS TL_SEC

/* Zero it, set `leader` and seed `ids`. It must outlive the loop. */
typedef struct {
    const char *leader; /* its address, or NULL if this is it */
    journal journal;
    int64_t committed; /* as far as this node knows */

    /* The leader's. */
    table ids; /* gives the number of the entry that has an id */
    LIST_HEAD(, peer) followers, waiting;

    /* A follower's. */
    tl_conn upstream;
} node;

/* Loads its entries from `folder`, and starts to lead or to follow. On failure it says why on
 * stderr. */
bool node_start(tl_ctx *ctx, node *self, const char *folder);

/* For the node's server. */
tl_conn_opts node_conn_opts(node *self);

/* Call it after tl_loop_free. */
void node_free(node *self);

#endif
