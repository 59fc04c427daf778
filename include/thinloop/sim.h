/* The simulator: hosts with their network, disks and clock, on one thread and from one seed.
 *
 * This is libthinloop-sim. A world belongs to the thread that made it, and every call here must be
 * made on that thread: by the scenario, or by a host's code while the world runs. If the simulator
 * itself runs out of memory, it says so and aborts. */
#ifndef THINLOOP_SIM_H
#define THINLOOP_SIM_H

#include <stdio.h>

#include <thinloop/loop.h>
#include <thinloop/trace.h>

TL_BEGIN_DECLS_

/* A world, and one of its hosts, which lasts as long. */
typedef struct tl_sim tl_sim;
typedef struct tl_sim_host tl_sim_host;

/* The kinds of fault. Each is a bit, so they combine into sets. */
typedef enum {
    /* These begin at once, and last for a span. */
    TL_SIM_CRASH = 0x1,      /* a power cut: peers are not told, and unsynced data is at risk */
    TL_SIM_KILL = 0x2,       /* kill -9: its sockets are closed, and the page cache stays */
    TL_SIM_PARTITION = 0x4,  /* nothing passes between it and the peer */
    TL_SIM_ONE_WAY = 0x8,    /* nothing passes from it to the peer */
    TL_SIM_CLOG = 0x10,      /* what it sends to the peer is held, and arrives afterwards */
    TL_SIM_RESET = 0x20,     /* its TCP connections with the peer are reset; there is no span */
    TL_SIM_FULL_DISK = 0x40, /* whatever needs more space gets -ENOSPC */

    /* These wait for the host's next such step. Only a delay and a slow disk have a span. */
    TL_SIM_SPLIT = 0x80,           /* bytes that it sent together arrive in two parts */
    TL_SIM_DELAY = 0x100,          /* a packet that it sends is late */
    TL_SIM_LOSS = 0x200,           /* a datagram that it sends is lost */
    TL_SIM_DUPLICATE = 0x400,      /* or arrives twice */
    TL_SIM_SLOW_DISK = 0x800,      /* an operation on a file or a path is late */
    TL_SIM_IO_ERROR = 0x1000,      /* a read or a write of a file gets -EIO */
    TL_SIM_FAILED_SYNC = 0x2000,   /* a sync gets -EIO, and its pages are never written */
    TL_SIM_FAILED_LOOKUP = 0x4000, /* a look-up of a name gets -EAGAIN */
    TL_SIM_POINT = 0x8000,         /* a tl_sim_point is true */
} tl_sim_fault;

/* Sets of them. */
#define TL_SIM_HOST_FAULTS (TL_SIM_CRASH | TL_SIM_KILL)
#define TL_SIM_DISK_FAULTS                                                                         \
    (TL_SIM_FULL_DISK | TL_SIM_SLOW_DISK | TL_SIM_IO_ERROR | TL_SIM_FAILED_SYNC)
#define TL_SIM_ALL_FAULTS 0xffffu

/* Worlds. */

/* How to make a world. Zero always means the default. */
typedef struct {
    size_t struct_size;
    uint64_t seed;
    uint64_t without; /* the set of faults that the seed never draws */
    /* The seed draws each fault that has a span about this often, and makes it last for up to twice
     * as long (1 s). Choose something near the program's own timeouts. */
    int64_t fault_interval_ns;
    FILE *story;     /* optional: gets a line for each fault, note, restart and failure */
    tl_trace *trace; /* optional: gets a track for each host, and for each of its further loops */
} tl_sim_opts;

/* Options for a world with every kind of fault. */
static inline tl_sim_opts tl_sim_make(uint64_t seed)
{
    tl_sim_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    opts.seed = seed;
    return opts;
}

/* Makes a world. Until it is freed, the thread's real loops are out of reach, as another thread's
 * would be. -EEXIST: this thread has a world. */
int tl_sim_new(const tl_sim_opts *opts, tl_sim **out);

/* Ends every host as a kill does, and frees the world. NULL is allowed. -EBUSY from a host's code.
 */
int tl_sim_free(tl_sim *sim);

/* Lets `span_ns` of the world's time pass. A host's code may call it too, and then only its own
 * thread sleeps. -ECANCELED: the run has failed, and so it returns early. */
int tl_sim_run(tl_sim *sim, int64_t span_ns);

/* A condition for tl_sim_run_until. It is tested after every step, and must not act on the
 * world. */
typedef bool tl_sim_condition_fn(void *arg);

/* Runs the world until `condition` holds. The run fails as a deadlock if nothing is left to happen
 * before then, and as a livelock if `limit_ns` passes. -ECANCELED: the run has failed.
 * -EBUSY from a host's code. */
int tl_sim_run_until(tl_sim *sim, tl_sim_condition_fn *condition, void *arg, int64_t limit_ns);

/* How long the world has run. Its loops' clocks are all TL_SIM_EPOCH ahead of this. */
int64_t tl_sim_elapsed(const tl_sim *sim);
#define TL_SIM_EPOCH (1000 * TL_SEC)

/* A hash of every step so far, with its time and its bytes. Two runs that differ have two. */
uint64_t tl_sim_digest(const tl_sim *sim);

/* How a run has gone. */
typedef enum {
    TL_SIM_PASSED,
    TL_SIM_BROKEN,   /* by tl_sim_fail */
    TL_SIM_DEADLOCK, /* every thread waits, and nothing is left to happen */
    TL_SIM_LIVELOCK, /* it goes on without getting anywhere, or a loop never sleeps */
    /* Only tl_sim_search can tell these. */
    TL_SIM_DIED,         /* the real process ended, as by a signal, an assertion or a sanitizer */
    TL_SIM_HUNG,         /* a callback never returned */
    TL_SIM_UNREPEATABLE, /* two runs of one seed differ */
} tl_sim_verdict;

/* The verdict so far. `*why`, unless `why` is NULL, is its message, which lasts as the world does.
 */
tl_sim_verdict tl_sim_verdict_of(const tl_sim *sim, const char **why);

/* Hosts. */

/* A host's program, which is called at each start with a fresh loop. It may run that loop, but must
 * not free it. Unless it returns a negative errno, the simulator then runs the loop until it quits.
 * The loop is then freed, and the program has exited.
 *
 * A program is like a process. However it ends, all that it has made ends with it, even a remote or
 * a sender to which the scenario has a reference. */
typedef int tl_sim_start_fn(tl_loop *loop, void *arg);

/* Host flag: the program is not started again after it has exited. */
#define TL_SIM_RUN_ONCE 0x1u

/* The most hosts in a world, and the most bytes in a name. */
#define TL_SIM_HOST_LIMIT 1000u
#define TL_SIM_NAME_LIMIT 63u

/* How to make a host. All of it is copied, and zero always means the default. */
typedef struct {
    size_t struct_size;
    const char *name;       /* which look-ups find, in any case: letters, digits, '-' and '.' */
    tl_sim_start_fn *start; /* NULL: it has no program, as for tl_sim_enter */
    void *arg;
    const char *address;      /* IPv4 or IPv6, with no port (10.0.0.1 for the first, and so on) */
    const tl_loop_opts *loop; /* with no backend; any allocator must build on tl_malloc */
    uint64_t without;         /* the set of faults that the seed never draws for this host */
    uint64_t disk_size;       /* the room for its files' contents (1 GiB) */
    uint64_t flags;           /* host flags */
} tl_sim_host_opts;

/* Options for a host whose program is started again whenever it exits. */
static inline tl_sim_host_opts tl_sim_host_make(const char *name, tl_sim_start_fn *start, void *arg)
{
    tl_sim_host_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    opts.name = name;
    opts.start = start;
    opts.arg = arg;
    return opts;
}

/* Adds a host with an empty disk, which starts when the world next runs. `out` may be NULL.
 * -EINVAL: the name or the address is malformed. -EEXIST: another host has it. -ENOSPC: the limit.
 */
int tl_sim_host_add(tl_sim *sim, const tl_sim_host_opts *opts, tl_sim_host **out);

/* Makes the scenario itself a thread of `host`, for good. It can then make loops and run them by
 * hand, and the world runs whenever it waits. A wait that nothing could end gets -EDEADLK. The host
 * can no longer be crashed or killed. -EBUSY: the caller is on a host, or `host` has a program. */
int tl_sim_enter(tl_sim_host *host);

/* Gives a file these contents, durably and at once, and makes its directories. A relative path
 * starts at "/", which is every program's working directory. */
int tl_sim_file_put(tl_sim_host *host, const char *path, const void *data, size_t size);

/* For tl_sim_file_get: what a read would give now, or after a crash that lost all it could. */
typedef enum {
    TL_SIM_CACHED,
    TL_SIM_DURABLE,
} tl_sim_view;

/* Copies up to `size` bytes from the start of a file, and returns the size of the whole file. */
int64_t tl_sim_file_get(tl_sim_host *host, const char *path, tl_sim_view view, void *data,
                        size_t size);

/* Faults. */

/* Scripts one fault. `peer` is for the kinds that name one, where NULL means every other host.
 * `span_ns` may be TL_FOREVER, except for a delay and a slow disk. For a crash or a kill it is the
 * time until the host starts again, and if that is the caller's own host, this never returns.
 * -EINVAL: not one kind, or a bad span or peer. -EBUSY: the scenario has entered that host. */
int tl_sim_inject(tl_sim_host *host, tl_sim_fault fault, tl_sim_host *peer, int64_t span_ns);

/* Ends the host's faults, and those of its links. If a fault has stopped it, it starts again. */
void tl_sim_heal(tl_sim_host *host);

/* Heals every host, and has the seed draw no more faults. */
void tl_sim_calm(tl_sim *sim);

/* For code that may be deep inside a program. These act on the calling thread's world. */

/* The world, or NULL; and the host whose code is running, or NULL. */
tl_sim *tl_sim_current(void);
tl_sim_host *tl_sim_current_host(void);

/* A number from the seed that is less than `bound`, or any number if that is 0. Each host has a
 * sequence of its own. With no world it is 0. */
uint64_t tl_sim_random(uint64_t bound);

/* A place for a fault of your own: whether the seed injects it this time. Each seed has a rate for
 * each name, which is often zero. Outside a host it is false. */
bool tl_sim_point(const char *name);

/* Adds a line to the story. With no world it does nothing. */
__attribute__((format(printf, 1, 2))) void tl_sim_note(const char *format, ...);

/* Says that an invariant is broken. It returns, and the world stops when the caller next waits. The
 * first failure is the run's, and two with the same `format` count as the same bug. With no world
 * it prints the message and aborts. */
__attribute__((format(printf, 1, 2))) void tl_sim_fail(const char *format, ...);

/* Searching for failures. */

/* Adds hosts to a new world, runs it and checks it. It must start afresh each time. */
typedef void tl_sim_scenario_fn(tl_sim *sim, void *arg);

/* Search flag: run each seed twice, and fail at the first step that differs. */
#define TL_SIM_TWICE 0x1u

/* The most processes of one search. */
#define TL_SIM_JOB_LIMIT 1024u

/* How to search. Zero always means the default. */
typedef struct {
    size_t struct_size;
    const char *name; /* of the scenario, in THINLOOP_SIM: letters, digits, '-', '_' and '.' */
    tl_sim_scenario_fn *scenario;
    void *arg;
    uint64_t first_seed;
    uint64_t seeds;            /* how many to try (1,000) */
    size_t jobs;               /* processes (one for each CPU that the caller may use) */
    uint64_t without;          /* as in tl_sim_opts */
    int64_t fault_interval_ns; /* likewise */
    int64_t patience_ns;       /* real time in one callback, after which it has hung (20 s) */
    const char *trace_path;    /* optional: gets the trace of a failure */
    FILE *out;                 /* for progress and the report (stderr) */
    uint64_t flags;            /* search flags */
} tl_sim_search_opts;

/* Options for trying 1,000 seeds. */
static inline tl_sim_search_opts tl_sim_search_make(const char *name, tl_sim_scenario_fn *scenario,
                                                    void *arg)
{
    tl_sim_search_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    opts.name = name;
    opts.scenario = scenario;
    opts.arg = arg;
    return opts;
}

/* What a search has found. */
typedef struct {
    tl_sim_verdict verdict;
    uint64_t passed; /* seeds, from the first */
    uint64_t digest; /* of those runs, if all of them passed */
    /* The rest is of a failure. */
    uint64_t seed;
    size_t faults_drawn; /* by that seed */
    size_t faults_left;  /* after shrinking */
    char why[512];
} tl_sim_finding;

/* Tries seeds in forked processes until one fails. It shrinks the lowest that does, and prints its
 * story and the command that repeats it. Returns 0 if all passed, 1 if one failed, or a negative
 * errno, whose cause it prints. `out` may be NULL.
 *
 * That command sets THINLOOP_SIM. The search that it names then makes only that run, and if it
 * lists the faults, in the calling process, where a debugger can follow. THINLOOP_SIM_TRACE takes
 * the place of `trace_path`. */
int tl_sim_search(const tl_sim_search_opts *opts, tl_sim_finding *out);

/* The same as the whole of a `main`, with options from the command line, which --help lists.
 * Returns the exit status: 0 if all passed, 1 if a seed failed, and otherwise 2. */
int tl_sim_main(const tl_sim_search_opts *opts, int argc, char **argv);

TL_END_DECLS_

#endif
