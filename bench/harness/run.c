/* A subject and its baseline are started together and take turns, one short round each, so that
 * whatever disturbs the machine falls on both alike. Both are then started afresh, again and again,
 * because where a process's memory and files happen to lie is worth a few percent for as long as it
 * lives. A baseline that served several subjects would be older and warmer than any of them, so
 * each pair has its own. */
#include "bench/harness/run.h"

#include <assert.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "bench/harness/player.h"

enum {
    MAX_ROUNDS = 32,
    FEWEST_STARTS = 3, /* even if they take more than the experiment's time */
    /* A pair that has settled goes on at this fraction of its share, so that the values of all
     * subjects come from the same stretch of time. */
    SETTLED_SLOWDOWN = 4,
};

typedef struct {
    player *subject;
    player *baseline; /* NULL for a subject that is compared with none */
    unsigned starts;
    int64_t charged_ns; /* the pair that has been charged least goes next */
    bool settled;
} pair;

typedef struct {
    experiment *experiment;
    player players[MAX_SUBJECTS];
    pair pairs[MAX_SUBJECTS * MAX_METRICS * MAX_COMPARISONS];
    size_t pair_count;
    unsigned starts; /* of each pair; 0: until all have settled, or the time is up */
    unsigned rounds;
    int64_t began, allowed_ns;
    uint64_t random;
} match;

/* What one player's rounds gave in one start. */
typedef struct {
    double values[MAX_METRICS][MAX_ROUNDS];
} scores;

static player *player_of(match *m, const row *r)
{
    return r ? &m->players[r->subject - m->experiment->subjects] : NULL;
}

static void enlist(match *m, const row *r, const row *versus)
{
    pair wanted = {.subject = player_of(m, r), .baseline = player_of(m, versus)};
    for (const pair *p = m->pairs; p < m->pairs + m->pair_count; p++)
        if (p->subject == wanted.subject && p->baseline == wanted.baseline)
            return;
    assert(m->pair_count < COUNT(m->pairs));
    m->pairs[m->pair_count++] = wanted;
}

static void enlist_all(match *m, mailbox *boxes)
{
    const experiment *e = m->experiment;
    for (size_t i = 0; i < e->subject_count; i++)
        m->players[i] = (player){.subject = &e->subjects[i], .box = &boxes[i]};
    for (const row *r = e->rows; r < e->rows + e->row_count; r++) {
        if (!r->wanted)
            continue;
        enlist(m, r, r->comparisons[0].versus);
        for (size_t i = 1; i < r->comparison_count; i++)
            enlist(m, r, r->comparisons[i].versus);
    }
}

/* A baseline plays by itself only when there is nobody to compare with it. */
static bool is_needed(const match *m, const pair *p)
{
    assert(p->subject);
    for (const pair *other = m->pairs; !p->baseline && other < m->pairs + m->pair_count; other++)
        if (other->baseline == p->subject && !other->subject->retired)
            return false;
    return !p->subject->retired;
}

/* NULL when the experiment is over. */
static pair *next_pair(match *m)
{
    bool has_time = !m->starts && now_ns() - m->began < m->allowed_ns;
    bool goes_on = false;
    pair *next = NULL;
    for (pair *p = m->pairs; p < m->pairs + m->pair_count; p++) {
        if (!is_needed(m, p) || (!has_time && p->starts >= (m->starts ? m->starts : FEWEST_STARTS)))
            continue;
        goes_on |= !p->settled;
        if (!next || p->charged_ns < next->charged_ns)
            next = p;
    }
    return goes_on || m->starts ? next : NULL;
}

static void record_values(const match *m, const player *of, scores got)
{
    const experiment *e = m->experiment;
    for (row *r = e->rows; r < e->rows + e->row_count; r++) {
        if (r->subject != of->subject || !r->wanted || of->retired)
            continue;
        double *values = got.values[r->metric - e->metrics];
        for (unsigned round = 0; round < m->rounds; round++)
            append(&r->by_round, values[round]);
        append(&r->by_start, quantile(values, m->rounds, 0.5));
    }
}

static double median_ratio(const double *values, const double *baselines, unsigned rounds)
{
    double ratios[MAX_ROUNDS];
    for (unsigned round = 0; round < rounds; round++)
        ratios[round] = values[round] / baselines[round];
    return quantile(ratios, rounds, 0.5);
}

static bool has_settled(const series *by_start)
{
    return is_settled(by_start->values, by_start->count, settings.precision);
}

/* Returns whether the pair's ratios have settled or, where it has none, its values. */
static bool record_ratios(const match *m, const pair *p, const scores got[static 2])
{
    const experiment *e = m->experiment;
    bool compared = p->baseline && !p->baseline->retired;
    bool settled = true;
    for (row *r = e->rows; r < e->rows + e->row_count; r++) {
        if (r->subject != p->subject->subject || !r->wanted || p->subject->retired)
            continue;
        ptrdiff_t i = r->metric - e->metrics;
        for (comparison *c = r->comparisons; c < r->comparisons + r->comparison_count; c++) {
            if (!compared || c->versus->subject != p->baseline->subject)
                continue;
            append(&c->by_start, median_ratio(got[0].values[i], got[1].values[i], m->rounds));
            settled &= has_settled(&c->by_start);
        }
        settled &= compared || has_settled(&r->by_start);
    }
    return settled;
}

/* The two go first in turn, from one start to the next. */
static void play_start(match *m, pair *p)
{
    player *sides[] = {p->subject, p->baseline};
    unsigned count = p->baseline ? 2 : 1;
    unsigned first = p->starts++;
    scores got[2] = {0};
    for (unsigned turn = 0; turn < count; turn++)
        player_start(sides[(first + turn) % count], random_below(&m->random, UINT32_MAX));
    for (unsigned turn = 0; turn < count * m->rounds && !p->subject->retired; turn++) {
        unsigned side = (first + turn) % count;
        player_round(sides[side]);
        for (size_t i = 0; i < MAX_METRICS; i++)
            got[side].values[i][turn / count] = sides[side]->box->values[i];
    }
    for (unsigned side = 0; side < count; side++)
        player_finish(sides[side]);
    for (unsigned side = 0; side < count && !p->subject->retired; side++)
        record_values(m, sides[side], got[side]);
    p->settled = record_ratios(m, p, got);
}

/* Without a pair, it clears the line. */
static void show_progress(const experiment *e, const pair *next)
{
    if (!isatty(STDERR_FILENO))
        return;
    (void)fputs("\r\033[K", stderr);
    if (next)
        (void)fprintf(stderr, "%s/%s/%s: start %u", e->scenario->name, e->metrics[0].name.text,
                      next->subject->subject->name.text, next->starts + 1);
}

static void play(match *m)
{
    if (m->experiment->prepare)
        m->experiment->prepare();
    for (pair *p; (p = next_pair(m));) {
        show_progress(m->experiment, p);
        int64_t began = now_ns();
        play_start(m, p);
        p->charged_ns += (now_ns() - began) * (p->settled ? SETTLED_SLOWDOWN : 1);
    }
    show_progress(m->experiment, NULL);
    if (m->experiment->clean_up)
        m->experiment->clean_up();
}

bool run_experiment(experiment *e)
{
    if (e->drift_over[0])
        return true;
    assert(e->rounds > 0 && e->rounds <= MAX_ROUNDS && e->seconds > 0);
    const size_t size = MAX_SUBJECTS * sizeof(mailbox);
    mailbox *boxes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (boxes == MAP_FAILED)
        fail("out of memory");
    SYS(prctl(PR_SET_CHILD_SUBREAPER, 1)); /* to see a subject's server gone before going on */

    match m = {
        .experiment = e,
        .starts = settings.starts ? settings.starts : settings.quick && !settings.seconds,
        .rounds = settings.quick ? 1 : e->rounds,
        .began = now_ns(),
        .allowed_ns = (settings.seconds ? settings.seconds : e->seconds) * TL_SEC,
        .random = (uint64_t)now_ns(),
    };
    enlist_all(&m, boxes);
    if (m.pair_count > 0)
        play(&m);
    SYS(munmap(boxes, size));
    bool passed = true;
    for (size_t i = 0; i < e->subject_count; i++)
        passed &= !m.players[i].failed;
    return passed;
}
