/* traced SCENARIO [ARGUMENT...]: does something, and writes its trace to standard output. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <thinloop/thinloop.h>

#define EXPECT(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))
#define MUST(call) EXPECT((call) >= 0)
#define UNUSED __attribute__((unused))

static tl_loop *loop;
static tl_ctx *ctx;
static tl_trace *trace;

static void fail(int line, const char *what)
{
    (void)fprintf(stderr, "traced.c:%d: %s\n", line, what);
    _exit(EXIT_FAILURE);
}

static void on_request(tl_ctx *own, void *self UNUSED, tl_conn conn, tl_buffer *input)
{
    MUST(tl_conn_send(own, conn, input->data, input->size));
    tl_buffer_consume(input, input->size);
}

static void on_reply(tl_ctx *own UNUSED, void *self UNUSED, tl_op *op UNUSED,
                     const tl_result *result)
{
    EXPECT(result->bytes == 5);
}

static void on_tick(tl_ctx *own, void *arg UNUSED, const tl_tick *tick UNUSED)
{
    MUST(tl_quit(own));
}

static void on_refusal(tl_ctx *own UNUSED, void *self UNUSED, tl_op *op UNUSED,
                       const tl_result *result)
{
    EXPECT(result->error == -EDOM);
}

static int64_t refuse(int fd UNUSED, void *arg UNUSED)
{
    return -EDOM;
}

static bool poll_in_vain(tl_ctx *own UNUSED, void *arg UNUSED, tl_phase phase UNUSED)
{
    return false;
}

static void run_for(int64_t time_ns)
{
    tl_timer_opts timer = tl_timer_make(on_tick, NULL);
    MUST(tl_timer_after(ctx, &timer, time_ns, NULL));
    MUST(tl_loop_run(loop));
}

static void do_everything(void)
{
    static const tl_custom_kind kind = {sizeof kind, "a \"custom\" kind, at some length",
                                        .run = refuse};
    static tl_op receive = {.on_done = on_reply}, custom = {.on_done = on_refusal};
    static char reply[8];
    int ends[2];
    tl_sub client;
    MUST(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
    tl_conn_opts conn = tl_conn_make(on_request, NULL);
    tl_sub_opts sub = tl_sub_make(ends[1], 0, NULL);
    tl_hook_opts hook = tl_hook_make(TL_PHASE_POLL, poll_in_vain, NULL);
    MUST(tl_conn_adopt(ctx, &conn, ends[0], NULL, NULL));
    MUST(tl_add(ctx, &sub, &client, NULL));
    MUST(tl_hook_add(ctx, &hook, NULL));
    MUST(tl_recv(ctx, client, &receive, reply, sizeof reply, 0));
    MUST(tl_custom(ctx, client, &custom, &kind, NULL));
    MUST(write(ends[1], "hello", 5));
    while (tl_op_in_flight(&receive) || tl_op_in_flight(&custom))
        run_for(TL_MSEC);
    MUST(tl_spin_fixed(ctx, 100 * TL_USEC));
    run_for(50 * TL_MSEC);
}

static void add_spans(char **names)
{
    for (int64_t start = tl_clock(ctx); *names; names++) {
        int expected = strlen(*names) > TL_TRACE_NAME_LIMIT ? -ENAMETOOLONG : 0;
        EXPECT(tl_trace_span(ctx, *names, start) == expected);
        memset(*names, 0, strlen(*names));
    }
    EXPECT(tl_trace_span(ctx, NULL, 0) == -EINVAL && tl_trace_span(ctx, "x", INT64_MAX) == -EINVAL);
}

/* Each span's name says how long it is, so a torn one shows. */
static bool add_a_span(tl_ctx *own, void *arg UNUSED, tl_phase phase UNUSED)
{
    static _Thread_local int count;
    char name[128];
    int size = count++ % 100;
    (void)snprintf(name, sizeof name, "%02d%0*d", size, size + 1, 0);
    MUST(tl_trace_span(own, name, tl_clock(own)));
    return true;
}

static int join_and_keep_busy(tl_ctx *own, void *arg UNUSED, size_t index)
{
    tl_hook_opts hook = tl_hook_make(TL_PHASE_END_OF_TURN, add_a_span, NULL);
    MUST(tl_hook_add(own, &hook, NULL));
    (void)add_a_span(own, NULL, TL_PHASE_END_OF_TURN);
    return tl_trace_join(own, trace, index ? NULL : "first\tthread");
}

/* Writes many traces, with a form feed after each, while the loops overwrite their small rings. */
static void write_under_a_busy_pool(void)
{
    tl_thread_opts each = tl_thread_make(join_and_keep_busy, NULL);
    tl_pool *pool;
    MUST(tl_pool_start(ctx, 2, &each, &pool));
    for (int i = 0; i < 100; i++) {
        run_for(100 * TL_USEC);
        MUST(tl_trace_write(trace, stdout));
        MUST(putchar('\f'));
    }
    MUST(tl_pool_stop(pool));
}

static int saves, last_error;

static void on_saved(tl_ctx *own, void *arg UNUSED, int error)
{
    saves++;
    last_error = error;
    MUST(tl_quit(own));
}

static void save_it(tl_ctx *own, void *path, const tl_turn_report *report UNUSED)
{
    MUST(tl_trace_save(own, path, on_saved, NULL));
    EXPECT(tl_trace_save(own, path, on_saved, NULL) == -EBUSY);
    EXPECT(tl_next(own, tl_no_sub()).bits == 0);
    MUST(tl_report_slow_turns(own, 0, NULL, NULL));
}

static void dawdle(tl_ctx *own, tl_task *task UNUSED, int status UNUSED)
{
    for (int64_t end = tl_clock(own) + 2 * TL_MSEC; tl_clock(own) < end;)
        continue;
}

static void save_a_slow_turn(char *path)
{
    static tl_task task = {.on_run = dawdle};
    MUST(tl_report_slow_turns(ctx, TL_MSEC, save_it, path));
    MUST(tl_defer(ctx, tl_no_sub(), &task));
    MUST(tl_loop_run(loop));
    EXPECT(saves == 1 && last_error == 0);
    MUST(tl_trace_save(ctx, "/dev/full", on_saved, NULL));
    MUST(tl_loop_run(loop));
    EXPECT(saves == 2 && last_error == -ENOSPC);
    MUST(tl_trace_save(ctx, "/dev/null", on_saved, NULL));
}

int main(int argc UNUSED, char **argv)
{
    bool is_small = strcmp(argv[1], "pool") == 0 || strcmp(argv[1], "small") == 0;
    MUST(tl_loop_new(NULL, &loop));
    ctx = tl_loop_ctx(loop);
    EXPECT(tl_trace_span(ctx, "unseen", 0) == 0 && tl_trace_save(ctx, "x", NULL, NULL) == -ENOENT);
    EXPECT(tl_trace_new(TL_TRACE_RECORD_LIMIT + 1, &trace) == -EINVAL);
    MUST(tl_trace_new(is_small ? 1 : 0, &trace));
    MUST(tl_trace_join(ctx, trace, "main"));
    EXPECT(tl_trace_join(ctx, trace, "again") == -EEXIST);
    if (strcmp(argv[1], "everything") == 0)
        do_everything();
    else if (strcmp(argv[1], "pool") == 0)
        write_under_a_busy_pool();
    else if (strcmp(argv[1], "slow") == 0)
        save_a_slow_turn(argv[2]);
    else
        add_spans(argv + 2);
    MUST(tl_loop_free(loop));
    EXPECT(!saves || (saves == 3 && last_error == -ECANCELED));
    MUST(tl_trace_write(trace, stdout));
    tl_trace_release(trace);
    return 0;
}
