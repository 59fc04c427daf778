#include "tests/faults/stream.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

test_stream stream;

typedef struct {
    tl_loan loan;
    bool is_out;
} watched_loan;

static watched_loan loans[4];
static int loan_count;

static void on_close(tl_ctx *ctx UNUSED, void *self UNUSED, tl_conn conn UNUSED, int reason)
{
    CHECK(stream.is_open);
    ok(reason);
    stream.is_open = false;
    stream.reason = reason;
}

tl_conn_opts stream_opts(void)
{
    tl_conn_opts opts = tl_conn_make(NULL, NULL);
    opts.on_close = on_close;
    return opts;
}

bool open_stream(tl_conn_opts opts)
{
    int ends[2];
    SPARED(SYS(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends)));
    SPARED(SYS(setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &(int){4096}, sizeof(int))));
    loan_count = 0;
    stream = (test_stream){.far = for_this_run(ends[1])};
    for (size_t i = 0; i < MESSAGE_SIZE; i++)
        stream.message[i] = (char)(i % 101);
    stream.is_open = ok(tl_conn_adopt(fx.ctx, &opts, ends[0], &stream.conn, NULL));
    if (!stream.is_open)
        CHECK(close(ends[0]) == 0);
    return stream.is_open;
}

int take_far_end(void)
{
    int fd;
    SPARED(fd = SYS(dup(stream.far)));
    SPARED(SYS(dup3(eventfd_for_this_run(0), stream.far, O_CLOEXEC)));
    return fd;
}

const char *unsent(void)
{
    return stream.message + stream.accepted;
}

bool sent(int result, size_t size)
{
    stream.accepted += ok(result) ? size : 0;
    return result >= 0;
}

static void on_release(tl_loan *loan)
{
    watched_loan *watched = loan->arg;
    CHECK(watched->is_out);
    watched->is_out = false;
    finished();
}

tl_loan *new_loan(void)
{
    CHECK(loan_count < COUNT_OF(loans));
    watched_loan *watched = &loans[loan_count++];
    *watched = (watched_loan){tl_loan_make(on_release, watched), started(0)};
    return &watched->loan;
}

bool sent_on_loan(int result, size_t size, tl_loan *loan)
{
    const watched_loan *watched = loan->arg;
    CHECK(watched->is_out);
    tl_loan_release(loan);
    CHECK(result >= 0 || !watched->is_out);
    return sent(result, size);
}

bool send_copied(size_t size)
{
    return sent(tl_conn_send(fx.ctx, stream.conn, unsent(), size), size);
}

bool send_lent(size_t size)
{
    tl_loan *loan = new_loan();
    return sent_on_loan(tl_conn_lend(fx.ctx, stream.conn, unsent(), size, loan), size, loan);
}

int file_of_the_message(void)
{
    int file;
    SPARED(file = for_this_run(make_file()));
    SPARED(CHECK(pwrite(file, stream.message, MESSAGE_SIZE, 0) == MESSAGE_SIZE));
    return file;
}

bool send_from_a_file(size_t size)
{
    int file = file_of_the_message();
    SPARED(CHECK(ftruncate(file, (off_t)(stream.accepted + size)) == 0));
    tl_loan *loan = new_loan();
    int64_t offset = (int64_t)stream.accepted;
    return sent_on_loan(tl_conn_send_file(fx.ctx, stream.conn, file, offset, TL_TO_END, loan), size,
                        loan);
}

static bool read_some(void)
{
    static char bytes[MESSAGE_SIZE];
    ssize_t size;
    SPARED(size = recv(stream.far, bytes, sizeof bytes, 0));
    if (size <= 0)
        return false;
    CHECK(stream.received + (size_t)size <= stream.accepted);
    CHECK(memcmp(bytes, stream.message + stream.received, (size_t)size) == 0);
    stream.received += (size_t)size;
    return true;
}

static bool has_ended(void)
{
    while (read_some())
        continue;
    return !stream.is_open;
}

bool read_to_the_end(void)
{
    TURN_UNTIL(has_ended());
    CHECK(stream.reason != 0 || stream.received == stream.accepted);
    return stream.reason == 0;
}

bool close_stream(void)
{
    (void)tl_conn_close(fx.ctx, stream.conn);
    return read_to_the_end();
}
