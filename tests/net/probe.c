#include "tests/net/probe.h"

#include <stdlib.h>

probe served[300], model;
atomic_int served_count;
server_record server;
bool is_over_tls;

static atomic_int closes;

static void note(tl_ctx *ctx, probe *self, tl_conn conn, int event)
{
    EXPECT(!self->closed);
    EXPECT(conn.sub.bits == self->conn.sub.bits);
    size_t length = strlen(self->log);
    bool repeat = event == DATA && length && self->log[length - 1] == DATA;
    if (!repeat && length + 1 < sizeof self->log)
        self->log[length] = (char)event;
    if (self->then)
        self->then(ctx, self, event);
}

static void on_open(tl_ctx *ctx, void *payload, tl_conn conn, void *arg)
{
    probe **slot = payload;
    EXPECT(arg == &model);
    if (!*slot) {
        int index = served_count++;
        EXPECT(index < COUNT_OF(served));
        *slot = &served[index];
        served[index].conn = conn;
        served[index].echo = model.echo;
        served[index].then = model.then;
    }
    probe *self = *slot;
    self->ctx = ctx;
    note(ctx, self, conn, OPEN);
    self->opened = true;
}

static void check_pattern(const char *data, size_t size, size_t offset)
{
    for (size_t at = 0; at < size; at += MIB)
        EXPECT(memcmp(data + at, pattern(offset + at), size - at < MIB ? size - at : MIB) == 0);
}

static void consume(tl_ctx *ctx, probe *self, tl_buffer *input)
{
    if (self->patterned)
        check_pattern(input->data, input->size, self->got);
    for (size_t i = 0; i < input->size && self->got + i + 1 < sizeof self->text; i++)
        self->text[self->got + i] = input->data[i];
    if (self->echo)
        MUST(tl_conn_send(ctx, self->conn, input->data, input->size));
    self->got += input->size;
    tl_buffer_consume(input, input->size);
}

static void on_data(tl_ctx *ctx, void *payload, tl_conn conn, tl_buffer *input)
{
    probe *self = *(probe **)payload;
    EXPECT(input->size > 0);
    self->shown = input->size;
    if (!self->hoard)
        consume(ctx, self, input);
    note(ctx, self, conn, DATA);
}

#define NOTING(name, event)                                                                        \
    static void name(tl_ctx *ctx, void *payload, tl_conn conn)                                     \
    {                                                                                              \
        note(ctx, *(probe **)payload, conn, event);                                                \
    }

NOTING(on_end, END)
NOTING(on_high_water, HIGH)
NOTING(on_drained, DRAINED)
NOTING(on_stopping, STOPPING)

static void on_close(tl_ctx *ctx, void *payload, tl_conn conn, int reason)
{
    probe *self = *(probe **)payload;
    EXPECT(tl_conn_get(ctx, conn) == NULL);
    self->reason = reason;
    note(ctx, self, conn, CLOSE);
    closes++;
    self->closed = true;
}

tl_conn_opts probe_opts(void)
{
    tl_conn_opts opts = tl_conn_make(on_data, &model);
    opts.size = sizeof(probe *);
    opts.on_open = on_open;
    opts.on_end = on_end;
    opts.on_high_water = on_high_water;
    opts.on_drained = on_drained;
    opts.on_stopping = on_stopping;
    opts.on_close = on_close;
    return opts;
}

void only_in_plain_text(const char *why)
{
    if (is_over_tls)
        not_applicable(why);
}

bool saw(const probe *self, int event)
{
    return strchr(self->log, event);
}

int adopt_pair(probe *self, tl_conn_opts opts, fd_pair pair)
{
    void *payload;
    MUST(tl_conn_adopt(fx.ctx, &opts, SYS(dup(pair.near)), &self->conn, &payload));
    *(probe **)payload = self;
    close(pair.near);
    return pair.far;
}

int adopt(probe *self, tl_conn_opts opts)
{
    return adopt_pair(self, opts, make_tcp_pair());
}

void probe_connect(probe *self, tl_client_opts opts)
{
    tl_conn_opts conn = probe_opts();
    opts.conn = opts.conn ? opts.conn : &conn;
    void *payload;
    MUST(tl_client_connect(fx.ctx, &opts, &self->conn, &payload));
    *(probe **)payload = self;
}

void say(const probe *self, const char *text)
{
    MUST(tl_conn_send(fx.ctx, self->conn, text, strlen(text)));
}

tl_address parsed(const char *text)
{
    tl_address address;
    MUST(tl_address_parse(text, &address, NULL));
    return address;
}

const char *name_of(int fd)
{
    static tl_address_text text;
    tl_address address = {.as.ipv4 = address_of(fd), .size = sizeof address.as.ipv4};
    return tl_address_name(&address, &text);
}

static void on_server_error(tl_ctx *ctx UNUSED, void *arg, int error)
{
    EXPECT(arg == &server);
    server.error = error;
    server.errors++;
}

static void on_server_drop(tl_ctx *ctx, void *arg)
{
    EXPECT(arg == &server);
    EXPECT(tl_server_stop(ctx, server.id, 0) == -ENOENT);
    server.drops++;
    server.closes_at_drop = closes;
}

void plan_server(const char *address)
{
    if (!address) {
        int placeholder = make_private_listener();
        address = name_of(placeholder);
        close(placeholder);
    }
    server.address = parsed(address);
    server.conn = probe_opts();
    server.opts = tl_server_make(&server.address, &server.conn);
    server.opts.on_error = on_server_error;
    server.opts.on_drop = on_server_drop;
    server.opts.arg = &server;
}

void start_server(void)
{
    MUST(tl_server_start(fx.ctx, &server.opts, &server.id));
    MUST(tl_server_address(fx.ctx, server.id, &server.address));
}

int connect_to_server(void)
{
    return connect_to(server.address.as.ipv4);
}

const char *pattern(size_t offset)
{
    enum {
        PERIOD = 100003
    };
    static char bytes[PERIOD + MIB];
    if (!bytes[0]) {
        for (uint32_t i = 0, state = 1U << 24; i < PERIOD;
             i++, state = state * 1664525 + 1013904223)
            bytes[i] = (char)(state >> 24);
        for (size_t at = PERIOD; at < sizeof bytes; at += PERIOD)
            memcpy(bytes + at, bytes, sizeof bytes - at < PERIOD ? sizeof bytes - at : PERIOD);
    }
    return bytes + offset % PERIOD;
}

void send_pattern(const probe *self, size_t size)
{
    for (size_t at = 0; at < size; at += MIB)
        MUST(tl_conn_send(fx.ctx, self->conn, pattern(at), size - at < MIB ? size - at : MIB));
}

static bool advance(ssize_t count, size_t *offset)
{
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    EXPECT(SYS(count) > 0);
    *offset += count;
    return true;
}

bool write_pattern(int fd, size_t *offset, size_t end)
{
    while (*offset < end) {
        size_t size = end - *offset < MIB ? end - *offset : MIB;
        if (!advance(send(fd, pattern(*offset), size, MSG_NOSIGNAL), offset))
            return false;
    }
    return true;
}

bool read_pattern(int fd, size_t *offset, size_t end)
{
    static char bytes[256 * KIB];
    for (size_t from; (from = *offset) < end;) {
        if (!advance(read(fd, bytes, end - from < sizeof bytes ? end - from : sizeof bytes),
                     offset))
            return false;
        check_pattern(bytes, *offset - from, from);
    }
    return true;
}

void expect_text(int fd, const char *text)
{
    char bytes[256] = "";
    for (size_t got = 0, size = strlen(text); got < size;)
        REPEAT_UNTIL(advance(read(fd, bytes + got, size - got), &got), turn(TL_MSEC));
    ck_assert_str_eq(bytes, text);
}

void expect_pattern(int fd, size_t size)
{
    size_t got = 0;
    REPEAT_UNTIL(read_pattern(fd, &got, size), turn(TL_MSEC));
}

static bool has_ended(int fd, int *error)
{
    static char bytes[64 * KIB];
    ssize_t count;
    while ((count = read(fd, bytes, sizeof bytes)) > 0)
        continue;
    *error = count ? -errno : 0;
    return *error != -EAGAIN && *error != -EINTR;
}

int await_end(int fd)
{
    int error;
    REPEAT_UNTIL(has_ended(fd, &error), turn(TL_MSEC));
    return error;
}

/* A ClientHello may have come first, and then the close is a reset. */
void expect_to_be_turned_away(void)
{
    int error = await_end(connect_to_server());
    EXPECT(is_over_tls ? error < 0 : error == 0);
}

static void on_release(tl_loan *loan)
{
    lent *self = loan->arg;
    free(self->bytes);
    self->bytes = NULL;
    self->releases++;
}

void make_lent(lent *self, size_t offset, size_t size)
{
    *self = (lent){.loan = tl_loan_make(on_release, self), .bytes = malloc(size + 1), .fd = -1};
    for (size_t at = 0; at < size; at += MIB)
        memcpy(self->bytes + at, pattern(offset + at), size - at < MIB ? size - at : MIB);
}

void make_lent_file(lent *self, size_t size)
{
    make_lent(self, 0, size);
    self->fd = make_file();
    EXPECT(write(self->fd, self->bytes, size) == (ssize_t)size);
}

fd_pair make_slow_pair(void)
{
    fd_pair pair = make_tcp_pair();
    SYS(setsockopt(pair.near, SOL_SOCKET, SO_SNDBUF, &(int){64 * KIB}, sizeof(int)));
    SYS(setsockopt(pair.far, SOL_SOCKET, SO_RCVBUF, &(int){128 * KIB}, sizeof(int)));
    return pair;
}

static void give_up(tl_ctx *ctx UNUSED, void *arg UNUSED, const tl_tick *tick UNUSED)
{
    fail_at(__FILE__, __LINE__, "run_until_quit", "nothing quit the loop");
}

void run_until_quit(void)
{
    tl_timer timer;
    tl_timer_opts opts = tl_timer_make(give_up, NULL);
    MUST(tl_timer_after(fx.ctx, &opts, patience_ns(), &timer));
    MUST(tl_loop_run(fx.loop));
    MUST(tl_timer_cancel(fx.ctx, timer));
}

int int_option(tl_conn conn, int level, int name)
{
    int fd, value;
    MUST(tl_get_fd(fx.ctx, conn.sub, &fd));
    SYS(getsockopt(fd, level, name, &value, &(socklen_t){sizeof value}));
    return value;
}
