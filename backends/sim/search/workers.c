/* Starting and watching the processes that make runs. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backends/sim/search/search.h"

/* Time is counted in ticks, so that a search that has been suspended does not find a hang. */
enum {
    TICK_MS = 50
};

static void become_worker(pid_t parent, int output)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        _exit(EXIT_FAILURE);
    (void)setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    if (output < 0)
        output = open("/dev/null", O_WRONLY | O_CLOEXEC);
    else
        (void)setvbuf(stdout, NULL, _IONBF, 0);
    (void)dup2(output, STDOUT_FILENO);
    (void)dup2(output, STDERR_FILENO);
}

/* The lifeline is a pipe that nobody writes to, and that ends when the process does. */
int tl__sim_worker_start(struct worker *worker, int output, worker_fn *work, void *arg)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    worker->is_in_run = false;
    worker->record.verdict = TL_SIM_PASSED;
    (void)fflush(NULL);
    pid_t parent = getpid(), pid = fork();
    if (!pid) {
        become_worker(parent, output);
        work(worker, arg);
        (void)fflush(stdout);
        _exit(EXIT_SUCCESS);
    }
    int error = pid < 0 ? -errno : 0;
    (void)close(ends[1]);
    if (error)
        (void)close(ends[0]);
    worker->pid = error ? 0 : pid;
    worker->lifeline = ends[0];
    worker->still_for = 0;
    return error;
}

static int reap(struct worker *worker)
{
    int status = 0;
    (void)TEMP_FAILURE_RETRY(waitpid(worker->pid, &status, 0));
    (void)close(worker->lifeline);
    worker->pid = 0;
    return status;
}

void tl__sim_worker_kill(struct worker *worker)
{
    if (!worker->pid)
        return;
    (void)kill(worker->pid, SIGKILL);
    (void)reap(worker);
}

/* A run that had failed before it died keeps that verdict, which names the cause. */
static bool is_undecided(const struct worker *worker)
{
    return worker->is_in_run && worker->record.verdict == TL_SIM_PASSED;
}

static void note_end(struct worker *worker)
{
    struct run_record *record = &worker->record;
    int status = reap(worker);
    if (!is_undecided(worker))
        return;
    record->verdict = TL_SIM_DIED;
    record->signature = (uint64_t)status;
    if (WIFSIGNALED(status))
        (void)snprintf(record->why, sizeof record->why, "the process died of signal %d (%s)",
                       WTERMSIG(status), strsignal(WTERMSIG(status)));
    else
        (void)snprintf(record->why, sizeof record->why, "the process exited with status %d",
                       WEXITSTATUS(status));
}

static void check_for_hang(struct worker *worker, int64_t patience_ns)
{
    uint64_t seen = mix(worker->seed_index, worker->record.alarms_rung);
    worker->still_for = seen == worker->last_seen ? worker->still_for + TICK_MS * TL_MSEC : 0;
    worker->last_seen = seen;
    bool has_failed = worker->record.verdict != TL_SIM_PASSED; /* and so has no more to tell */
    if (worker->still_for < (has_failed ? patience_ns / 20 : patience_ns))
        return;
    tl__sim_worker_kill(worker);
    if (worker->record.verdict != TL_SIM_PASSED)
        return;
    worker->record.verdict = TL_SIM_HUNG;
    worker->record.signature = 0;
    (void)snprintf(worker->record.why, sizeof worker->record.why,
                   "a callback or the scenario has not returned after %s of real time",
                   tl__sim_span_name(patience_ns, &(struct span_text){0}));
}

bool tl__sim_workers_watch(struct worker *workers, size_t count, int64_t patience_ns)
{
    struct pollfd lifelines[TL_SIM_JOB_LIMIT];
    for (size_t i = 0; i < count; i++)
        lifelines[i] = (struct pollfd){.fd = workers[i].pid ? workers[i].lifeline : -1};
    bool has_ticked = poll(lifelines, count, TICK_MS) == 0, are_any_left = false;
    for (size_t i = 0; i < count; i++) {
        if (lifelines[i].revents)
            note_end(&workers[i]);
        else if (has_ticked && workers[i].pid)
            check_for_hang(&workers[i], patience_ns);
        are_any_left |= workers[i].pid != 0;
    }
    return are_any_left;
}

static void make_one_run(struct worker *worker, void *arg)
{
    worker->is_in_run = true;
    tl__sim_run_here(arg, &worker->record);
    worker->is_in_run = false;
}

int tl__sim_run_apart(const struct run *run, int output, int64_t patience_ns, struct worker *worker)
{
    struct run own = *run;
    own.story = output < 0 ? NULL : stderr;
    int error = tl__sim_worker_start(worker, output, make_one_run, &own);
    while (!error && tl__sim_workers_watch(worker, 1, patience_ns))
        continue;
    return error;
}
