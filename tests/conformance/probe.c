#include "tests/conformance/probe.h"

#include <stdio.h>
#include <string.h>

static void check_event(const probe *self, const tl_event *event)
{
    uint32_t interest = 0;
    MUST(tl_get_interest(fx.ctx, self->sub, &interest));
    EXPECT(event->sub.bits == self->sub.bits);
    EXPECT(event->fd == self->fd);
    EXPECT(event->interest == interest);
    EXPECT(interest & (TL_READ | TL_WRITE | TL_PRIORITY | TL_READ_CLOSED));
    EXPECT(event->ready != 0);
    EXPECT((event->ready & ~(interest | TL_ERROR | TL_HANGUP)) == 0);
    EXPECT((event->ready & (TL_EDGE | TL_ONESHOT | TL_EXCLUSIVE)) == 0);
    EXPECT(self->calls == 0 || self->turn != loop_stats().turns);
}

static void on_event(tl_ctx *ctx, void *payload, const tl_event *event)
{
    probe *self = *(probe **)payload;
    EXPECT(ctx == fx.ctx);
    check_event(self, event);
    self->calls++;
    self->ready = event->ready;
    self->turn = loop_stats().turns;
    if (self->drains)
        drain(self->fd);
    if (self->on_event)
        self->on_event(self);
}

static void on_drop(tl_ctx *ctx, void *payload)
{
    probe *self = *(probe **)payload;
    EXPECT(ctx == fx.ctx);
    self->drops++;
    if (self->on_drop)
        self->on_drop(self);
}

int probe_try_add(probe *self, int fd, uint32_t interest)
{
    tl_sub_opts opts = tl_sub_make(fd, interest, on_event);
    opts.on_drop = on_drop;
    opts.size = sizeof(probe *);
    opts.flags = self->flags;
    void *payload = NULL;
    int result = tl_add(fx.ctx, &opts, &self->sub, &payload);
    if (result == 0) {
        *(probe **)payload = self;
        self->fd = fd;
    }
    return result;
}

void probe_add(probe *self, int fd, uint32_t interest)
{
    MUST(probe_try_add(self, fd, interest));
}

uint32_t probe_next(probe *self)
{
    int before = self->calls;
    RUN_UNTIL(self->calls > before);
    return self->ready;
}

void probe_expect_silence(const probe *self)
{
    int before = self->calls;
    settle();
    tl_bits_text text;
    ck_assert_msg(self->calls == before, "called with %s", tl_bits_name(self->ready, &text));
    expect_idle();
}

void probe_delete(probe *self)
{
    MUST(tl_delete(fx.ctx, self->sub));
}

void probe_delete_other(probe *self)
{
    probe_delete(self->other);
}

static char traced[1024];

void trace(const char *word)
{
    size_t used = strlen(traced);
    (void)snprintf(traced + used, sizeof traced - used, "%s%s", used ? " " : "", word);
}

void expect_trace(const char *words)
{
    ck_assert_str_eq(traced, words);
    traced[0] = '\0';
}

void trace_drop(tl_ctx *ctx UNUSED, void *word)
{
    trace(word);
}

void trace_tick(tl_ctx *ctx UNUSED, void *word, const tl_tick *tick UNUSED)
{
    trace(word);
}

void trace_task(tl_ctx *ctx UNUSED, tl_task *task, int status)
{
    EXPECT(status == 0 || status == -ECANCELED);
    trace(status == 0 ? task->arg : "cancelled");
}

bool trace_hook(tl_ctx *ctx UNUSED, void *word, tl_phase phase UNUSED)
{
    trace(word);
    return false;
}

void tally_drop(tl_ctx *ctx UNUSED, void *count)
{
    ++*(int *)count;
}

void tally_tick(tl_ctx *ctx, void *count, const tl_tick *tick UNUSED)
{
    tally_drop(ctx, count);
}

void tally_task(tl_ctx *ctx, tl_task *task, int status UNUSED)
{
    tally_drop(ctx, task->arg);
}

tl_timer timer_after(int64_t delay_ns, tl_timer_fn *on_tick, void *arg)
{
    tl_timer_opts opts = tl_timer_make(on_tick, arg);
    tl_timer timer;
    MUST(tl_timer_after(fx.ctx, &opts, delay_ns, &timer));
    return timer;
}

tl_hook hook_at(uint32_t phases, tl_hook_fn *on_phase, void *arg)
{
    tl_hook_opts opts = tl_hook_make(phases, on_phase, arg);
    tl_hook hook;
    MUST(tl_hook_add(fx.ctx, &opts, &hook));
    return hook;
}

tl_remote *loop_remote(void)
{
    /* The loop keeps a reference of its own. */
    tl_remote *remote = NULL;
    MUST(tl_remote_acquire(fx.ctx, &remote));
    tl_remote_release(remote);
    return remote;
}

bool has_mode(uint32_t mode)
{
    if ((tl_modes(fx.ctx) & mode) == mode)
        return true;
    static probe refused;
    ck_assert_int_eq(probe_try_add(&refused, make_eventfd(), TL_READ | mode), -EOPNOTSUPP);
    return false;
}

void need_mode(uint32_t mode)
{
    if (has_mode(mode))
        return;
    close_loop();
    not_applicable("the backend lacks the mode");
}

tl_channel add_reading(const tl_channel_opts *opts)
{
    tl_channel channel;
    MUST(tl_channel_add(fx.ctx, opts, &channel));
    MUST(tl_channel_set_reading(fx.ctx, channel, true));
    return channel;
}
