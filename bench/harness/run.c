/* Subjects take turns, one short round each, so that whatever disturbs the machine falls on all
 * alike. Each is also started several times, because where a process's memory and files happen to
 * lie is worth a few percent for as long as it lives. */
#include "bench/harness/run.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench/harness/round.h"

typedef struct {
    const subject *subject;
    mailbox *box;
    pid_t pid;    /* 0 unless it is started */
    bool retired; /* it failed, or was left out */
} player;

typedef struct {
    experiment *experiment;
    player players[MAX_SUBJECTS];
    size_t count;
    uint64_t random;
    bool failed;
} match;

static void reap(player *p)
{
    kill(-p->pid, SIGKILL);
    while (waitpid(-p->pid, NULL, 0) > 0)
        continue;
    p->pid = 0;
}

static label cause_of_end(const player *p, const siginfo_t *end)
{
    if (p->box->word.reason.text[0])
        return p->box->word.reason;
    if (end->si_code == CLD_EXITED)
        return labelled("it exited with status %d", end->si_status);
    if (end->si_status == SIGALRM)
        return labelled("its round did not end");
    return labelled("%s", strsignal(end->si_status));
}

static void retire(match *m, player *p, const siginfo_t *end)
{
    bool failed = !p->box->word.left_out;
    label absence = labelled("%s%s", failed ? "FAILED: " : "", cause_of_end(p, end).text);
    const experiment *e = m->experiment;
    for (row *r = e->rows; r < e->rows + e->row_count; r++) {
        if (r->subject == p->subject) {
            r->absence = absence;
            r->sample_count = 0;
        }
    }
    m->failed |= failed;
    p->retired = true;
    reap(p);
}

/* Leaves an ended process unreaped, so that its group's id cannot be reused before `reap`. */
static siginfo_t await_change(const player *p, int changes)
{
    siginfo_t change = {0};
    SYS(waitid(P_PID, (id_t)p->pid, &change, changes | WNOWAIT));
    return change;
}

static void await_round(match *m, player *p)
{
    siginfo_t change = await_change(p, WEXITED | WSTOPPED);
    if (change.si_code == CLD_STOPPED)
        SYS(kill(-p->pid, SIGSTOP));
    else
        retire(m, p, &change);
}

static void start(match *m, player *p)
{
    *p->box = (mailbox){.over = false};
    pid_t pid = fork_bound();
    if (pid == 0)
        become(p->subject, p->box);
    p->pid = pid;
    await_round(m, p);
}

static void play_round(match *m, player *p)
{
    SYS(kill(-p->pid, SIGCONT));
    await_round(m, p);
    const experiment *e = m->experiment;
    for (row *r = e->rows; r < e->rows + e->row_count; r++)
        if (r->subject == p->subject && r->wanted && !p->retired)
            r->samples[r->sample_count++] = p->box->values[r->metric - e->metrics];
}

/* It exits by itself, so that a profiler gets to write its report. */
static void finish(match *m, player *p)
{
    p->box->over = true;
    SYS(kill(p->pid, SIGCONT));
    siginfo_t end = await_change(p, WEXITED);
    if (end.si_code == CLD_EXITED && end.si_status == 0)
        reap(p);
    else
        retire(m, p, &end);
}

/* In a new order each time, so that nobody always follows the same neighbour. */
static void each_player(match *m, void (*act)(match *, player *))
{
    for (size_t left = m->count; left > 0; left--) {
        player *drawn = &m->players[random_below(&m->random, left)];
        player next = *drawn;
        *drawn = m->players[left - 1];
        if (!next.retired)
            act(m, &next);
        m->players[left - 1] = next;
    }
}

static void enlist(match *m, mailbox *boxes, size_t samples)
{
    const experiment *e = m->experiment;
    for (const subject *s = e->subjects; s < e->subjects + e->subject_count; s++) {
        bool wanted = false;
        for (row *r = e->rows; r < e->rows + e->row_count; r++) {
            if (r->subject == s && r->wanted) {
                r->samples = NEW(double, samples);
                wanted = true;
            }
        }
        if (wanted)
            m->players[m->count++] = (player){.subject = s, .box = &boxes[s - e->subjects]};
    }
}

static void show_progress(const experiment *e, unsigned done, unsigned of)
{
    if (!isatty(STDERR_FILENO))
        return;
    (void)fputs("\r\033[K", stderr);
    if (done < of)
        (void)fprintf(stderr, "%s/%s %u%%", e->scenario->name, e->metrics[0].name.text,
                      100 * done / of);
}

static void play(match *m, unsigned starts, unsigned rounds)
{
    if (m->experiment->prepare)
        m->experiment->prepare();
    for (unsigned begun = 0; begun < starts; begun++) {
        show_progress(m->experiment, begun, starts);
        each_player(m, start);
        for (unsigned round = 0; round < rounds; round++)
            each_player(m, play_round);
        each_player(m, finish);
    }
    show_progress(m->experiment, starts, starts);
    if (m->experiment->clean_up)
        m->experiment->clean_up();
}

bool run_experiment(experiment *e)
{
    if (e->drift_over[0])
        return true;
    unsigned usual_starts = settings.quick ? 1 : e->starts;
    unsigned starts = settings.starts ? settings.starts : usual_starts;
    unsigned rounds = settings.quick ? 1 : e->rounds;
    const size_t size = MAX_SUBJECTS * sizeof(mailbox);
    mailbox *boxes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (boxes == MAP_FAILED)
        fail("out of memory");
    SYS(prctl(PR_SET_CHILD_SUBREAPER, 1)); /* to see a subject's server gone before going on */

    match m = {.experiment = e};
    enlist(&m, boxes, (size_t)starts * rounds);
    if (m.count > 0)
        play(&m, starts, rounds);
    SYS(munmap(boxes, size));
    return !m.failed;
}
