/* The model of the TCP layer.
 *
 * A link is one stream between two ends. An end is a connection of the library's, or a raw socket
 * that the program drives itself. Both directions carry one known sequence of bytes, so an end
 * accounts for every byte with a few counts. */
#ifndef TESTS_MODEL_NET_H
#define TESTS_MODEL_NET_H

#include "tests/model/model.h"

#define LARGEST_SEND ((size_t)1300 * 1024) /* more than one write takes */

/* What the model has of a tl_conn. */
struct conn {
    tl_conn id;
    tl_conn_opts opts; /* with no cap left as zero */
    void *payload;
    tl_sender sender;
    tl_producer *producer;
    struct client *client; /* that stays connected, if this is its connection */
    tl_buffer moved;       /* input that on_data has taken for itself, */
    uint64_t moved_from;   /* from this position */
    uint64_t consumed;     /* of the bytes received */
    uint64_t drained;      /* the bytes sent, as of the last on_drained */
    uint64_t posted;       /* bytes that the sender has yet to queue */
    uint64_t unread_since; /* the turn since which input has waited, or 0 */
    uint64_t died;         /* the turn in which its id was found dead */
    uint64_t closed;       /* the turn of its on_close */
    uint64_t produced;     /* bytes that count as sent, and that the producer has yet to queue */
    uint64_t adopted_with; /* the bytes sent when it was adopted, which no cap of its own bounds */
    uint64_t filter_held;  /* its filter may have held the input up to here through a pause */
    uint64_t flush_from;   /* TL_CONN_FLUSH must write the byte at this position, */
    uint64_t flush_after;  /* after the callback with this number, unless that is 0 */
    size_t read_ahead;     /* input that it may have taken in before it was detached */
    int64_t heard_at;      /* the receive timeout was last restarted no earlier than this */
    int messages;          /* of the sender's and the producer's, on their way */
    int abort_reason;      /* or 0 */
    bool is_client, opened, paused, shutting, closing;
    bool resumed;              /* since on_data last came */
    bool may_repeat;           /* it has been resumed since on_data last came with nothing new */
    bool echoes;               /* it sends little but its own input */
    bool high, high_water_due; /* since the last on_drained */
    bool relayed;              /* another connection's on_high_water has paused it */
    bool may_have_finished;    /* during a pause, so that no on_end need come */
    int sender_messages;       /* the sender's part of `messages` */
    int detach_awaits; /* the first of those, which were posted before a detach was asked for */
    bool told_to_stop, detaching;
    bool producer_posted;    /* its task is on the way to the loop */
    bool producer_closed;    /* tl_producer_close has succeeded */
    bool overflowed;         /* on_data left more than max_input */
    bool paused_when_broken; /* so a reset may cost it input */
};

struct end {
    enum {
        CLOSED,
        UNACCEPTED,
        DETACHED,
        OPEN,
        CONN_DYING /* a connection whose id is dead, before its on_close */
    } state;
    struct link *link;
    struct end *peer;
    uint64_t sent;     /* bytes that a send has accepted */
    uint64_t arrived;  /* those of them that are known to be in the peer's kernel */
    uint64_t received; /* bytes that a read, or on_data, has shown */
    bool ended;        /* it has asked for its FIN to follow its output */
    bool cut;          /* it closed in a way that may have discarded output or reset the peer */
    bool has_reset;    /* and a reset is sure to have reached the peer */
    bool vanished;     /* its listener closed in mid-handshake, perhaps, which TCP may not tell */
    bool sent_in_vain; /* it sent after the peer had closed */
    bool sent_short_file;       /* so the rest of its output can never arrive */
    bool admitted, turned_away; /* by on_accept */
    bool saw_end, saw_error;
    bool is_raw;
    bool refuses; /* a raw end that is bound and does not listen */
    int fd;       /* a raw end's socket, or its listener while it is UNACCEPTED */
    tl_detached *detached;
    struct conn conn;
};

struct link {
    struct end ends[2];         /* the one that connected, and the one that accepted */
    struct server *server;      /* that accepts it, if any, until that is dropped */
    struct server *predecessor; /* that had the listener before, and may have accepted it */
    tl_address from;            /* of a raw end that connected */
    uint64_t serial;
    int64_t made_at; /* by the loop's time, which idle timeouts count from */
    size_t salt;     /* where its bytes begin in the sequence */
    bool is_tcp;
    bool is_reserved;       /* for a client's try, though both ends are closed */
    bool is_slow;           /* a raw end reads only while the program settles */
    bool has_small_buffers; /* in its sockets */
};

struct server {
    tl_server id;
    tl_address address;
    tl_conn_opts opts;
    size_t max_conns;
    int64_t earliest_deadline, latest_deadline; /* between which the real one lies */
    bool live, stopping, graceful;
    bool paused, has_on_accept;
    bool gave_listener, took_listener; /* to a successor, and from a predecessor */
};

/* The memory or the file of one piece, which lasts no longer than the library may use it. */
struct holding {
    struct holding *next;
    struct end *end;      /* NULL once that has certainly given up its reference */
    uint64_t from, until; /* positions in its output */
    char *bytes;
    int fd;
};

/* Pieces that carry an end's next bytes. */
struct batch {
    struct end *end;
    size_t count, size;
    size_t cost; /* against max_output */
    bool has_short_file;
    tl_piece pieces[160];
    struct holding *holdings[160];
};

extern struct net {
    struct link links[6];
    struct server servers[2];
    struct end *current; /* whose callback is running */
    bool in_call, in_high_water;
    bool in_release; /* a call that may run on_release is under way */
} net;

/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is declared */
#define foreach_end(item)                                                                          \
    foreach (struct link, link_of_##item, net.links)                                               \
        foreach (struct end, item, link_of_##item->ends)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Gives the result of a call of the TCP layer, which must make no callback. */
#define NET_CALL(call) (net.in_call = true, leave_call(call))

/* net.c */
int leave_call(int result);
void enter_net_callback(const tl_ctx *ctx, struct end *end), leave_net_callback(void);

/* links.c */
struct link *new_link(bool is_tcp);
struct end *any_end(bool raw);
int name_of(const struct end *end);
bool is_conn(const struct end *end);
const char *sequence_at(uint64_t position);
const char *bytes_at(const struct link *link, uint64_t position);
void check_bytes(const struct link *link, uint64_t position, const char *bytes, size_t size);
size_t any_size(const struct link *link);
void record_send(struct end *end, size_t size);
void record_arrival(struct end *end, uint64_t arrived);
void record_close(struct end *end, bool cut);
bool may_be_gone(const struct end *end);
bool may_still_acknowledge(const struct end *end);
bool may_have_ended(const struct end *end);
bool may_be_reset(const struct end *end), may_be_broken(const struct end *end);
void check_end_of_input(const struct end *end);

/* sockets.c */
tl_address fresh_address(bool is_tcp);
int open_stream_socket(const struct link *link);
tl_address local_address(int fd);
tl_address bind_afresh(const struct link *link, int fd);
void connect_socket(int fd, const tl_address *to);
void connect_pair(const struct link *link, int fds[2]);
void shrink_send_buffer(const struct link *link, int fd);
void set_option(int fd, int level, int name, int value);
size_t socket_queue(int fd, unsigned long which);

/* peers.c */
void open_peer(struct end *end, int fd);
size_t unread_by_peer(struct end *end);
void drain_peer(struct end *end);
void close_peer(struct end *end, bool reset);
void peer_sends(void), peer_reads(void), peer_ends(void), peer_closes(void);
bool peer_pending(const struct end *end);

/* conns.c */
struct end *any_conn(void);
void open_conn(struct end *end, const tl_conn_opts *opts, tl_conn id, void *payload);
int socket_of(tl_conn id);
int observe(struct end *end);
int expected_send_error(struct end *end, size_t cost);
void record_queued(struct end *end, size_t size);
void send_bytes(struct end *end, const char *bytes, size_t size);
void record_closing(struct end *end), record_dying(struct end *end);
void adopt_socket(void), connect_client(void);
void send_on_conn(void), pause_conn(void), resume_conn(void);
void shut_down_conn(void), close_conn(void), abort_conn(void);

/* output.c */
uint64_t bytes_written(const struct end *end);
size_t output_cost(const struct end *end);
void observe_output(struct end *end);
void expect_flush(struct end *end);
void flush_conn(void), send_and_flush(void);

/* pieces.c */
void make_batch(struct end *end, struct batch *batch);
void end_batch(struct batch *batch, bool was_sent);
void send_pieces(void);

/* loans.c */
tl_loan *any_loan(void);
void add_holding(tl_loan *real, struct holding *holding);
void free_holding(struct holding *holding);
size_t files_held(void);
int64_t file_surcharge(const struct end *end, uint64_t written);
void end_holdings(const struct end *end, uint64_t until);
void check_loans_returned(void);
void release_loan(void), close_loans(void);
bool loan_pending(void);

/* producers.c */
void produce(void), close_producer(void), ask_producer(void);
void record_produced_queued(struct end *end);
size_t record_produced_taken(struct end *end, size_t queued);
void release_producer(struct end *end);

/* detach.c */
void observe_posted_close(struct end *end);
void detach_conn(void), adopt_any_detached(void), free_any_detached(void);
void adopt_detached(struct end *end);
void free_last_detached(void);

/* callbacks.c */
struct end *enter_conn_callback(const tl_ctx *ctx, void *self, tl_conn id, const char *callback);
size_t most_read_ahead(const struct conn *conn);
void free_moved_input(struct end *end);
tl_conn_opts any_conn_opts(struct server *server);
tl_conn_opts with_defaults(tl_conn_opts opts);

/* close_reasons.c */
bool may_close_itself(const struct end *end);
bool may_finish_paused(const struct end *end);
bool may_die(const struct end *end);
void check_reason(struct end *end, int reason);

/* conn_liveness.c */
bool conn_owed(const struct end *end), conn_pending(const struct end *end);

/* senders.c */
void post_send(void), post_close(void);
void release_sender(struct end *end);

/* servers.c */
bool open_server(struct server *server, int listener, bool may_limit);
void start_server(void), stop_server(void), connect_peer(void);
struct link *link_for_client(struct server *server);
struct end *find_accepted(struct server *server, int fd);
struct server *server_of(const struct end *end);
bool may_be_cut_off(const struct end *end), must_be_cut_off(const struct end *end);
void check_server(const struct server *server);
bool server_owed(const struct server *server);

/* listeners.c */
tl_server_accept_fn on_accept;
void adopt_listener(void), hand_listener_over(void), pause_server(void), resume_server(void);

/* clients.c */
void start_client(void), stop_client(void), ask_client(void);
void record_loss(struct end *end, int reason);
bool client_owed(void);
void close_clients(void);

/* endpoints.c, and the file that udp.h names */
void act_on_udp(void), drain_partners(void), close_endpoints(void);
bool udp_owed(void), udp_pending(void);

/* filters.c */
tl_filter *any_filter(void);
bool has_filter(const struct end *end);
void close_filter(void);

/* tunnels.c */
void act_on_tunnel(void), unblock_tunnel(void);
bool tunnel_pending(void);
void close_tunnel(tl_ctx *ctx);

/* children.c */
void spawn_child(void), close_children(void);
bool child_owed(void);

#endif
