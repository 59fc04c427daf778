#include "tools/examples/kv/simulation/checker.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "tools/examples/kv/bytes.h"

#define PATIENCE_NS (500 * TL_MSEC)
#define LONGEST_PAUSE_NS (60 * TL_MSEC)

enum {
    LONGEST_VALUE = 1500 /* which spans sectors */
};

typedef struct {
    char text[LONGEST_VALUE + 16];
} value_text;

static span value_of(int version, value_text *out)
{
    size_t size = (size_t)snprintf(out->text, sizeof out->text, "%d:", version);
    size_t filler = (size_t)version * 7919 % (version % 3 ? 40 : LONGEST_VALUE);
    memset(out->text + size, 'a' + version % 26, filler);
    return (span){out->text, size + filler};
}

/* The model of a key. */

static bool may_be(const key_model *key, int version)
{
    bool is_possible = false;
    for (int i = 0; i < key->count; i++)
        is_possible |= key->all[i].version == version;
    return is_possible;
}

static bool may_exist(const key_model *key)
{
    bool is_possible = false;
    for (int i = 0; i < key->count; i++)
        is_possible |= key->all[i].version != 0;
    return is_possible;
}

/* A write on a connection that the client has given up may be on its way for as long as that run
 * of kv lasts. */
static void settle(key_model *key, int version, int run)
{
    int kept = 0;
    for (int i = 0; i < key->count; i++)
        if (key->all[i].until >= run)
            key->all[kept++] = key->all[i];
    key->all[kept++] = (possibility){.version = version};
    key->count = kept;
}

static void doubt_the_unanswered(checking_client *self)
{
    for (int i = self->answered_count; i < self->asked_count; i++) {
        const question *asked = &self->asked[i];
        key_model *key = &self->keys[asked->key];
        if (asked->command == SET || asked->command == DEL)
            key->all[key->count++] = (possibility){asked->version, self->run};
    }
    self->asked_count = self->answered_count = 0;
    self->is_auditing = false;
}

/* Asking. */

static void ask(tl_ctx *ctx, checking_client *self, question asked)
{
    static const char *const names[] = {"GET", "SET", "DEL", "INCR n", "BGREWRITEAOF"};
    value_text room;
    span value = asked.command == SET ? value_of(asked.version, &room) : span_of("");
    char line[sizeof(value_text) + 32];
    int size = asked.command >= INCR
                   ? snprintf(line, sizeof line, "%s\n", names[asked.command])
                   : snprintf(line, sizeof line, "%s k%d.%d %.*s\n", names[asked.command],
                              self->number, asked.key, (int)value.size, value.data);
    asked.least = self->checker->count;
    self->checker->incrs += asked.command == INCR;
    self->asked[self->asked_count++] = asked;
    tl_conn_send(ctx, self->conn, line, (size_t)size);
}

static void audit(tl_ctx *ctx, checking_client *self)
{
    self->is_auditing = self->checker->is_ending;
    for (int key = 0; key < KEYS; key++)
        ask(ctx, self, (question){.command = GET, .key = key});
    ask(ctx, self, (question){.command = INCR});
}

static question draw_question(checking_client *self)
{
    question drawn = {.key = (int)tl_sim_random(KEYS)};
    uint64_t roll = self->keys[drawn.key].count < MOST_DOUBTS ? tl_sim_random(100) : 0;
    drawn.command = roll < 25   ? GET
                    : roll < 65 ? SET
                    : roll < 75 ? DEL
                    : roll < 98 ? INCR
                                : REWRITE;
    drawn.version = drawn.command == SET ? ++self->last_version : 0;
    return drawn;
}

static void on_tick(tl_ctx *ctx, void *arg, const tl_tick *tick)
{
    checking_client *self = arg;
    if (self->has_audited)
        return;
    tl_timer_rearm_after(ctx, tick->timer, (int64_t)tl_sim_random(LONGEST_PAUSE_NS));
    if (self->asked_count || !tl_conn_get(ctx, self->conn))
        return;
    if (self->checker->is_ending) {
        audit(ctx, self);
        return;
    }
    for (uint64_t count = 1 + tl_sim_random(PIPELINE); count > 0; count--)
        ask(ctx, self, draw_question(self));
}

/* Checking. */

typedef struct {
    char type;
    span text;      /* of a line, or a bulk string's bytes; its `data` is NULL for nil */
    int64_t number; /* of an integer */
} answer;

/* Returns its size, or 0 until it is whole. */
static size_t read_answer(const tl_buffer *input, answer *out)
{
    size_t length = 0, size = tl_buffer_find_line(input, &length);
    if (!size)
        return 0;
    *out = (answer){input->data[0], span_from((span){input->data, length}, length > 0), -1};
    if (!span_to_integer(out->text, &out->number) || out->type != '$')
        return size;
    bool is_nil = out->number < 0;
    out->text = is_nil ? (span){0} : (span){input->data + size, (size_t)out->number};
    size += is_nil ? 0 : out->text.size + 2;
    return size <= input->size ? size : 0;
}

static bool starts_with(span text, const char *start)
{
    return span_equals((span){text.data, MIN(text.size, strlen(start))}, span_of(start));
}

/* -1 if nobody wrote it. */
static int version_of(span value)
{
    const char *colon = value.data ? memchr(value.data, ':', value.size) : NULL;
    int64_t version = 0;
    if (!colon || !span_to_integer((span){value.data, (size_t)(colon - value.data)}, &version))
        return value.data ? -1 : 0;
    return span_equals(value, value_of((int)version, &(value_text){0})) ? (int)version : -1;
}

static void check_count(checker *all, const question *asked, int64_t count)
{
    if (count <= asked->least || count > all->incrs)
        tl_sim_fail("an acknowledged write is lost, or one is done twice: INCR gives %jd after %jd",
                    (intmax_t)count, (intmax_t)asked->least);
    all->count = MAX(all->count, count);
}

static void check(checking_client *self, const question *asked, const answer *got)
{
    static const char types[] = {
        [GET] = '$', [SET] = '+', [DEL] = ':', [INCR] = ':', [REWRITE] = '+'};
    key_model *key = &self->keys[asked->key];
    int version = asked->command == GET ? version_of(got->text) : asked->version;
    if (asked->command == REWRITE && starts_with(got->text, "ERR Background"))
        return;
    if (got->type != types[asked->command])
        tl_sim_fail("kv answers \"%c%.*s\"", got->type, (int)got->text.size, got->text.data);
    else if (asked->command == INCR)
        check_count(self->checker, asked, got->number);
    else if (asked->command == GET && !may_be(key, version))
        tl_sim_fail("an acknowledged write is lost: k%d.%d has version %d, and not %d",
                    self->number, asked->key, version, key->all[key->count - 1].version);
    else if (asked->command == DEL && !(got->number ? may_exist(key) : may_be(key, 0)))
        tl_sim_fail("an acknowledged write is lost: DEL k%d.%d gives %jd", self->number, asked->key,
                    (intmax_t)got->number);
    else if (asked->command != REWRITE)
        settle(key, version, self->run);
}

static void on_data(tl_ctx *ctx, void *payload, tl_conn conn, tl_buffer *input)
{
    checking_client *self = *(checking_client **)payload;
    answer got;
    for (size_t size; (size = read_answer(input, &got)); tl_buffer_consume(input, size)) {
        if (self->answered_count == self->asked_count)
            tl_sim_fail("kv answers what nobody has asked");
        if (self->answered_count == self->asked_count ||
            (got.type == '-' && starts_with(got.text, "ERR cannot write the log"))) {
            tl_conn_abort(ctx, conn, -EIO);
            return;
        }
        check(self, &self->asked[self->answered_count++], &got);
        if (self->answered_count == self->asked_count) {
            self->has_audited |= self->is_auditing;
            self->asked_count = self->answered_count = 0;
        }
    }
}

/* Connecting. */

static void on_open(tl_ctx *ctx, void *payload, tl_conn conn, void *arg)
{
    checking_client *self = *(checking_client **)payload = arg;
    self->conn = conn;
    self->run = self->checker->runs;
    audit(ctx, self);
}

static void on_close(tl_ctx *ctx, void *payload, tl_conn conn, int reason)
{
    (void)ctx, (void)conn, (void)reason;
    doubt_the_unanswered(*(checking_client **)payload);
}

static int start_client(tl_ctx *ctx, checking_client *self)
{
    for (int key = 0; key < KEYS; key++)
        self->keys[key].count = 1;
    tl_conn_opts conn = tl_conn_make(on_data, self);
    conn.size = sizeof(checking_client *);
    conn.on_open = on_open;
    conn.on_close = on_close;
    conn.receive_ns = PATIENCE_NS;
    tl_client_opts opts = tl_client_make("kv:6379", &conn);
    opts.timeout_ns = PATIENCE_NS;
    opts.backoff_ns = opts.max_backoff_ns = LONGEST_PAUSE_NS;
    tl_timer_opts timer = tl_timer_make(on_tick, self);
    int error = tl_client_start(ctx, &opts, NULL);
    return error ? error : tl_timer_after(ctx, &timer, 0, NULL);
}

int checker_start(tl_loop *loop, void *arg)
{
    checker *all = arg;
    int error = 0;
    for (int i = 0; i < CLIENTS && !error; i++) {
        all->clients[i] = (checking_client){.checker = all, .number = i};
        error = start_client(tl_loop_ctx(loop), &all->clients[i]);
    }
    return error;
}

bool checker_is_done(void *arg)
{
    const checker *all = arg;
    bool is_done = true;
    for (int i = 0; i < CLIENTS; i++)
        is_done &= all->clients[i].has_audited;
    return is_done;
}
