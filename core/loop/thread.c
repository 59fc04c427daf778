/* A thread that runs a loop. */
#include "core/loop/thread.h"

#include <sched.h>
#include <stdio.h>

#include <thinloop/memory.h>

#include "core/base/condition.h"
#include "core/base/spawn.h"
#include "core/thread/mailbox.h"

enum {
    NAME_SIZE = 16 /* the kernel's, with the NUL */
};

enum stage {
    STARTING,
    RUNNING,
    ENDED,
};

struct tl_thread {
    pthread_t id; /* unless it is a runtime's */
    tl_remote *remote;
    pthread_mutex_t lock; /* over the stage */
    pthread_cond_t changed;
    enum stage stage;
    int start_result;
    int run_result;
    /* For the start only. */
    tl_thread_opts opts;
    cpu_set_t starters_cpus; /* as they would be without a pin */
    loop_maker *make;
    const size_t *index;
};

int tl__thread_opts_read(tl_thread_opts *out, const tl_thread_opts *opts)
{
    *out = tl_thread_make(NULL, NULL);
    int error = opts ? tl_opts_read(out, sizeof *out, opts) : 0;
    bool is_valid = !out->cpu_count == !out->cpus && !(out->flags & ~(uint64_t)TL_THREAD_SPREAD) &&
                    !(out->flags && out->cpus);
    return error || is_valid ? error : -EINVAL;
}

/* The index survives when the name is cut. A name is a nicety, so a failure is none of ours. */
static void set_name(const char *name, const size_t *index)
{
    char suffix[NAME_SIZE] = "";
    int length = index ? snprintf(suffix, sizeof suffix, "%u", (unsigned)*index) : 0;
    char full[2 * NAME_SIZE];
    (void)snprintf(full, sizeof full, "%.*s%s", NAME_SIZE - 1 - length, name, suffix);
    (void)pthread_setname_np(pthread_self(), full);
}

static int pin_to(int cpu)
{
    cpu_set_t set;
    int error = tl__cpus_from(&cpu, 1, &set);
    return error ? error : -pthread_setaffinity_np(pthread_self(), sizeof set, &set);
}

/* The members in turn; -1 if there are none. */
static int nth_cpu(const cpu_set_t *set, size_t index)
{
    size_t count = (size_t)CPU_COUNT(set);
    for (size_t cpu = 0, seen = 0; seen < count; cpu++)
        if (CPU_ISSET(cpu, set) && seen++ == index % count)
            return (int)cpu;
    return -1;
}

static int pin(const tl_thread *thread, size_t index)
{
    const tl_thread_opts *opts = &thread->opts;
    if (opts->flags & TL_THREAD_SPREAD)
        return pin_to(nth_cpu(&thread->starters_cpus, index));
    return opts->cpus ? pin_to(opts->cpus[index % opts->cpu_count]) : 0;
}

/* A runtime's threads share a real one, which is not theirs to name or to move. */
static int place(const tl_thread *thread, size_t index)
{
    if (tl__runtime)
        return 0;
    if (thread->opts.name)
        set_name(thread->opts.name, thread->index);
    return pin(thread, index);
}

static int set_up(tl_thread *thread, tl_loop **loop)
{
    const tl_thread_opts *opts = &thread->opts;
    size_t index = thread->index ? *thread->index : 0;
    int error = place(thread, index);
    if (error || (error = thread->make(opts->loop, loop)) ||
        (error = tl_remote_acquire(tl_loop_ctx(*loop), &thread->remote)))
        return error;
    tl_loop_ctx(*loop)->index = index;
    tl_loop_ctx(*loop)->worker_cpus.before_pin = thread->starters_cpus;
    error = opts->on_init ? opts->on_init(tl_loop_ctx(*loop), opts->arg, index) : 0;
    return error < 0 ? error : 0;
}

static void reach(tl_thread *thread, enum stage stage)
{
    pthread_mutex_lock(&thread->lock);
    thread->stage = stage;
    condition_wake(&thread->changed);
    pthread_mutex_unlock(&thread->lock);
}

static void await(tl_thread *thread, enum stage stage)
{
    pthread_mutex_lock(&thread->lock);
    while (thread->stage < stage)
        (void)condition_wait(&thread->changed, &thread->lock, INT64_MAX);
    pthread_mutex_unlock(&thread->lock);
}

static void run(void *arg)
{
    tl_thread *thread = arg;
    tl_loop *loop = NULL;
    int error = thread->start_result = set_up(thread, &loop);
    reach(thread, RUNNING);
    if (!error)
        error = tl_loop_run(loop);
    int free_error = tl_loop_free(loop);
    thread->run_result = error ? error : free_error;
    reach(thread, ENDED);
}

static void *run_for_real(void *thread)
{
    run(thread);
    return NULL;
}

void tl__thread_join(tl_thread *thread)
{
    if (tl__runtime)
        await(thread, ENDED);
    else
        pthread_join(thread->id, NULL);
}

int tl__thread_free(tl_thread *thread)
{
    int result = thread->run_result;
    tl_remote_release(thread->remote);
    pthread_cond_destroy(&thread->changed);
    pthread_mutex_destroy(&thread->lock);
    tl_free(thread);
    return result;
}

int tl__thread_start(const tl_thread_opts *opts, loop_maker *make, const size_t *index,
                     tl_thread **out)
{
    tl_thread_opts read;
    int error = tl__thread_opts_read(&read, opts);
    if (error)
        return error;
    tl_thread *thread = tl_malloc(sizeof *thread);
    if (!thread)
        return -ENOMEM;
    const tl_ctx *starter = tl_current();
    *thread =
        (tl_thread){.lock = PTHREAD_MUTEX_INITIALIZER,
                    .opts = read,
                    .starters_cpus = tl__cpus_unpinned(starter ? &starter->worker_cpus : NULL),
                    .make = make,
                    .index = index};
    condition_init(&thread->changed);
    error = tl__runtime ? tl__runtime->thread_start(tl__runtime, run, thread)
                        : spawn(&thread->id, run_for_real, thread);
    if (error) {
        (void)tl__thread_free(thread);
        return error;
    }
    await(thread, RUNNING);
    if (thread->start_result) {
        tl__thread_join(thread);
        return tl__thread_free(thread);
    }
    *out = thread;
    return 0;
}

tl_remote *tl_thread_remote(const tl_thread *thread)
{
    return thread->remote;
}

int tl_thread_stop(tl_thread *thread)
{
    if (!thread)
        return 0;
    if (remote_is_home(thread->remote))
        return -EDEADLK;
    (void)tl_remote_quit(thread->remote); /* -EPIPE: it has quit by itself */
    tl__thread_join(thread);
    return tl__thread_free(thread);
}
