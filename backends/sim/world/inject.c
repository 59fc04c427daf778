/* Bringing about the faults that begin at a time, scripting any fault, and healing. */
#include "backends/sim/net/net.h"

bool tl__sim_fault_applies(const tl_sim *sim, const struct fault *fault)
{
    if (fault->host >= sim->host_count ||
        (fault->peer != EVERY_PEER && fault->peer >= sim->host_count))
        return false;
    const tl_sim_host *host = sim->hosts[fault->host];
    if (fault->kind & TL_SIM_HOST_FAULTS && host == sim->scheduler.scenario.host)
        return false;
    if (fault->kind == TL_SIM_KILL)
        return host->state == HOST_RUNNING;
    return fault->kind & LINK_FAULTS ? sim->host_count > 1 : host->state != HOST_OFF;
}

static void lengthen(int64_t *until, int64_t end)
{
    *until = MAX(*until, end);
}

static void break_route(tl_sim_host *host, tl_sim_host *peer, const struct fault *fault)
{
    int64_t end = end_of(host->sim, fault->span);
    if (fault->kind == TL_SIM_RESET)
        tl__sim_tcp_reset_between(host, peer);
    else if (fault->kind == TL_SIM_CLOG)
        lengthen(&tl__sim_route(host, peer)->clogged_until, end);
    else
        lengthen(&tl__sim_route(host, peer)->blocked_until, end);
    if (fault->kind == TL_SIM_PARTITION)
        lengthen(&tl__sim_route(peer, host)->blocked_until, end);
}

static void break_routes(tl_sim_host *host, const struct fault *fault, const char *span,
                         bool is_drawn)
{
    tl_sim *sim = host->sim;
    const char *name = host->name;
    const char *other = fault->peer == EVERY_PEER ? "all others" : sim->hosts[fault->peer]->name;
    if (fault->kind == TL_SIM_PARTITION)
        TELL(sim, "%s is cut off from %s for %s", name, other, span);
    else if (fault->kind == TL_SIM_ONE_WAY)
        TELL(sim, "what %s sends to %s is dropped for %s", name, other, span);
    else if (fault->kind == TL_SIM_CLOG)
        TELL(sim, "what %s sends to %s is held up for %s", name, other, span);
    else
        TELL(sim, "the connections between %s and %s are reset", name, other);
    for (size_t i = 0; i < sim->host_count; i++)
        if (i != host->index && (fault->peer == EVERY_PEER || fault->peer == i) &&
            !(is_drawn && sim->hosts[i]->opts.without & fault->kind))
            break_route(host, sim->hosts[i], fault);
}

static void apply(tl_sim *sim, const struct fault *fault, bool is_drawn)
{
    tl_sim_host *host = sim->hosts[fault->host];
    struct span_text text;
    const char *span = sim->opts.story ? tl__sim_span_name(fault->span, &text) : "";
    tl__sim_step(sim, host, STEP_FAULT, fault->kind, 0);
    if (fault->kind & TL_SIM_HOST_FAULTS) {
        tl__sim_host_stop(host, fault);
    } else if (fault->kind & LINK_FAULTS) {
        break_routes(host, fault, span, is_drawn);
    } else {
        TELL(sim, "the disk of %s is full for %s", host->name, span);
        lengthen(&host->disk.full_until, end_of(sim, fault->span));
    }
}

void tl__sim_fault_apply(tl_sim *sim, const struct fault *fault)
{
    apply(sim, fault, true);
}

static bool is_well_formed(const tl_sim_host *host, uint32_t kind, const tl_sim_host *peer,
                           int64_t span_ns)
{
    const uint32_t on_packets = TL_SIM_SPLIT | TL_SIM_DELAY | TL_SIM_LOSS | TL_SIM_DUPLICATE;
    return kind && !(kind & (kind - 1)) && kind & KNOWN_FAULTS &&
           span_ns >= (kind & (TL_SIM_DELAY | TL_SIM_SLOW_DISK) ? 0 : TL_FOREVER) &&
           (!peer || (peer != host && kind & (LINK_FAULTS | on_packets)));
}

int tl_sim_inject(tl_sim_host *host, tl_sim_fault fault, tl_sim_host *peer, int64_t span_ns)
{
    tl_sim *sim = host->sim;
    if (!is_well_formed(host, fault, peer, span_ns))
        return -EINVAL;
    if (fault & TL_SIM_HOST_FAULTS && host == sim->scheduler.scenario.host)
        return -EBUSY;
    struct fault scripted = {.span = span_ns,
                             .dice = (uint32_t)roll(&host->dice, UINT32_MAX),
                             .kind = (uint16_t)fault,
                             .trigger = fault & TIMED_FAULTS ? AT_ITS_TIME : AT_ITS_STEP,
                             .host = host->index,
                             .peer = peer ? peer->index : EVERY_PEER};
    if (fault & TIMED_FAULTS) {
        apply(sim, &scripted, false);
        return 0;
    }
    struct pending_fault *pending = NEW(struct pending_fault);
    pending->fault = scripted;
    list_append(&host->faults.scripted, &pending->link);
    return 0;
}

static void forget(struct link *list)
{
    FOR_EACH (struct pending_fault, pending, list, link)
        free(pending);
    list_init(list);
}

void tl__sim_faults_clear(tl_sim_host *host)
{
    forget(&host->faults.scripted);
    forget(&host->faults.planned);
    tl__sim_alarm_cancel(host->sim, &host->faults.strike);
}

static void mend(tl_sim_host *host)
{
    tl__sim_routes_heal(host);
    host->disk.full_until = 0;
    tl__sim_host_revive(host);
}

/* Planned faults stay, as drawn ones would go on coming. */
void tl_sim_heal(tl_sim_host *host)
{
    TELL(host->sim, "%s is healed", host->name);
    forget(&host->faults.scripted);
    mend(host);
}

void tl_sim_calm(tl_sim *sim)
{
    if (!has_failed(&sim->chronicle))
        TELL(sim, "the faults stop");
    sim->faults.is_calm = true;
    sim->faults.next_time = NEVER;
    for (size_t i = 0; i < sim->host_count; i++) {
        tl__sim_faults_clear(sim->hosts[i]);
        mend(sim->hosts[i]);
    }
}
