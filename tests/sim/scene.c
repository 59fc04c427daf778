#include "tests/sim/scene.h"

#include <malloc.h>
#include <stdlib.h>

tl_sim *sim;

static FILE *teller;
static char *told;
static size_t told_size;

void close_world(void)
{
    MUST(tl_sim_free(sim));
    if (teller)
        SYS(fclose(teller));
    free(told);
    sim = NULL;
    teller = NULL;
    told = NULL;
}

__attribute__((constructor)) static void close_after_each_test(void)
{
    register_fixture(NULL, close_world);
}

static void open_without(uint64_t seed, uint64_t faults)
{
    close_world();
    tl_sim_opts opts = tl_sim_make(seed);
    opts.without = faults;
    opts.story = teller = open_memstream(&told, &told_size);
    MUST(tl_sim_new(&opts, &sim));
}

void open_world(uint64_t seed)
{
    open_without(seed, TL_SIM_ALL_FAULTS);
}

void open_stormy_world(uint64_t seed)
{
    open_without(seed, 0);
}

const char *story(void)
{
    SYS(fflush(teller));
    return told;
}

tl_sim_host *add_host(const char *name, tl_sim_start_fn *start, void *arg)
{
    tl_sim_host *host = NULL;
    tl_sim_host_opts opts = tl_sim_host_make(name, start, arg);
    MUST(tl_sim_host_add(sim, &opts, &host));
    return host;
}

tl_address address_at(const char *text)
{
    tl_address address;
    MUST(tl_address_parse(text, &address, NULL));
    return address;
}

void pass(int64_t span_ns)
{
    if (tl_sim_run(sim, span_ns))
        ck_abort_msg("the run has failed:\n%s", story());
}

void after(tl_ctx *ctx, int64_t delay_ns, tl_timer_fn *on_tick, void *arg)
{
    tl_timer_opts opts = tl_timer_make(on_tick, arg);
    MUST(tl_timer_after(ctx, &opts, delay_ns, NULL));
}

__attribute__((weak)) size_t __sanitizer_get_current_allocated_bytes(void);

/* glibc counts its cache of small blocks as in use, so that is filled first. */
size_t bytes_in_use(void)
{
    if (__sanitizer_get_current_allocated_bytes)
        return __sanitizer_get_current_allocated_bytes();
    for (size_t size = 24; size <= 1032; size += 16) {
        void *volatile blocks[256];
        for (int i = 0; i < COUNT_OF(blocks); i++)
            blocks[i] = malloc(size);
        for (int i = 0; i < COUNT_OF(blocks); i++)
            free(blocks[i]);
    }
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}
