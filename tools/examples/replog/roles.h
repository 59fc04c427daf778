/* What node.c asks of leader.c and follower.c. */
#ifndef REPLOG_ROLES_H
#define REPLOG_ROLES_H

#include "tools/examples/replog/node.h"

enum {
    MOST_QUEUED = 65536 /* for one peer, before it must read */
};

/* Whoever has connected to this node: a client, or a follower. */
typedef struct peer {
    node *node;
    tl_conn conn;
    enum {
        ASKING,
        WAITING, /* and paused, until its entry is committed */
        FOLLOWING,
    } state;
    int64_t number; /* of the entry that it waits for, or of the last that it has been sent */
    int64_t waits_until;
    bool is_inside_line;
    LIST_ENTRY(peer) link;
} peer;

/* Sends it an error, and closes its connection. */
void peer_refuse(tl_ctx *ctx, const peer *from, const char *why);

int leader_start(tl_ctx *ctx, node *self);

/* The requests that only a leader takes. Each returns NULL, or what is wrong with `words`. */
const char *leader_append(tl_ctx *ctx, peer *from, span words);
const char *leader_follow(tl_ctx *ctx, peer *from, span words);
const char *leader_have(tl_ctx *ctx, peer *from, span words);

/* Sends a follower what it lacks, as far as its connection has room. */
void leader_catch_up(tl_ctx *ctx, peer *follower);

void leader_forget(tl_ctx *ctx, peer *gone);

int follower_start(tl_ctx *ctx, node *self);

#endif
