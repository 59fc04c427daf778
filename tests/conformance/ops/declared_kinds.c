/* A backend is given the kinds of request that it has declared, and the core runs the others. */
#include <netinet/in.h>
#include <string.h>

#include <thinloop/extension.h>

#include "tests/conformance/ops/kinds.h"

static tl_backend table;
static tl_host *its_host;
static uint64_t declared, seen;
static recorder a;

static int open_and_declare(tl_host *host, const tl_backend_opts *opts, tl_driver **out)
{
    its_host = host;
    tl_extension extension = tl_extension_make(&table);
    extension.kinds = declared;
    int error = bare_backend()->open(host, opts, out);
    if (!error && (error = tl_host_extend(host, &extension)))
        bare_backend()->close(*out, false);
    return error;
}

static void open_on_table(void)
{
    tl_loop_opts opts = fixture_opts();
    opts.backend = &table;
    open_loop(opts);
}

static void expect_table_refused(void)
{
    tl_loop_opts opts = fixture_opts();
    opts.backend = &table;
    tl_loop *loop = NULL;
    ck_assert_int_eq(tl_loop_new(&opts, &loop), -EINVAL);
}

/* All that the headers of 1.0 allow. */
static int flags_of_1_0(tl_request_kind kind)
{
    const int receiving = MSG_PEEK | MSG_TRUNC | MSG_OOB;
    const int sending = MSG_MORE | MSG_EOR | MSG_OOB | MSG_NOSIGNAL;
    const int flags[TL_REQ_FALLOCATE + 1] = {
        [TL_REQ_RECV] = receiving, [TL_REQ_RECVMSG] = receiving | MSG_CMSG_CLOEXEC,
        [TL_REQ_RECV_STREAM] = 1,  [TL_REQ_WRITE] = MSG_NOSIGNAL,
        [TL_REQ_SEND] = sending,   [TL_REQ_SENDMSG] = sending,
        [TL_REQ_SHUTDOWN] = 3,     [TL_REQ_FALLOCATE] = ~0,
    };
    ck_assert_int_le(kind, TL_REQ_FALLOCATE);
    return flags[kind];
}

static bool submit_as_1_0(tl_driver *driver, tl_request *request)
{
    EXPECT(!(request->flags & ~flags_of_1_0(request->kind)));
    seen |= TL_KIND(request->kind);
    return bare_backend()->submit(driver, request);
}

/* As programs for 1.0 do, into a table of its size. */
static void copy_table(void)
{
    const size_t size_of_1_0 = 168;
    MUST(tl_opts_read(&table, size_of_1_0, bare_backend()));
    table.struct_size = size_of_1_0;
}

static void wrap_submit(void)
{
    copy_table();
    if (!table.submit)
        not_applicable("the backend runs no requests");
    table.submit = submit_as_1_0;
}

static void run_every_kind(void)
{
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        subject it = make_subject(kind);
        a = (recorder){0};
        MUST(submit_to(&it, op_of(&a)));
        if (kind < WAITING_KIND_COUNT)
            EXPECT_WAITING(&a);
        make_completable(&it);
        AWAIT(&a);
        ck_assert_msg(a.last.error == it.final_error, "kind %d gave %d", kind, a.last.error);
    }
}

static void cancel_every_kind(void)
{
    for (int kind = 0; kind < WAITING_KIND_COUNT; kind++) {
        subject it = make_subject(kind);
        a = (recorder){0};
        MUST(submit_to(&it, op_of(&a)));
        EXPECT_WAITING(&a);
        MUST(tl_op_cancel(fx.ctx, &a.op));
        EXPECT_END(&a, -ECANCELED, 0);
        EXPECT(is_untouched(&it));
    }
}

static void fail_to_connect_beside_a_receive(void)
{
    static recorder in;
    static char byte;
    static struct sockaddr_in address;
    int listener = make_private_listener();
    address = address_of(listener);
    SYS(shutdown(listener, SHUT_RD));
    tl_sub sub = add_paused(
        close_at_end(SYS(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0))));
    MUST(tl_connect(fx.ctx, sub, op_of(&a), (struct sockaddr *)&address, sizeof address));
    MUST(tl_recv(fx.ctx, sub, op_of(&in), &byte, 1, 0));
    EXPECT_END(&a, -ECONNREFUSED, 0);
}

/* Its `open` is the built-in one, which declares more for its own table. */
TEST(a_backend_for_1_0_is_given_no_kind_and_no_flag_that_it_does_not_know)
{
    wrap_submit();
    open_on_table();
    run_every_kind();

    static tl_resolved resolved;
    for (int numeric = 0; numeric < 2; numeric++) {
        const char *name = numeric ? "127.0.0.1:80" : "localhost:80";
        MUST(tl_resolve(fx.ctx, add_paused(-1), op_of(&a), name, &resolved));
        AWAIT(&a);
        EXPECT(a.last.error == 0 && resolved.count > 0);
    }

    const struct iovec iov[] = {{(char[]){'a'}, 1}, {(char[]){'b'}, 1}};
    tl_sub sub = add_paused(make_socket_pair().near);
    for (size_t count = 1; count <= 2; count++) {
        seen = 0;
        MUST(tl_send_quietly(fx.ctx, sub, op_of(&a), iov, count));
        EXPECT_END(&a, 0, count);
        EXPECT(seen == TL_KIND(count == 1 ? TL_REQ_SEND : TL_REQ_SENDMSG) && !a.last.late);
    }
}

TEST_EACH(a_backend_without_rwf_dsync_gets_a_write_and_then_a_sync, 2)
{
    const struct iovec iov = {(char[]){'a'}, 1};
    wrap_submit();
    open_on_table();
    tl_sub sub = add_paused(make_disk_file(0));
    MUST(_i ? tl_pwritev(fx.ctx, sub, flagged(&a, TL_OP_DSYNC), &iov, 1, 0)
            : tl_pwrite(fx.ctx, sub, flagged(&a, TL_OP_DSYNC), "a", 1, 0));
    EXPECT_END(&a, 0, 1);
    EXPECT(seen == (TL_KIND(_i ? TL_REQ_PWRITEV : TL_REQ_PWRITE) | TL_KIND(TL_REQ_FDATASYNC)));
}

TEST(a_backend_for_1_0_has_files_replaced_and_never_sees_background_work)
{
    wrap_submit();
    open_on_table();
    int dir = make_folder().fd;
    MUST(tl_replace_file(fx.ctx, add_paused(-1), flagged(&a, TL_OP_BACKGROUND), dir, "f", "a", 1,
                         0600));
    EXPECT_END(&a, 0, 1);
    EXPECT(file_has(dir, "f", "a") && !seen);
    MUST(tl_replace_file(fx.ctx, add_paused(-1), flagged(&a, 0), dir, "f", "b", 1, 0600));
    EXPECT_END(&a, 0, 1);
    EXPECT(file_has(dir, "f", "b") && seen == (TL_KIND(TL_REQ_PWRITE) | TL_KIND(TL_REQ_FSYNC)));
}

TEST_EACH(native_and_emulated_kinds_mix_in_one_loop, 4)
{
    static const uint64_t shares[] = {0x15575, 0x0aaaa, 0x0003f, 0x1ffc1};
    wrap_submit();
    table.open = open_and_declare;
    declared = shares[_i];
    open_on_table();
    run_every_kind();
    cancel_every_kind();
    fail_to_connect_beside_a_receive();
    EXPECT(seen && !(seen & ~declared));
}

TEST_EACH(a_native_and_an_emulated_operation_share_a_subscriber, 2)
{
    static recorder in;
    static char byte;
    wrap_submit();
    table.open = open_and_declare;
    declared = _i ? TL_KIND(TL_REQ_SEND) : TL_KIND(TL_REQ_RECV) | TL_KIND(TL_REQ_CONNECT);
    open_on_table();
    fd_pair pair = make_narrow_pair(0);
    tl_sub sub = add_paused(pair.near);
    MUST(tl_recv(fx.ctx, sub, op_of(&in), &byte, 1, 0));
    MUST(tl_send(fx.ctx, sub, op_of(&a), make_pattern(MIB), MIB, 0));
    EXPECT(is_pattern(receive_while_running(pair.far, MIB), MIB, 0));
    EXPECT_END(&a, 0, MIB);
    put(pair.far, "x");
    EXPECT_END(&in, 0, 1);
    EXPECT(seen == (declared & ~TL_KIND(TL_REQ_CONNECT)));
    expect_idle();
}

/* A backend that runs blocking work on the loop's thread, and knows one host. */
static bool submit_inline(tl_driver *driver UNUSED, tl_request *request)
{
    int64_t result = 0;
    if (request->kind == TL_REQ_LOOKUP) {
        tl_resolved *resolved = request->data;
        ck_assert_str_eq(tl_request_host_name(request), "db.invalid");
        MUST(tl_address_parse("192.0.2.7:1", resolved->addresses, NULL));
        resolved->addresses->as.ipv4.sin_port = htons((uint16_t)request->offset);
        resolved->count = 1;
        resolved->why = NULL;
    } else {
        ck_assert_int_eq(request->kind, TL_REQ_WORK);
        result = tl_request_run(request);
    }
    tl_request_complete(its_host, request, result);
    return true;
}

static bool never_cancel(tl_driver *driver UNUSED, tl_request *request UNUSED)
{
    ck_abort_msg("a request that had ended was cancelled");
}

static int never_open(tl_driver *driver UNUSED, tl_group *group UNUSED)
{
    ck_abort_msg("a backend that runs no streams was given a group");
}

static void never_give(tl_driver *driver, tl_group *group, uint32_t index UNUSED, void *data UNUSED)
{
    never_open(driver, group);
}

static void never_close(tl_driver *driver, tl_group *group)
{
    never_open(driver, group);
}

static int64_t tell_thread(void *arg UNUSED)
{
    return tl_on_loop_thread(fx.ctx);
}

TEST(a_backend_can_take_over_blocking_work_and_look_ups_alone)
{
    copy_table();
    table.open = open_and_declare;
    table.submit = submit_inline;
    table.cancel = never_cancel;
    table.group_open = never_open;
    table.group_give = never_give;
    table.group_close = never_close;
    table.register_region = NULL;
    declared = TL_KIND(TL_REQ_WORK) | TL_KIND(TL_REQ_LOOKUP);
    open_on_table();

    MUST(tl_work(fx.ctx, add_paused(-1), op_of(&a), tell_thread, NULL));
    EXPECT_END(&a, 0, true);

    static tl_resolved resolved;
    tl_address_text text;
    MUST(tl_resolve(fx.ctx, add_paused(-1), op_of(&a), "db.invalid:5432", &resolved));
    AWAIT(&a);
    EXPECT(a.last.error == 0 && resolved.count == 1);
    ck_assert_str_eq(tl_address_name(resolved.addresses, &text), "192.0.2.7:5432");

    run_every_kind();
}

TEST(a_kind_that_receives_needs_the_connect)
{
    wrap_submit();
    table.open = open_and_declare;
    declared = TL_KINDS_1_0 & ~TL_KIND(TL_REQ_CONNECT);
    expect_table_refused();
}

TEST(a_plain_copy_of_a_table_is_given_no_more_than_the_original)
{
    static tl_backend copy;
    wrap_submit();
    table.open = open_and_declare;
    declared = TL_KIND(TL_REQ_SEND);
    copy = table;
    tl_loop_opts opts = fixture_opts();
    opts.backend = &copy;
    open_loop(opts);
    run_every_kind();
    EXPECT(seen == declared);
}

TEST(kinds_need_a_submit_and_are_declared_only_while_opening)
{
    copy_table();
    table.open = open_and_declare;
    table.submit = NULL;
    table.cancel = NULL;
    table.group_open = NULL;
    table.group_give = NULL;
    table.group_close = NULL;
    declared = TL_KIND(TL_REQ_WORK);
    expect_table_refused();

    declared = 0;
    open_on_table();
    tl_extension extension = tl_extension_make(&table);
    ck_assert_int_eq(tl_host_extend(its_host, &extension), -EBUSY);
}
