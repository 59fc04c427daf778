/* Faults from the seed, or from a plan in its place.
 *
 * Each seed leaves many kinds out and has its own rates for the rest. One mix of everything would
 * find less, since some faults hide others: a host that keeps crashing never fills its disk. */
#include "backends/sim/world/world.h"

enum {
    FAULT_DICE = 0xfa17,
};

#define TYPICAL_DISK_TIME (2 * TL_MSEC)

static void plan_next_timed(tl_sim *sim)
{
    struct faults *self = &sim->faults;
    const struct fault_list *plan = self->plan;
    while (self->next_timed < plan->count && plan->all[self->next_timed].trigger != AT_ITS_TIME)
        self->next_timed++;
    self->next_time = self->next_timed < plan->count
                          ? time_add(TL_SIM_EPOCH, plan->all[self->next_timed].time)
                          : NEVER;
}

static void draw_next_time(tl_sim *sim)
{
    struct faults *self = &sim->faults;
    self->next_time = self->kinds & TIMED_FAULTS
                          ? time_add(sim->now, roll_between(&self->dice, 1, 2 * self->interval))
                          : NEVER;
}

static uint32_t draw_odds(struct dice *dice, uint32_t kind)
{
    const uint32_t severe = TL_SIM_IO_ERROR | TL_SIM_FAILED_SYNC | TL_SIM_SLOW_DISK | TL_SIM_DELAY;
    return (uint32_t)(kind & severe ? roll_magnitude(dice, 16, 1024)
                                    : roll_magnitude(dice, 2, 256));
}

void tl__sim_faults_open(tl_sim *sim, const struct fault_list *plan)
{
    struct faults *self = &sim->faults;
    *self = (struct faults){.dice = {mix(sim->opts.seed, FAULT_DICE)}, .plan = plan};
    if (plan) {
        plan_next_timed(sim);
        return;
    }
    for (uint32_t kind = 1; kind & KNOWN_FAULTS; kind *= 2) {
        self->kinds |= one_in(&self->dice, kind == TL_SIM_CRASH ? 4 : 2) ? 0 : kind;
        self->odds[index_of_kind(kind)] = draw_odds(&self->dice, kind);
    }
    self->kinds &= ~(uint32_t)sim->opts.without;
    for (int trigger = AFTER_SEND; trigger < TRIGGERS; trigger++) {
        int64_t least = trigger == AFTER_NAMING ? 2 : 32;
        if (one_in(&self->dice, 2))
            self->aimed_odds[trigger] = (uint32_t)roll_magnitude(&self->dice, least, 16 * least);
    }
    int64_t interval = sim->opts.fault_interval_ns;
    self->interval = roll_magnitude(&self->dice, interval / 2, 2 * interval) /
                     MAX(__builtin_popcount(self->kinds & TIMED_FAULTS), 1);
    draw_next_time(sim);
}

static bool may_draw(const tl_sim_host *host, uint32_t kind)
{
    const tl_sim *sim = host->sim;
    return sim->faults.kinds & kind & ~host->opts.without &&
           sim->chronicle.record->faults.count <
               (kind & TIMED_FAULTS ? FAULT_LIMIT : FAULT_LIMIT / 2);
}

static void draw_details(tl_sim *sim, struct fault *fault)
{
    struct dice *dice = &sim->faults.dice;
    int64_t interval = sim->opts.fault_interval_ns;
    fault->dice = (uint32_t)roll(dice, UINT32_MAX);
    if (fault->kind & (TL_SIM_DELAY | TL_SIM_SLOW_DISK))
        fault->span = roll_magnitude(dice, interval / 512, interval);
    else if (fault->kind & TIMED_FAULTS && fault->kind != TL_SIM_RESET)
        fault->span = roll_magnitude(dice, interval / 64, 2 * interval);
}

static void write_down(tl_sim *sim, struct fault *fault)
{
    struct fault_list *list = &sim->chronicle.record->faults;
    fault->time = tl_sim_elapsed(sim);
    list->all[list->count++] = *fault;
}

/* Timed faults. */

static bool draw_timed(tl_sim *sim, struct fault *out)
{
    struct dice *dice = &sim->faults.dice;
    if (!sim->host_count)
        return false;
    *out = (struct fault){.peer = EVERY_PEER};
    while (!(out->kind & sim->faults.kinds & TIMED_FAULTS))
        out->kind = (uint16_t)(1U << roll(dice, FAULT_KINDS));
    out->host = (uint16_t)roll(dice, sim->host_count);
    /* A host that draws itself is cut off from all. */
    size_t peer = out->kind & LINK_FAULTS ? roll(dice, sim->host_count) : out->host;
    if (peer != out->host)
        out->peer = (uint16_t)peer;
    draw_details(sim, out);
    return may_draw(sim->hosts[out->host], out->kind) && may_draw(sim->hosts[peer], out->kind);
}

bool tl__sim_faults_strike(tl_sim *sim)
{
    struct faults *self = &sim->faults;
    struct fault fault;
    bool is_drawn = true;
    if (self->plan) {
        fault = self->plan->all[self->next_timed++];
        plan_next_timed(sim);
    } else {
        is_drawn = draw_timed(sim, &fault);
        draw_next_time(sim);
    }
    if (!is_drawn || !tl__sim_fault_applies(sim, &fault))
        return false;
    write_down(sim, &fault);
    tl__sim_fault_apply(sim, &fault);
    return true;
}

/* Faults that wait for an occasion. */

static void release_planned(tl_sim *sim)
{
    struct faults *self = &sim->faults;
    for (; self->next_triggered < self->plan->count; self->next_triggered++) {
        const struct fault *fault = &self->plan->all[self->next_triggered];
        if (fault->time > tl_sim_elapsed(sim))
            break;
        if (fault->trigger == AT_ITS_TIME || fault->host >= sim->host_count)
            continue;
        struct pending_fault *pending = NEW(struct pending_fault);
        pending->fault = *fault;
        list_append(&sim->hosts[fault->host]->faults.planned, &pending->link);
    }
}

/* `occasion` has a set of kinds, and becomes the fault that was waiting for it. */
static bool take_pending(struct link *list, struct fault *occasion)
{
    FOR_EACH (struct pending_fault, pending, list, link) {
        const struct fault *fault = &pending->fault;
        if (fault->kind & occasion->kind && fault->trigger == occasion->trigger &&
            (fault->peer == occasion->peer || fault->peer == EVERY_PEER) &&
            (fault->time < occasion->time || fault->ordinal <= occasion->ordinal)) {
            occasion->kind = fault->kind;
            occasion->span = fault->span;
            occasion->dice = fault->dice;
            list_remove(&pending->link);
            free(pending);
            return true;
        }
    }
    return false;
}

static bool draw_at(tl_sim_host *host, struct fault *occasion, uint32_t odds)
{
    struct dice *dice = &host->sim->faults.dice;
    if (!odds || !may_draw(host, occasion->kind) || !one_in(dice, odds))
        return false;
    if (occasion->kind == TL_SIM_HOST_FAULTS) {
        bool kills =
            may_draw(host, TL_SIM_KILL) && (!may_draw(host, TL_SIM_CRASH) || one_in(dice, 3));
        occasion->kind = kills ? TL_SIM_KILL : TL_SIM_CRASH;
    }
    draw_details(host->sim, occasion);
    return true;
}

static bool happens(tl_sim_host *host, struct fault *occasion, uint32_t odds)
{
    tl_sim *sim = host->sim;
    struct host_faults *own = &host->faults;
    if (own->counted_at != sim->now)
        own->occasions = 0;
    own->counted_at = sim->now;
    occasion->time = tl_sim_elapsed(sim);
    occasion->ordinal = own->occasions++;
    occasion->host = host->index;
    if (!take_pending(&own->scripted, occasion)) {
        if (sim->faults.is_calm)
            return false;
        if (sim->faults.plan)
            release_planned(sim);
        if (sim->faults.plan ? !take_pending(&own->planned, occasion)
                             : !draw_at(host, occasion, odds))
            return false;
        write_down(sim, occasion);
    }
    tl__sim_step(sim, host, STEP_FAULT, occasion->kind, 0);
    return true;
}

bool tl__sim_chance(tl_sim_host *host, tl_sim_fault kind, const tl_sim_host *peer,
                    struct fault *out)
{
    *out = (struct fault){
        .kind = (uint16_t)kind, .trigger = AT_ITS_STEP, .peer = peer ? peer->index : EVERY_PEER};
    return happens(host, out, host->sim->faults.odds[index_of_kind(kind)]);
}

static void strike_aimed(struct alarm *alarm)
{
    tl_sim_host *host = container_of(alarm, tl_sim_host, faults.strike);
    if (tl__sim_fault_applies(host->sim, &host->faults.aimed))
        tl__sim_fault_apply(host->sim, &host->faults.aimed);
}

void tl__sim_tempt(tl_sim_host *host, enum trigger trigger)
{
    tl_sim *sim = host->sim;
    struct fault fault = {
        .kind = TL_SIM_HOST_FAULTS, .trigger = (uint16_t)trigger, .peer = EVERY_PEER};
    if (is_set(&host->faults.strike) || !happens(host, &fault, sim->faults.aimed_odds[trigger]))
        return;
    struct dice dice = dice_of(&fault);
    int64_t longest = (trigger == AFTER_NAMING ? 16 : 2) * TYPICAL_DISK_TIME;
    host->faults.aimed = fault;
    tl__sim_alarm_set(sim, &host->faults.strike,
                      sim->now + roll_magnitude(&dice, longest / 256, longest), strike_aimed);
}

bool tl_sim_point(const char *name)
{
    tl_sim_host *host = tl_sim_current_host();
    if (!host)
        return false;
    uint64_t hash = hash_of_text(name);
    struct dice own = {mix(host->sim->opts.seed, hash)};
    uint32_t odds = one_in(&own, 4) ? 0 : draw_odds(&own, TL_SIM_POINT);
    struct fault fault = {
        .kind = TL_SIM_POINT, .trigger = AT_ITS_STEP, .peer = (uint16_t)(hash % EVERY_PEER)};
    if (!happens(host, &fault, odds))
        return false;
    TELL(host->sim, "%s meets its own fault \"%s\"", host->name, name);
    return true;
}
