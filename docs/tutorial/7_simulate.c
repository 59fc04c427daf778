/* The notes service in the simulator, with a client that checks the disk at each answer. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <thinloop/sim.h>

#include "notes.h"

/* What the scenario knows. It is outside both hosts, so a crash does not touch it. */
struct checker {
    tl_sim_host *server;
    unsigned connections, saves;
};

/* The payload of a connection, which saves versions 1, 2, 3 and so on of a note of its own. */
struct writer {
    struct checker *checker;
    tl_conn conn;
    unsigned note, sent, answered;
};

static int start_server(tl_loop *loop, void *arg)
{
    (void)arg;
    tl_address address;
    int error = tl_address_parse("0.0.0.0:7000", &address, NULL);
    tl_conn_opts conn = notes_conn_opts();
    tl_server_opts opts = tl_server_make(&address, &conn);
    return error ? error : tl_server_start(tl_loop_ctx(loop), &opts, NULL);
}

static void send_version(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    (void)tick;
    struct writer *writer = arg;
    char line[32];
    snprintf(line, sizeof line, "%u %u\n", writer->note, ++writer->sent);
    int error = tl_conn_send(ctx, writer->conn, line, strlen(line));
    if (error)
        tl_conn_abort(ctx, writer->conn, error);
}

static void on_open(tl_ctx *ctx, void *self, tl_conn conn, void *arg)
{
    struct checker *checker = arg;
    struct writer *writer = self;
    *writer = (struct writer){.checker = checker, .conn = conn, .note = ++checker->connections};
    tl_timer_opts timer = tl_timer_make(send_version, writer);
    timer.owner = conn.sub;
    int error = tl_timer_every(ctx, &timer, 100 * TL_MSEC, NULL);
    if (error)
        tl_conn_abort(ctx, conn, error);
}

static void check_disk(const struct writer *writer)
{
    char path[32];
    char text[32] = "0";
    snprintf(path, sizeof path, "%u.note", writer->note);
    tl_sim_file_get(writer->checker->server, path, TL_SIM_DURABLE, text, sizeof text - 1);
    if (strtoul(text, NULL, 10) < writer->answered)
        tl_sim_fail("version %u was saved, but the disk has version %s", writer->answered, text);
    writer->checker->saves++;
}

static void on_answers(tl_ctx *ctx, void *self, tl_conn conn, tl_buffer *input)
{
    (void)ctx, (void)conn;
    struct writer *writer = self;
    for (size_t size; (size = tl_buffer_find_line(input, NULL)); tl_buffer_consume(input, size)) {
        writer->answered++;
        if (strncmp(input->data, "saved\n", size) == 0)
            check_disk(writer);
    }
}

static int start_client(tl_loop *loop, void *arg)
{
    tl_conn_opts conn = tl_conn_make(on_answers, arg);
    conn.on_open = on_open;
    conn.size = sizeof(struct writer);
    conn.receive_ns = 2 * TL_SEC; /* a server that has lost its power says nothing */
    tl_client_opts opts = tl_client_make("server:7000", &conn);
    return tl_client_start(tl_loop_ctx(loop), &opts, NULL);
}

static bool has_saved(void *arg)
{
    const struct checker *checker = arg;
    return checker->saves > 0;
}

static void scenario(tl_sim *sim, void *arg)
{
    struct checker *checker = arg;
    *checker = (struct checker){0};
    tl_sim_host_opts server = tl_sim_host_make("server", start_server, NULL);
    tl_sim_host_opts client = tl_sim_host_make("client", start_client, checker);
    if (tl_sim_host_add(sim, &server, &checker->server) || tl_sim_host_add(sim, &client, NULL))
        tl_sim_fail("a host was refused");

    tl_sim_run(sim, 10 * TL_SEC); /* with the faults that the seed draws */
    tl_sim_calm(sim);
    checker->saves = 0;
    tl_sim_run_until(sim, has_saved, checker, 300 * TL_SEC);
}

int main(int argc, char **argv)
{
    struct checker checker;
    tl_sim_search_opts search = tl_sim_search_make("notes", scenario, &checker);
    return tl_sim_main(&search, argc, argv);
}
