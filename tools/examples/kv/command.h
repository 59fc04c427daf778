/* The commands, with Redis's replies. */
#ifndef KV_COMMAND_H
#define KV_COMMAND_H

#include "tools/examples/kv/channels.h"

/* The commands between a MULTI and its EXEC. */
typedef struct {
    bool open;
    bool spoiled; /* one was refused, so none will run */
    size_t count;
    tl_buffer requests;
    tl_buffer messages; /* that it publishes to its own client, which follow the reply to EXEC */
} transaction;

/* How one client's messages reach the other subscribers. */
typedef struct courier courier;
struct courier {
    /* Sends `head`, `payload` and a line's end, and returns to how many. */
    size_t (*send)(courier *self, const channel *to, span head, span payload);
};

/* What the commands see of the log's rewriting. */
typedef struct rewrite_control rewrite_control;
struct rewrite_control {
    void (*start)(rewrite_control *self); /* unless one is running */
    bool running;
    bool last_failed;
    size_t completed;
};

/* What one client's commands act on. Set the first seven, and zero the rest. */
typedef struct {
    table *keys;
    channel_set *channels;
    courier *courier;         /* may be NULL if no other client has these channels */
    tl_buffer *records;       /* gets a record of each change; NULL without a log */
    rewrite_control *rewrite; /* NULL without one too */
    tl_buffer *replies;       /* gets one reply for each command, but for HTTP */
    size_t reply_limit;       /* once `replies` is larger, EXEC leaves its own unfinished */
    bool resp3;               /* the client has asked for version 3 of the protocol */
    bool quit;                /* it is to be closed: after such an EXEC, QUIT, or a line of HTTP */
    transaction multi;
    subscriber subscriber;
} command_env;

/* Runs the command that `args[0]` names, in any case. `count` is at least 1. */
void command_run(command_env *env, const span *args, size_t count);

/* Forgets the transaction, if there is one, and frees its memory. */
void command_discard(command_env *env);

#endif
