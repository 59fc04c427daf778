/* Clients append through the faults, and each asks again until it is answered. An answer must mean
 * that a majority has the entry on disk, and in the end every node must have each entry once. */
#include "tools/examples/replog/scenario.h"

#include <errno.h>
#include <string.h>

#include "tools/examples/replog/node.h"

enum {
    NODES = 3,
    CLIENTS = 2,
    MOST_ENTRIES = 60, /* of one client */
    ENTRY_SIZE = 300,
    FILE_SIZE = 2 * CLIENTS * MOST_ENTRIES * ENTRY_SIZE,
};

static const char *const names[NODES] = {"a", "b", "c"};

typedef struct cluster cluster;

typedef struct {
    cluster *cluster;
    char name;
    int answered;
    char entry[ENTRY_SIZE]; /* that it is asking for, or empty */
    tl_conn conn;
} client;

/* The checker's, so no crash takes it away. */
struct cluster {
    tl_sim_host *nodes[NODES];
    client clients[CLIENTS];
    bool is_ending;
    int64_t committed;
};

/* A node's program: what main.c does, without its command line and its signals. */
static int start_node(tl_loop *loop, void *leader)
{
    tl_ctx *ctx = tl_loop_ctx(loop);
    node *self = tl_calloc(1, sizeof *self); /* freed when the program ends, in whatever way */
    self->leader = leader;
    if (!node_start(ctx, self, "."))
        return -EIO;
    tl_address address;
    tl_address_parse("0.0.0.0:7000", &address, NULL);
    tl_conn_opts peers = node_conn_opts(self);
    tl_server_opts server = tl_server_make(&address, &peers);
    return tl_server_start(ctx, &server, NULL);
}

/* The checks. */

/* What a power cut would leave a node now, up to any gap that the last has left. It lasts until the
 * next call. */
static span durable_lines(tl_sim_host *host)
{
    static char contents[FILE_SIZE];
    int64_t size = tl_sim_file_get(host, JOURNAL_NAME, TL_SIM_DURABLE, contents, sizeof contents);
    return (span){contents, size > 0 && size <= FILE_SIZE ? strnlen(contents, (size_t)size) : 0};
}

/* Empty if there is none. */
static span durable_entry(tl_sim_host *host, int64_t number)
{
    span rest = durable_lines(host), line = {0};
    for (; number > 0 && find_line(rest, &line); number--)
        rest = span_from(rest, line.size + 1);
    take_word(&line);
    take_word(&line);
    return number ? span_of("") : line;
}

/* How many nodes have the entry. None may have another in its place. */
static int count_copies(const cluster *all, int64_t number, span wanted)
{
    int copies = 0;
    for (int i = 0; i < NODES; i++) {
        span found = durable_entry(all->nodes[i], number);
        copies += span_equals(found, wanted);
        if (found.size > 0 && !span_equals(found, wanted))
            tl_sim_fail("%s has a wrong entry %jd", names[i], (intmax_t)number);
    }
    return copies;
}

static void check_answer(client *self, int64_t number)
{
    int copies = count_copies(self->cluster, number, span_of(self->entry));
    if (copies <= NODES / 2)
        tl_sim_fail("entry %jd is committed, but only %d of the disks have it", (intmax_t)number,
                    copies);
    self->cluster->committed++;
}

static bool is_answered(void *arg)
{
    const cluster *all = arg;
    bool is_waiting = false;
    for (int i = 0; i < CLIENTS; i++)
        is_waiting |= all->clients[i].entry[0] != '\0';
    return !is_waiting;
}

static bool has_caught_up(void *arg)
{
    const cluster *all = arg;
    bool is_behind = false;
    for (int i = 0; i < NODES && all->committed; i++)
        is_behind |= durable_entry(all->nodes[i], all->committed).size == 0;
    return !is_behind;
}

static void check_agreement(const cluster *all)
{
    for (int64_t number = 1; number <= all->committed; number++) {
        tl_buffer leaders = {0};
        must_append(&leaders, durable_entry(all->nodes[0], number));
        count_copies(all, number, span_in(&leaders));
        tl_buffer_free(&leaders);
    }
    count_copies(all, all->committed + 1, span_of(""));
}

/* The clients. */

static void ask(tl_ctx *ctx, client *self)
{
    if (self->entry[0] && tl_conn_get(ctx, self->conn))
        send_line(ctx, self->conn, "APPEND", -1, span_of(self->entry));
}

static void on_tick(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    client *self = arg;
    if (self->cluster->is_ending || self->answered == MOST_ENTRIES)
        return;
    tl_timer_rearm_after(ctx, tick->timer, (int64_t)tl_sim_random(200 * TL_MSEC));
    if (self->entry[0])
        return;
    (void)snprintf(self->entry, sizeof self->entry, "%c%d %0*d", self->name, self->answered,
                   (int)tl_sim_random(ENTRY_SIZE - 30), self->answered);
    ask(ctx, self);
}

static void on_open(tl_ctx *ctx, void *payload, tl_conn conn, void *arg)
{
    client *self = *(client **)payload = arg;
    self->conn = conn;
    ask(ctx, self);
}

static void on_answer(tl_ctx *ctx, void *payload, tl_conn conn, tl_buffer *input)
{
    (void)ctx, (void)conn;
    client *self = *(client **)payload;
    for (span line; find_line(span_in(input), &line); tl_buffer_consume(input, line.size + 1)) {
        span rest = line;
        if (self->entry[0] && span_is_word(take_word(&rest), "ok"))
            check_answer(self, take_number(&rest));
        else
            tl_sim_fail("a client is told \"%.*s\"", (int)line.size, line.data);
        self->entry[0] = '\0';
        self->answered++;
    }
}

static int start_clients(tl_loop *loop, void *arg)
{
    cluster *all = arg;
    tl_ctx *ctx = tl_loop_ctx(loop);
    int error = 0;
    for (client *self = all->clients; self < all->clients + CLIENTS && !error; self++) {
        *self = (client){.cluster = all, .name = (char)('x' + (self - all->clients))};
        tl_conn_opts conn = tl_conn_make(on_answer, self);
        conn.size = sizeof(client *);
        conn.on_open = on_open;
        conn.receive_ns = PATIENCE_NS;
        tl_client_opts opts = tl_client_make("a:7000", &conn);
        opts.timeout_ns = opts.max_backoff_ns = PATIENCE_NS;
        tl_timer_opts timer = tl_timer_make(on_tick, self);
        if (!(error = tl_client_start(ctx, &opts, NULL)))
            error = tl_timer_after(ctx, &timer, 0, NULL);
    }
    return error;
}

/* One run. */

static void run_cluster(tl_sim *sim, void *arg)
{
    (void)arg;
    static char leader[] = "a:7000";
    cluster all = {0};
    for (int i = 0; i < NODES; i++) {
        tl_sim_host_opts opts = tl_sim_host_make(names[i], start_node, i ? leader : NULL);
        tl_sim_host_add(sim, &opts, &all.nodes[i]);
    }
    tl_sim_host_opts clients = tl_sim_host_make("clients", start_clients, &all);
    clients.without = TL_SIM_HOST_FAULTS | TL_SIM_DISK_FAULTS;
    tl_sim_host_add(sim, &clients, NULL);

    tl_sim_run(sim, 5 * TL_SEC);
    tl_sim_calm(sim);
    all.is_ending = true;
    tl_sim_run_until(sim, is_answered, &all, 60 * TL_SEC);
    tl_sim_run_until(sim, has_caught_up, &all, 60 * TL_SEC);
    check_agreement(&all);
}

tl_sim_search_opts replog_search(void)
{
    return tl_sim_search_make("replog", run_cluster, NULL);
}
