/* Files among a connection's output. */
#include <fcntl.h>
#include <signal.h>

#include "tests/net/probe.h"

static probe a;
static lent file;

static int send_file(int64_t offset, size_t size)
{
    return tl_conn_send_file(fx.ctx, a.conn, file.fd, offset, size, &file.loan);
}

LOOP_TEST_EACH(ranges_keep_their_places_among_other_output, 2)
{
    int peer = adopt_pair(&a, probe_opts(), _i ? make_socket_pair() : make_slow_pair());
    make_lent_file(&file, 10 * MIB);
    off_t position = lseek(file.fd, 5, SEEK_SET);
    send_pattern(&a, 10);
    MUST(send_file(10, 90));
    MUST(send_file(100, 0));
    tl_piece pieces[] = {tl_piece_copied(pattern(100), 900),
                         tl_piece_of_file(file.fd, 1000, 9000, &file.loan)};
    MUST(tl_conn_sendv(fx.ctx, a.conn, pieces, 2));
    MUST(send_file(10000, TL_TO_END));
    MUST(tl_conn_send(fx.ctx, a.conn, pattern(10 * MIB), 7));
    tl_loan_release(&file.loan);
    ck_assert_uint_eq(tl_conn_queued(fx.ctx, a.conn), 10 * MIB + 7);
    expect_pattern(peer, 10 * MIB + 7);
    RUN_UNTIL(saw(&a, DRAINED));
    ck_assert_str_eq(a.log, "ohw");
    ck_assert_int_eq(file.releases, 1);
    ck_assert_int_eq(lseek(file.fd, 0, SEEK_CUR), position);
}

LOOP_TEST(the_cap_bounds_how_many_ranges_wait_and_not_their_size)
{
    tl_conn_opts opts = probe_opts();
    opts.max_output = 2 * (size_t)TL_FILE_PIECE_COST;
    int peer = adopt(&a, opts);
    make_lent_file(&file, 2 * MIB);
    MUST(send_file(0, MIB));
    MUST(send_file(MIB, MIB));
    ck_assert_int_eq(send_file(0, 1), -ENOBUFS);
    ck_assert_int_eq(tl_conn_send(fx.ctx, a.conn, "x", 1), -ENOBUFS);
    tl_loan_release(&file.loan);
    expect_pattern(peer, 2 * MIB);
}

LOOP_TEST(mistakes_are_refused_at_the_call)
{
    int peer = adopt(&a, probe_opts());
    make_lent_file(&file, 10);
    ck_assert_int_eq(send_file(-1, 1), -EINVAL);
    ck_assert_int_eq(send_file(11, TL_TO_END), -EINVAL);
    ck_assert_int_eq(send_file(INT64_MAX, 1), -EINVAL);
    ck_assert_int_eq(tl_conn_send_file(fx.ctx, a.conn, file.fd, 0, 1, NULL), -EINVAL);
    MUST(send_file(10, TL_TO_END));
    file.fd = make_pipe().near;
    ck_assert_int_eq(send_file(0, TL_TO_END), -EINVAL);
    file.fd = close_at_end(SYS(open(".", O_RDONLY | O_CLOEXEC)));
    ck_assert_int_eq(send_file(0, TL_TO_END), -EISDIR);
    file.fd = make_pipe().far;
    ck_assert_int_eq(send_file(0, 1), -EBADF);
    close(file.fd);
    ck_assert_int_eq(send_file(0, 1), -EBADF);
    ck_assert_int_eq(send_file(0, TL_TO_END), -EBADF);
    tl_loan_release(&file.loan);
    ck_assert_int_eq(file.releases, 1);
    say(&a, "fine");
    expect_text(peer, "fine");
}

LOOP_TEST(a_file_for_direct_io_is_refused_at_the_call)
{
    adopt(&a, probe_opts());
    if ((file.fd = open("/proc/self/exe", O_RDONLY | O_DIRECT | O_CLOEXEC)) < 0)
        not_applicable("the test's own file cannot have O_DIRECT");
    close_at_end(file.fd);
    ck_assert_int_eq(send_file(0, TL_TO_END), -EINVAL);
}

LOOP_TEST(a_file_that_has_shrunk_resets_the_peer)
{
    int peer = adopt_pair(&a, probe_opts(), make_slow_pair());
    make_lent_file(&file, 8 * MIB);
    MUST(send_file(0, TL_TO_END));
    say(&a, "never");
    tl_loan_release(&file.loan);
    MUST(tl_conn_close(fx.ctx, a.conn));
    expect_pattern(peer, KIB);
    SYS(ftruncate(file.fd, 4 * MIB));
    ck_assert_int_eq(await_end(peer), -ECONNRESET);
    EXPECT_CLOSE(&a, -ENODATA);
    ck_assert_int_eq(file.releases, 1);
}

LOOP_TEST(a_peer_that_has_gone_raises_no_sigpipe)
{
    EXPECT(signal(SIGPIPE, SIG_DFL) != SIG_ERR);
    int peer = adopt_pair(&a, probe_opts(), make_socket_pair());
    make_lent_file(&file, MIB);
    SYS(shutdown(peer, SHUT_RD));
    MUST(send_file(0, TL_TO_END));
    tl_loan_release(&file.loan);
    EXPECT_CLOSE(&a, -EPIPE);
}

LOOP_TEST_EACH(a_stalled_file_neither_spins_nor_holds_up_the_end, 2)
{
    int peer = adopt_pair(&a, probe_opts(), make_slow_pair());
    make_lent_file(&file, 8 * MIB);
    MUST(send_file(0, TL_TO_END));
    tl_loan_release(&file.loan);
    put(peer, "still heard");
    RUN_UNTIL(a.got && poll_now(peer, POLLIN));
    /* A filter gets the file in batches, and there is no telling which will be the one to stall. */
    if (is_over_tls)
        REPEAT_UNTIL(turn(2 * TL_MSEC) == 0, (void)0);
    else
        expect_idle();
    if (_i) {
        MUST(tl_conn_abort(fx.ctx, a.conn, -EPROTO));
        EXPECT_CLOSE(&a, -EPROTO);
    }
    close_loop();
    ck_assert_int_eq(file.releases, 1);
}
