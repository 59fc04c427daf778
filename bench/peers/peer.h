/* What thinloop is compared with.
 *
 * A scenario owns its load: it makes the work, times it and checks it, by the same code for every
 * subject. A peer only connects a load to its loop and runs that loop for ever. */
#ifndef BENCH_PEERS_PEER_H
#define BENCH_PEERS_PEER_H

#include "bench/harness/plan.h"

typedef struct dispatch_load dispatch_load;
typedef struct post_load post_load;
typedef struct rearm_load rearm_load;
typedef struct lateness_load lateness_load;
typedef struct read_load read_load;
typedef struct commit_load commit_load;
typedef struct open_load open_load;
typedef struct file_load file_load;
typedef struct burst_load burst_load;

struct peer {
    const char *name;
    const char *lacks; /* the package that the build did not find; then there are no functions */
    void (*dispatch)(dispatch_load *load);
    void (*post)(post_load *load);
    void (*rearm)(rearm_load *load);
    void (*lateness)(lateness_load *load);
    void (*read_file)(read_load *load);
    void (*commit)(commit_load *load);
    void (*open_file)(open_load *load);
    void (*echo)(int listener); /* which is non-blocking, and has TCP_NODELAY to hand down */
    void (*reply)(int listener);
    void (*fan_out)(int listener);
    void (*send_file)(const file_load *load);
    void (*echo_datagrams)(int fd); /* which is bound and non-blocking */
    void (*burst)(burst_load *load);
};

/* Written here. */
extern const peer bare_peer, bare_spin_peer, hash1_peer, hash3_peer, locked_queue_peer;
extern const peer liburing_peer, liburing_edge_peer, liburing_op_peer, liburing_spin_peer;
extern const peer copy_peer, copy_64k_peer, sendfile_peer, bare_udp_peer, offload_peer;

/* Libraries. */
extern const peer libev_peer, libevent_peer, libuv_peer, libuv_write_peer, libuv_spin_peer;
extern const peer libuv_dsync_peer, libuv_fs_peer, libuv_mmsg_peer, libuv_queue_peer,
    libuv_gso_peer;

/* Those whose `echo` speaks TLS. libevent_tls_peer takes only one record at a time. */
extern const peer openssl_peer, libevent_tls_peer, libevent_tls_bulk_peer;

static inline void add_peer(experiment *to, const peer *added, subject_fn *run)
{
    add_subject(to, (subject){labelled("%s", added->name), run, .peer = added});
}

#endif
