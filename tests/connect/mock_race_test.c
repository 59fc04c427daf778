/* The order and the times of a race's attempts, and the error of one that nobody wins. */
#include <string.h>

#include <thinloop/mock.h>

#include "tests/connect/client.h"

#define DELAY (250 * TL_MSEC)

static client_record client;

static void turns(void)
{
    for (int i = 0; i < 4; i++)
        turn(0);
}

static void pass(int64_t delay_ns)
{
    MUST(tl_mock_advance(fx.ctx, delay_ns));
    turns();
}

static int attempts(void)
{
    int count = 0;
    for (const tl_request *request = NULL; (request = tl_mock_next(fx.ctx, request));)
        count += request->kind == TL_REQ_CONNECT;
    return count;
}

static const tl_request *attempt_at(const char *host)
{
    tl_address address = address_at(host, 1);
    for (const tl_request *request = NULL; (request = tl_mock_next(fx.ctx, request));)
        if (request->kind == TL_REQ_CONNECT && request->size == address.size &&
            memcmp(request->address, &address.as.any, address.size) == 0)
            return request;
    return NULL;
}

static void end_attempt(const char *host, int error)
{
    MUST(tl_mock_complete(fx.ctx, attempt_at(host), error));
    turns();
}

/* The clock stands still while the name is looked up. */
static void await_attempt(void)
{
    REPEAT_UNTIL(attempts() || client.closes, (nap(), turn(0)));
}

static void start_race(tl_client_opts opts)
{
    start_client(&client, opts);
    await_attempt();
}

LOOP_TEST_EACH(attempts_start_a_delay_apart_and_alternate_between_families, 2)
{
    const char *const hosts[] = {"[::1] [::ffff:127.0.0.9] 127.0.0.1 127.0.0.2 127.0.0.3",
                                 "127.0.0.1 127.0.0.2 127.0.0.3 [::1] [::ffff:127.0.0.9]"};
    const char *const order[][5] = {
        {"[::1]", "127.0.0.1", "[::ffff:127.0.0.9]", "127.0.0.2", "127.0.0.3"},
        {"127.0.0.1", "[::1]", "127.0.0.2", "[::ffff:127.0.0.9]", "127.0.0.3"}};
    start_race(named_opts(hosts[_i], 1));
    for (int i = 0; i < 5; i++) {
        EXPECT(attempt_at(order[_i][i]));
        pass(DELAY - 1);
        ck_assert_int_eq(attempts(), i + 1);
        pass(1);
    }
    ck_assert_int_eq(turn(10 * DELAY), 0);
    end_attempt(order[_i][1], 0);
    EXPECT(client.opens == 1 && !attempts() && sub_count() == 1);
}

LOOP_TEST(a_failure_starts_the_next_attempt_at_once_and_the_delay_anew)
{
    start_race(named_opts("127.0.0.1 127.0.0.2 127.0.0.3 127.0.0.4", 1));
    pass(DELAY);
    pass(DELAY / 2);
    end_attempt("127.0.0.1", -ECONNREFUSED);
    EXPECT(attempt_at("127.0.0.2") && attempt_at("127.0.0.3"));
    pass(DELAY - 1);
    EXPECT(!attempt_at("127.0.0.4"));
    pass(1);
    EXPECT(attempt_at("127.0.0.4"));
}

LOOP_TEST(a_winner_ends_the_race_before_the_others_have_started)
{
    start_race(named_opts("127.0.0.1 127.0.0.2", 1));
    end_attempt("127.0.0.1", 0);
    pass(10 * DELAY);
    EXPECT(client.opens == 1 && !attempts());
}

LOOP_TEST(the_delay_can_be_set_but_not_below_ten_milliseconds)
{
    const int64_t asked[] = {TL_SEC, 1}, given[] = {TL_SEC, 10 * TL_MSEC};
    tl_client_opts opts = named_opts("127.0.0.1 127.0.0.2", 1);
    for (int i = 0; i < COUNT_OF(asked); i++) {
        opts.attempt_delay_ns = asked[i];
        start_race(opts);
        pass(given[i] - 1);
        ck_assert_int_eq(attempts(), 1);
        pass(1);
        ck_assert_int_eq(attempts(), 2);
        MUST(tl_conn_close(fx.ctx, client.conn));
        turns();
    }
    opts.attempt_delay_ns = -2;
    ck_assert_int_eq(tl_client_connect(fx.ctx, &opts, NULL, NULL), -EINVAL);
}

LOOP_TEST(with_a_delay_of_forever_the_addresses_take_turns)
{
    tl_client_opts opts = named_opts("127.0.0.1 127.0.0.2", 1);
    opts.attempt_delay_ns = TL_FOREVER;
    start_race(opts);
    pass(3600 * TL_SEC);
    ck_assert_int_eq(attempts(), 1);
    end_attempt("127.0.0.1", -ETIMEDOUT);
    EXPECT(attempt_at("127.0.0.2"));
}

LOOP_TEST(each_address_has_the_whole_timeout)
{
    tl_client_opts opts = named_opts("127.0.0.1 127.0.0.2", 1);
    opts.timeout_ns = TL_SEC;
    start_race(opts);
    pass(DELAY);
    pass(TL_SEC - DELAY);
    EXPECT(!attempt_at("127.0.0.1"));
    pass(DELAY - 1);
    EXPECT(attempt_at("127.0.0.2") && !client.closes);
    pass(1);
    EXPECT(client.closes && client.reason == -ETIMEDOUT);
}

LOOP_TEST_EACH(a_second_success_is_closed_and_the_output_goes_to_the_first, 2)
{
    start_race(named_opts("127.0.0.1 127.0.0.2", 1));
    MUST(tl_conn_send(fx.ctx, client.conn, "hello", 5));
    pass(DELAY);
    const tl_request *loser = attempt_at("127.0.0.1"), *winner = attempt_at("127.0.0.2");
    int lost = loser->watch->fd, won = winner->watch->fd;
    MUST(tl_mock_resist_cancel(fx.ctx, loser));
    MUST(tl_mock_complete(fx.ctx, winner, 0));
    if (_i) {
        turns();
        EXPECT(client.opens && is_open(lost));
    }
    end_attempt("127.0.0.1", 0);
    EXPECT(client.opens == 1 && !is_open(lost) && tl_mock_find(fx.ctx, won, TL_REQ_SEND));
}

LOOP_TEST_EACH(an_attempt_may_outlive_its_connection, 3)
{
    start_race(named_opts("127.0.0.1 127.0.0.2", 1));
    int fd = attempt_at("127.0.0.1")->watch->fd;
    MUST(tl_mock_resist_cancel(fx.ctx, attempt_at("127.0.0.1")));
    MUST(tl_conn_abort(fx.ctx, client.conn, -EINTR));
    if (_i == 2)
        turns();
    end_attempt("127.0.0.1", _i ? 0 : -ECONNREFUSED);
    ck_assert_int_eq(await_failure(&client), -EINTR);
    EXPECT(!is_open(fd) && !attempts() && !sub_count());
}

/* A FIN would pass for a whole stream, and keep the port in TIME_WAIT. */
LOOP_TEST(a_winner_whose_connection_has_just_been_aborted_is_reset)
{
    start_race(named_opts("127.0.0.1 127.0.0.2", 1));
    int copy = make_dup(attempt_at("127.0.0.1")->watch->fd);
    MUST(tl_conn_abort(fx.ctx, client.conn, -EINTR));
    end_attempt("127.0.0.1", 0);
    ck_assert_int_eq(await_failure(&client), -EINTR);
    struct linger linger;
    SYS(getsockopt(copy, SOL_SOCKET, SO_LINGER, &linger, &(socklen_t){sizeof linger}));
    EXPECT(linger.l_onoff && !linger.l_linger);
}

LOOP_TEST(a_local_address_passes_over_the_other_family_without_delay)
{
    tl_address from = address_at("127.0.0.1", 0);
    tl_client_opts opts = named_opts("[::1] 127.0.0.1 127.0.0.2", 1);
    opts.from = &from;
    start_race(opts);
    EXPECT(attempt_at("127.0.0.1"));
    pass(DELAY);
    EXPECT(attempt_at("127.0.0.2") && attempts() == 2);
}

LOOP_TEST_EACH(one_address_needs_no_other_subscriber, 2)
{
    start_race((_i ? named_opts : client_opts)("127.0.0.1", 1));
    ck_assert_int_eq(sub_count(), 1);
}

static int error_of_race(int first, int second, bool second_ends_first)
{
    start_race(named_opts("[::1] 127.0.0.1", 1));
    if (second_ends_first) {
        pass(DELAY);
        end_attempt("127.0.0.1", second);
    }
    end_attempt("[::1]", first);
    if (!second_ends_first)
        end_attempt("127.0.0.1", second);
    return await_failure(&client);
}

LOOP_TEST_EACH(the_most_telling_error_is_the_reason_in_any_order, 2)
{
    const int ranked[] = {-ENOMEM,        -EMFILE, -ECONNREFUSED, -ETIMEDOUT,
                          -EPERM,         -EACCES, -EHOSTUNREACH, -ENETUNREACH,
                          -EADDRNOTAVAIL, -EINVAL, -EAFNOSUPPORT};
    for (int better = 0; better < COUNT_OF(ranked); better++) {
        for (int worse = better; worse < COUNT_OF(ranked); worse++) {
            ck_assert_int_eq(error_of_race(ranked[better], ranked[worse], _i), ranked[better]);
            ck_assert_int_eq(error_of_race(ranked[worse], ranked[better], _i), ranked[better]);
        }
    }
}

LOOP_TEST_EACH(a_retry_races_again_and_gives_its_own_error, 2)
{
    tl_client_opts opts = named_opts("[::1] 127.0.0.1", 1);
    opts.retries = 1;
    opts.backoff_ns = TL_SEC;
    start_race(opts);
    pass(DELAY);
    end_attempt("127.0.0.1", -ECONNREFUSED);
    pass(10 * TL_SEC);
    ck_assert_int_eq(attempts(), 1);
    end_attempt("[::1]", -ECONNREFUSED);
    set_hosts(_i ? "" : "127.0.0.2 127.0.0.3");
    pass(TL_SEC);
    await_attempt();
    if (!_i) {
        pass(DELAY);
        end_attempt("127.0.0.3", -ENETUNREACH);
        end_attempt("127.0.0.2", -EADDRNOTAVAIL);
    }
    ck_assert_int_eq(await_failure(&client), _i ? -ENXIO : -ENETUNREACH);
}

LOOP_TEST(an_address_that_met_a_shortage_is_tried_again_while_others_are_connecting)
{
    start_race(named_opts("127.0.0.1 127.0.0.2", 1));
    MUST(tl_mock_fail(fx.ctx, TL_MOCK_ADD, -ENOMEM));
    pass(DELAY);
    ck_assert_int_eq(attempts(), 1);
    pass(DELAY);
    end_attempt("127.0.0.2", -ECONNREFUSED);
    end_attempt("127.0.0.1", -ETIMEDOUT);
    ck_assert_int_eq(await_failure(&client), -ECONNREFUSED);
}

LOOP_TEST(a_shortage_that_kept_an_address_from_being_tried_is_the_reason)
{
    start_race(named_opts("127.0.0.1 127.0.0.2 127.0.0.3", 1));
    MUST(tl_mock_fail(fx.ctx, TL_MOCK_ADD, -ENOMEM));
    end_attempt("127.0.0.1", -ECONNREFUSED);
    end_attempt("127.0.0.3", -ECONNREFUSED);
    ck_assert_int_eq(await_failure(&client), -ENOMEM);
}

LOOP_TEST(a_winner_that_the_connection_cannot_take_is_closed)
{
    start_race(named_opts("127.0.0.1 127.0.0.2", 1));
    int fd = attempt_at("127.0.0.1")->watch->fd;
    MUST(tl_mock_fail(fx.ctx, TL_MOCK_ADD, -ENOSPC));
    end_attempt("127.0.0.1", 0);
    ck_assert_int_eq(await_failure(&client), -ENOSPC);
    EXPECT(!is_open(fd));
}

#define THREE_IPV4 "127.0.0.2 127.0.0.3 127.0.0.4 "
#define THREE_IPV6 "[::ffff:127.0.0.2] [::ffff:127.0.0.3] [::ffff:127.0.0.4] "

LOOP_TEST_EACH(many_addresses_of_one_family_do_not_crowd_out_the_other, 4)
{
    const char *const hosts[] = {THREE_IPV4 THREE_IPV4 THREE_IPV4 "[::1]",
                                 THREE_IPV6 THREE_IPV6 THREE_IPV6 "127.0.0.1"};
    const char *last = _i & 1 ? "127.0.0.1" : "[::1]";
    tl_address from = address_at(last, 0);
    tl_client_opts opts = named_opts(hosts[_i & 1], 1);
    opts.from = _i & 2 ? &from : NULL;
    start_race(opts);
    pass(DELAY);
    EXPECT(attempt_at(last));
}
