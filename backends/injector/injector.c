/* The injector. It uses the public headers alone, and is meant to be read as an example. */
#include <errno.h>
#include <time.h>

#include <thinloop/injector.h>

#include "core/base/random.h"

struct tl_driver {
    tl_injector_opts opts;
    /* Apart, so that a seed does the same to the same steps however the waits fall. */
    uint64_t for_steps, for_waits;
};

static bool happens(uint64_t *state, double share)
{
    return (double)(next_random(state) >> 11) * 0x1p-53 < share;
}

static int64_t random_delay(const tl_driver *self, uint64_t *state)
{
    return (int64_t)(next_random(state) % ((uint64_t)self->opts.max_delay_ns + 1));
}

static bool is_share(double share)
{
    return share >= 0 && share <= 1;
}

static int injector_open(tl_driver *self, tl_host *host, const void *arg)
{
    (void)host;
    tl_injector_opts *opts = &self->opts;
    *opts = tl_injector_defaults();
    int error = arg ? tl_opts_read(opts, sizeof *opts, arg) : 0;
    self->for_steps = opts->seed;
    self->for_waits = ~opts->seed;
    if (!opts->min_bytes)
        opts->min_bytes = 1;
    bool is_valid = is_share(opts->delayed_steps) && is_share(opts->delayed_waits) &&
                    is_share(opts->cut_steps) && opts->max_delay_ns >= 0 &&
                    opts->max_delay_ns <= TL_SEC;
    return error || is_valid ? error : -EINVAL;
}

static int injector_wait(tl_driver *self, tl_ready *records, int capacity, int64_t deadline)
{
    int count = tl_inner_wait(self, records, capacity, deadline);
    if (count > 0 && happens(&self->for_waits, self->opts.delayed_waits)) {
        int64_t delay_ns = random_delay(self, &self->for_waits);
        (void)nanosleep(&(struct timespec){delay_ns / TL_SEC, delay_ns % TL_SEC}, NULL);
    }
    return count;
}

static void injector_on_step(tl_driver *self, const tl_request *request, tl_step_change *change)
{
    if (happens(&self->for_steps, self->opts.delayed_steps))
        change->delay_ns += random_delay(self, &self->for_steps);
    size_t least = self->opts.min_bytes;
    size_t size =
        happens(&self->for_steps, self->opts.cut_steps) ? tl_request_cuttable(request) : 0;
    if (size > least && !change->max_bytes)
        change->max_bytes = least + next_random(&self->for_steps) % (size - least);
}

const tl_wrapper *tl_injector(void)
{
    static const tl_wrapper wrapper = {
        .struct_size = sizeof wrapper,
        .name = "injector",
        .size = sizeof(tl_driver),
        .open = injector_open,
        .wait = injector_wait,
        .on_step = injector_on_step,
    };
    return &wrapper;
}
