#include "tests/net/filter_probe.h"

#include <stdio.h>

framing framer;
char last_why[128];

tl_filter *framing_filter(void)
{
    static tl_filter *filter;
    tl_filter_opts opts = framing_opts(&framer);
    if (!filter)
        MUST(tl_filter_new(&opts, &filter));
    return filter;
}

void note_why(tl_ctx *ctx)
{
    const char *why = tl_conn_why(ctx, NULL);
    (void)snprintf(last_why, sizeof last_why, "%s", why ? why : "");
}

static void on_close(tl_ctx *ctx, void *self, tl_conn conn, int reason)
{
    note_why(ctx);
    probe_opts().on_close(ctx, self, conn, reason);
}

tl_conn_opts filtered_opts(void)
{
    tl_conn_opts opts = probe_opts();
    opts.on_close = on_close;
    opts.filter = framing_filter();
    return opts;
}

void greet(int peer)
{
    expect_text(peer, FRAMING_HELLO);
    put(peer, FRAMING_HELLO);
}

int open_filtered(probe *self, tl_conn_opts opts, fd_pair pair)
{
    int peer = adopt_pair(self, opts, pair);
    greet(peer);
    RUN_UNTIL(self->opened);
    return peer;
}

void put_frame(int peer, char kind, size_t length)
{
    EXPECT(write(peer, (char[]){kind, (char)(length >> 8), (char)length}, 3) == 3);
}

static const char *flipped(const char *text)
{
    static char bytes[256];
    for (size_t i = 0; i <= strlen(text); i++)
        bytes[i] = (char)(text[i] ? text[i] ^ 0x80 : 0);
    return bytes;
}

void put_data(int peer, const char *text)
{
    put_frame(peer, 'D', strlen(text));
    put(peer, flipped(text));
}

void expect_frame(int peer, char kind, size_t length)
{
    unsigned char header[3];
    RUN_UNTIL(recv(peer, header, sizeof header, MSG_PEEK) == sizeof header);
    EXPECT(read(peer, header, sizeof header) == sizeof header);
    ck_assert_int_eq(header[0], kind);
    ck_assert_uint_eq(header[1] << 8 | header[2], length);
}

void expect_data(int peer, const char *text)
{
    expect_frame(peer, 'D', strlen(text));
    expect_text(peer, flipped(text));
}
