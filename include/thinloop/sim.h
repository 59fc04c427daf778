/* A deterministic simulator of hosts, with their network, disks and clock.
 *
 * These functions are in libthinloop-sim. A world is one simulation, which runs on one thread and
 * takes all of its decisions from one seed. The scenario is the code that adds hosts to the world,
 * runs it and checks the result.
 *
 * A world belongs to the thread that made it. Every call must be made on that thread, either by the
 * scenario or by a host's code while the world runs. If the simulator itself runs out of memory, it
 * prints a message and aborts. */
#ifndef THINLOOP_SIM_H
#define THINLOOP_SIM_H

#include <stdio.h>

#include <thinloop/loop.h>
#include <thinloop/trace.h>

TL_BEGIN_DECLS_

/* A simulated world. */
typedef struct tl_sim tl_sim;

/* A host in a simulated world. It stays valid until the world is freed. */
typedef struct tl_sim_host tl_sim_host;

/* The kinds of fault. Each kind is one bit, so kinds can be ORed into a set.
 *
 * The kinds from TL_SIM_CRASH to TL_SIM_FULL_DISK begin at once and last for a span of time, except
 * that a reset has no span. Each of the other kinds waits for the host's next action that it can
 * affect, such as a send or a sync. Of these waiting faults, only TL_SIM_DELAY and TL_SIM_SLOW_DISK
 * have a span, which says how late the packet or the operation is. */
typedef enum {
    /* The host loses power. Its peers are not notified, and unsynced data may be lost. */
    TL_SIM_CRASH = 0x1,
    /* The program is killed, as by kill -9. Its sockets are closed, and the page cache survives. */
    TL_SIM_KILL = 0x2,
    TL_SIM_PARTITION = 0x4,  /* packets between the host and the peer are dropped, both ways */
    TL_SIM_ONE_WAY = 0x8,    /* packets from the host to the peer are dropped */
    TL_SIM_CLOG = 0x10,      /* packets from the host to the peer are held until the span ends */
    TL_SIM_RESET = 0x20,     /* the host's TCP connections with the peer are reset */
    TL_SIM_FULL_DISK = 0x40, /* any operation that needs more disk space fails with -ENOSPC */

    TL_SIM_SPLIT = 0x80,           /* bytes that the host sends together arrive in two parts */
    TL_SIM_DELAY = 0x100,          /* a packet that the host sends arrives late */
    TL_SIM_LOSS = 0x200,           /* a datagram that the host sends is lost */
    TL_SIM_DUPLICATE = 0x400,      /* a datagram that the host sends arrives twice */
    TL_SIM_SLOW_DISK = 0x800,      /* an operation on a file or a path finishes late */
    TL_SIM_IO_ERROR = 0x1000,      /* a read or a write of a file fails with -EIO */
    TL_SIM_FAILED_SYNC = 0x2000,   /* a sync fails with -EIO, and its pages are never written */
    TL_SIM_FAILED_LOOKUP = 0x4000, /* a look-up of a name fails with -EAGAIN */
    TL_SIM_POINT = 0x8000,         /* a call of tl_sim_point returns true */
} tl_sim_fault;

/* The set of faults that stop a host's program. */
#define TL_SIM_HOST_FAULTS (TL_SIM_CRASH | TL_SIM_KILL)

/* The set of faults that affect a host's disk. */
#define TL_SIM_DISK_FAULTS                                                                         \
    (TL_SIM_FULL_DISK | TL_SIM_SLOW_DISK | TL_SIM_IO_ERROR | TL_SIM_FAILED_SYNC)

/* The set of all kinds of fault, including any that a later release adds. */
#define TL_SIM_ALL_FAULTS 0xffffffffu

/* Worlds. */

/* The options of a world. A member that is zero has its default value. */
typedef struct {
    size_t struct_size;
    uint64_t seed;
    uint64_t without; /* the set of faults that the seed never draws */
    /* The seed draws each kind of fault that begins at once, such as a crash, about this often, and
     * makes a fault last for up to twice this time. Choose a value near the program's own timeouts.
     * It must be between 1 ms and a year, and the default is 1 s. */
    int64_t fault_interval_ns;
    /* An optional stream for the story of the run, which has a line for each fault, note, restart
     * and failure. */
    FILE *story;
    /* An optional trace, which gets a track for each host and for each further loop of a host. */
    tl_trace *trace;
} tl_sim_opts;

/* Returns the options for a simulated world with every kind of fault. */
static inline tl_sim_opts tl_sim_make(uint64_t seed)
{
    tl_sim_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    opts.seed = seed;
    return opts;
}

/* Makes a simulated world on the calling thread. Until you free the world with tl_sim_free, the
 * thread's real loops cannot be used, just as if they belonged to another thread.
 *
 * Fails with -EEXIST if the thread already has a world, and with -EINVAL if `without` has a bit
 * outside TL_SIM_ALL_FAULTS or `fault_interval_ns` is out of range. */
int tl_sim_new(const tl_sim_opts *opts, tl_sim **out);

/* Frees a simulated world and its hosts. Every host's program ends as it does when it is killed.
 * `sim` may be NULL. Fails with -EBUSY if it is called from a host's code. */
int tl_sim_free(tl_sim *sim);

/* Runs a simulated world until `span_ns` of its time has passed. A host's code may call this
 * function too, and then only the calling simulated thread sleeps.
 *
 * If the run has failed, the call returns early with -ECANCELED. It fails with -EINVAL if `span_ns`
 * is negative, as TL_FOREVER is. */
int tl_sim_run(tl_sim *sim, int64_t span_ns);

/* A condition for tl_sim_run_until. The simulator calls it after every step of the world. It must
 * not change the world. */
typedef bool tl_sim_condition_fn(void *arg);

/* Runs a simulated world until a condition is true. If nothing is left to happen before then, the
 * run fails as a deadlock. If `limit_ns` passes first, the run fails as a livelock, or as a
 * deadlock if a simulated thread is stuck waiting for another.
 *
 * Returns -ECANCELED if the run has failed for any reason. Fails with -EBUSY if it is called from a
 * host's code. */
int tl_sim_run_until(tl_sim *sim, tl_sim_condition_fn *condition, void *arg, int64_t limit_ns);

/* Returns how much simulated time has passed in a world, in nanoseconds. The clock of every loop in
 * the world reads this time plus TL_SIM_EPOCH. */
int64_t tl_sim_elapsed(const tl_sim *sim);

/* The time on the clock of a simulated loop when its world begins. */
#define TL_SIM_EPOCH (1000 * TL_SEC)

/* Returns a hash of everything that has happened in a simulated world. The hash covers every step
 * so far, such as a send, a write or a sleep, with its time and its bytes. Two runs that differ
 * have different digests. */
uint64_t tl_sim_digest(const tl_sim *sim);

/* The outcome of a run. Only tl_sim_search can detect TL_SIM_DIED, TL_SIM_HUNG and
 * TL_SIM_UNREPEATABLE. */
typedef enum {
    TL_SIM_PASSED,       /* nothing has failed */
    TL_SIM_BROKEN,       /* tl_sim_fail was called */
    TL_SIM_DEADLOCK,     /* nothing is left to happen, or a thread is stuck waiting for another */
    TL_SIM_LIVELOCK,     /* tl_sim_run_until reached its limit, or a loop never sleeps */
    TL_SIM_DIED,         /* the real process ended, as by a signal, an assertion or a sanitizer */
    TL_SIM_HUNG,         /* a callback or the scenario never returned */
    TL_SIM_UNREPEATABLE, /* two runs of one seed differ */
} tl_sim_verdict;

/* Returns the verdict on a simulated run so far. Unless `why` is NULL, `*why` is set to the
 * verdict's message, which stays valid until the world is freed. */
tl_sim_verdict tl_sim_verdict_of(const tl_sim *sim, const char **why);

/* Hosts. */

/* The function that starts a host's program. The simulator calls it with a new loop each time that
 * the host starts. The function may run that loop, but must not free it. Unless the function
 * returns a negative errno, the simulator then runs the loop until the loop quits. Finally the
 * simulator frees the loop, and the program has exited. An exit, even with an error, does not fail
 * the run. The program is started again unless its host has TL_SIM_RUN_ONCE.
 *
 * A program is like a process. However it ends, everything that it has made ends with it, even a
 * remote or a sender to which the scenario holds a reference. */
typedef int tl_sim_start_fn(tl_loop *loop, void *arg);

/* A host flag that keeps the program from being started again after it has exited. */
#define TL_SIM_RUN_ONCE 0x1u

/* The maximum number of hosts in a world. */
#define TL_SIM_HOST_LIMIT 1000u

/* The maximum length of a host's name, in bytes. */
#define TL_SIM_NAME_LIMIT 63u

/* The options of a host. tl_sim_host_add copies them, including the name, the address and the
 * loop's options. A member that is zero has its default value. */
typedef struct {
    size_t struct_size;
    /* The name by which look-ups find the host, ignoring case. It may contain letters, digits, '-'
     * and '.'. */
    const char *name;
    /* The function that starts the host's program. If it is NULL the host has no program, which is
     * what tl_sim_enter requires. */
    tl_sim_start_fn *start;
    void *arg; /* passed to `start` */
    /* An IPv4 or IPv6 address, with no port. By default the first host has 10.0.0.1, the second has
     * 10.0.0.2, and so on. */
    const char *address;
    /* Optional settings for the loop that `start` receives. They must not name a backend or have
     * backend options, and any allocator in them must get its memory from tl_malloc. */
    const tl_loop_opts *loop;
    uint64_t without;   /* the set of faults that the seed never draws for this host */
    uint64_t disk_size; /* the space for the contents of files, in bytes; default: 1 GiB */
    uint64_t flags;     /* TL_SIM_RUN_ONCE, or 0 */
} tl_sim_host_opts;

/* Returns the options for a simulated host that runs a program. With these options, the program is
 * started again whenever it exits. */
static inline tl_sim_host_opts tl_sim_host_make(const char *name, tl_sim_start_fn *start, void *arg)
{
    tl_sim_host_opts opts = TL_ZERO_;
    opts.struct_size = sizeof opts;
    opts.name = name;
    opts.start = start;
    opts.arg = arg;
    return opts;
}

/* Adds a host with an empty disk to a simulated world. The host starts when the world next runs.
 * `out` may be NULL.
 *
 * Errors:
 *
 *     -EINVAL   The name or the address is malformed, or another option is invalid.
 *     -EEXIST   Another host has that name or that address.
 *     -ENOSPC   The world already has TL_SIM_HOST_LIMIT hosts.
 */
int tl_sim_host_add(tl_sim *sim, const tl_sim_host_opts *opts, tl_sim_host **out);

/* Makes the scenario itself a thread of a simulated host. This cannot be undone. The scenario can
 * then make loops and run them directly, and the rest of the world runs whenever the scenario
 * waits. A loop's wait that nothing could end fails with -EDEADLK. From this call on, the host
 * cannot be crashed or killed.
 *
 * Fails with -EBUSY if the caller is already on a host, or if `host` has a program or has crashed
 * and not yet started again. */
int tl_sim_enter(tl_sim_host *host);

/* Writes a whole file to a simulated host's disk. The file's contents are replaced at once and
 * durably, and any missing directories are created. A relative path starts at "/", which is the
 * working directory of every simulated program.
 *
 * Fails with -ENOSPC if the contents do not fit on the disk, and with -EISDIR if the path names a
 * directory. */
int tl_sim_file_put(tl_sim_host *host, const char *path, const void *data, size_t size);

/* The version of a file that tl_sim_file_get reads. */
typedef enum {
    TL_SIM_CACHED,  /* what a read on the host would return at this moment */
    TL_SIM_DURABLE, /* what would remain after a crash that lost everything it could */
} tl_sim_view;

/* Reads a file from a simulated host's disk. It copies up to `size` bytes from the start of the
 * file, and returns the size of the whole file. `view` chooses between the current contents and
 * those that are sure to survive a crash.
 *
 * Fails with -ENOENT if the file does not exist in that view, and with -EISDIR if the path names a
 * directory. */
int64_t tl_sim_file_get(tl_sim_host *host, const char *path, tl_sim_view view, void *data,
                        size_t size);

/* Faults. */

/* Injects one fault of your choice into a simulated host. For a fault that affects packets or
 * connections, `peer` is the host at the other end, or NULL for every other host. For any other
 * fault, `peer` must be NULL.
 *
 * `span_ns` is how long the fault lasts, for the kinds that have a span. It may be TL_FOREVER,
 * except for TL_SIM_DELAY and TL_SIM_SLOW_DISK. For a crash or a kill it is the time until the host
 * starts again. If a host's code crashes or kills its own host, this function never returns.
 *
 * Errors:
 *
 *     -EINVAL   `fault` is not exactly one kind, or the span or the peer is invalid for it.
 *     -EBUSY    The fault is a crash or a kill, and the scenario has entered the host with
 *               tl_sim_enter.
 */
int tl_sim_inject(tl_sim_host *host, tl_sim_fault fault, tl_sim_host *peer, int64_t span_ns);

/* Ends the faults of a simulated host and of its network links. If a fault has stopped the host,
 * the host starts again. The seed may still draw new faults for it. */
void tl_sim_heal(tl_sim_host *host);

/* Ends all faults in a simulated world, and stops drawing new ones. Every host is healed, as by
 * tl_sim_heal. */
void tl_sim_calm(tl_sim *sim);

/* Calls that use the calling thread's world, so that code deep inside a program can make them. */

/* Returns the calling thread's simulated world, or NULL if it has none. */
tl_sim *tl_sim_current(void);

/* Returns the simulated host whose code is running, or NULL if there is none. */
tl_sim_host *tl_sim_current_host(void);

/* Returns a random number that the simulation's seed determines. The number is less than `bound`,
 * or can have any value if `bound` is 0. Each host has a sequence of its own. Returns 0 if the
 * calling thread has no world. */
uint64_t tl_sim_random(uint64_t bound);

/* Marks a place where the simulator may inject a fault of your own. Returns true if your code
 * should act out the fault this time. Each seed chooses a rate for each `name`, and that rate is
 * often zero. Outside a simulated host, the function returns false. */
bool tl_sim_point(const char *name);

/* Adds a line to the story of a simulated run. The story is the log that tl_sim_search prints for a
 * failure, or that goes to tl_sim_opts.story. The arguments are those of printf. The function does
 * nothing if the calling thread has no world. */
__attribute__((format(printf, 1, 2))) void tl_sim_note(const char *format, ...);

/* Fails a simulated run because an invariant is broken. The arguments are those of printf. The
 * function returns, and the world stops when the caller next waits.
 *
 * Only the first failure of a run counts. Two failures with the same `format` are treated as the
 * same bug. If the calling thread has no world, the function prints the message and aborts. */
__attribute__((format(printf, 1, 2))) void tl_sim_fail(const char *format, ...);

/* Searching for failures. */

/* A scenario, which adds hosts to a new world, runs the world and checks the result. It is called
 * for each run, and must not carry any state over from an earlier run. */
typedef void tl_sim_scenario_fn(tl_sim *sim, void *arg);

/* A search flag that runs each seed twice, and fails at the first step that differs. */
#define TL_SIM_TWICE 0x1u

/* The maximum number of processes that one search runs at a time. */
#define TL_SIM_JOB_LIMIT 1024u

/* The options of a search. A member that is zero has its default value. */
typedef struct {
    size_t struct_size;
    /* The name by which THINLOOP_SIM refers to this search. It may contain letters, digits, '-',
     * '_' and '.'. */
    const char *name;
    tl_sim_scenario_fn *scenario;
    void *arg; /* passed to `scenario` */
    uint64_t first_seed;
    uint64_t seeds; /* how many seeds to try; default: 1,000 */
    /* How many processes to run. The default is one for each CPU that the caller may use. */
    size_t jobs;
    uint64_t without;          /* the set of faults that no seed draws */
    int64_t fault_interval_ns; /* as in tl_sim_opts; default: 1 s */
    /* The real time that one callback may take before the run counts as hung. The default is 20 s,
     * and TL_FOREVER means no limit. */
    int64_t patience_ns;
    const char *trace_path; /* an optional file for the trace of a failure */
    FILE *out;              /* the stream for progress and the report; default: stderr */
    uint64_t flags;         /* TL_SIM_TWICE, or 0 */
} tl_sim_search_opts;

/* Returns the options for a search that tries a scenario with 1,000 seeds. */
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

/* The result of a search. The members from `seed` onwards describe a failure. */
typedef struct {
    tl_sim_verdict verdict;
    uint64_t passed;      /* how many consecutive seeds passed, counting from the first */
    uint64_t digest;      /* a hash of all the runs, if every seed passed */
    uint64_t seed;        /* the lowest seed that failed */
    size_t faults_drawn;  /* how many faults that seed drew */
    size_t faults_left;   /* how many faults remained after shrinking */
    char why[512];        /* the failure's message */
    uint64_t reserved[8]; /* for later releases */
} tl_sim_finding;

/* Runs a simulated scenario with many seeds, until one of them fails. The runs take place in forked
 * processes, each of which makes many runs. The search takes the lowest seed that fails and shrinks
 * its run, which means that it removes and shortens faults for as long as the same failure occurs.
 * It then prints the story of the shrunk run, and a command that repeats the run.
 *
 * Returns 0 if every seed passed, and 1 if a seed failed. If the search itself cannot run, it
 * prints the cause and returns a negative errno. `out` may be NULL.
 *
 * The printed command sets the environment variable THINLOOP_SIM. The search that the variable
 * names then makes only that run. If the variable lists the faults as well as the seed, the run
 * takes place in the calling process, where a debugger can follow it. The environment variable
 * THINLOOP_SIM_TRACE overrides `trace_path`. */
int tl_sim_search(const tl_sim_search_opts *opts, tl_sim_finding *out);

/* Runs a search of a simulated scenario as the whole of a program's `main`. It is like
 * tl_sim_search, but it also takes options from the command line, which --help lists. Returns the
 * exit status, which is 0 if every seed passed, 1 if a seed failed, and 2 after any other error. */
int tl_sim_main(const tl_sim_search_opts *opts, int argc, char **argv);

TL_END_DECLS_

#endif
