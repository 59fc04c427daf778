/* OpenSSL runs out of memory, at one point after another of a connection's life.
 *
 * THINLOOP_TLS_STRIDE=1 fails every allocation in turn, which takes half a minute. */
#include "tests/tls/openssl_memory.h"
#include "tests/tls/peer.h"

enum {
    SIZE = 20000,
    SAMPLES = 20
};

static SSL_SESSION *session; /* for the peer to offer */

static bool start_ours(role part, tl_tls *tls)
{
    fd_pair pair = make_socket_pair();
    tl_conn_opts opts = tls_conn_opts(tls);
    opts.on_end = NULL;
    start_peer(part, pair.far);
    peer_offer(session);
    peer.patterned = true;
    reset_side(&ours);
    ours.probe.echo = ours.probe.patterned = true;
    void *payload = NULL;
    allocations.is_counting = true;
    int error = tl_conn_adopt(fx.ctx, &opts, pair.near, &ours.probe.conn, &payload);
    if (!error) {
        *(probe **)payload = &ours.probe;
        return true;
    }
    ck_assert_int_eq(error, -ENOMEM);
    ours.probe.reason = error;
    SYS(close(pair.near));
    return false;
}

/* The peer's own allocations never fail. */
static void ask_for_echo(void)
{
    DRIVE_UNTIL(SSL_is_init_finished(peer.ssl) || ours.probe.closed);
    allocations.is_counting = false;
    if (!ours.probe.closed && !peer.error) {
        peer_write(pattern(0), SIZE);
        peer_say_farewell();
    }
    allocations.is_counting = true;
    DRIVE_UNTIL(ours.probe.closed && peer.has_ended);
}

/* The probe checks that nothing follows on_close, and both ends check each byte. Returns whether
 * the connection has failed. */
static bool live(role part, tl_tls *tls, long failing)
{
    allocations = (allocation_plan){.failing = failing};
    if (start_ours(part, tls))
        ask_for_echo();
    allocations.is_counting = false;
    SYS(close(peer.fd));
    int reason = ours.probe.reason;
    EXPECT(reason || (peer.got == SIZE && peer.has_close_notify));
    EXPECT(!peer.has_close_notify || peer.got == SIZE);
    /* OpenSSL reports many of these failures as something else, even as a bad certificate. */
    if (reason && reason != -ENOMEM && reason != -EPROTO && reason != -EKEYREJECTED)
        ck_abort_msg("allocation %ld led to %s. %s", failing, strerror(-reason), ours.why);
    return reason;
}

LOOP_TEST_EACH(a_failed_allocation_ends_a_connection_once_and_harms_no_other, 2 * EACH_WAY)
{
    role part = choose_way(_i);
    bool resumes = _i >= EACH_WAY;
    tl_tls *tls = new_mutual(part);
    int buffers = record_buffer_count();
    if (!resumes)
        prevent_resumption(part);
    EXPECT(!live(part, tls, 0));
    if (resumes && part == AS_SERVER)
        session = SSL_SESSION_dup(SSL_get_session(peer.ssl));
    EXPECT(!live(part, tls, 0) && SSL_session_reused(peer.ssl) == resumes);
    long count = allocations.count, failures = 0, stride = count / SAMPLES + 1;
    stride = (long)env_number("THINLOOP_TLS_STRIDE", (double)stride);
    for (long failing = 1; failing <= count; failing += stride)
        failures += live(part, tls, failing);
    EXPECT(failures > 0);
    EXPECT(!live(part, tls, 0));
    SSL_free(peer.ssl);
    ck_assert_int_eq(record_buffer_count(), buffers);
}
