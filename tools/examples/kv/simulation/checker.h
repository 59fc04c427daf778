/* Clients that check each of kv's replies against all that they have been told before. */
#ifndef KV_SIMULATION_CHECKER_H
#define KV_SIMULATION_CHECKER_H

#include <thinloop/sim.h>
#include <thinloop/thinloop.h>

enum {
    CLIENTS = 3,
    KEYS = 4,          /* of each client, which no other touches */
    PIPELINE = 6,      /* the most requests that it sends at once */
    MOST_DOUBTS = 128, /* about one key */
};

/* A value is known by its version, from which its bytes follow. */
typedef struct {
    int version; /* 0 for no value */
    int until;   /* it may yet be written, by that run of kv or an earlier one; or 0 */
} possibility;

/* The values that a key may have: the last that was seen, and those of unanswered writes. */
typedef struct {
    possibility all[MOST_DOUBTS + 2 * PIPELINE];
    int count;
} key_model;

typedef struct {
    enum {
        GET,
        SET,
        DEL,
        INCR,
        REWRITE,
    } command;
    int key, version;
    int64_t least; /* for INCR: the highest count that anybody had been told as it was sent */
} question;

typedef struct checker checker;

typedef struct {
    checker *checker;
    int number;
    key_model keys[KEYS];
    int last_version;
    tl_conn conn;
    int run; /* of kv, that the connection is with */
    question asked[PIPELINE];
    int asked_count, answered_count;
    bool is_auditing, has_audited; /* at the end */
} checking_client;

/* Zero it. It is the scenario's, so no crash takes it away. */
struct checker {
    int runs;             /* of kv so far, which counts them */
    int64_t count, incrs; /* the highest that a client has been told, and how many were sent */
    bool is_ending;       /* each client is to read its keys once more, and stop */
    checking_client clients[CLIENTS];
};

/* The program of the clients' host, given the checker. They connect to kv:6379. */
int checker_start(tl_loop *loop, void *arg);

/* A tl_sim_condition_fn: whether they have all stopped. */
bool checker_is_done(void *arg);

#endif
