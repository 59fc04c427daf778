/* The steps of a run, by which two runs are told apart. */
#include <endian.h>
#include <inttypes.h>

#include "backends/sim/world/world.h"

static uint64_t absorb(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

uint64_t tl__sim_hash(const struct iovec *vectors, size_t size)
{
    uint64_t hash = size, word = 0;
    for (unsigned filled = 0; size; vectors++) {
        const unsigned char *at = vectors->iov_base;
        size_t left = MIN(size, vectors->iov_len);
        for (size -= left; left;) {
            size_t taken = !filled && left >= sizeof word ? sizeof word : 1;
            if (taken == 1) {
                word |= (uint64_t)*at << 8 * filled;
            } else {
                memcpy(&word, at, sizeof word);
                word = le64toh(word);
            }
            at += taken;
            left -= taken;
            if ((filled += (unsigned)taken) == sizeof word) {
                hash = absorb(hash, word);
                word = filled = 0;
            }
        }
    }
    return absorb(hash, word);
}

struct step_text {
    char text[200];
};

static const char *describe(const tl_sim *sim, const struct step *step, struct step_text *out)
{
    static const char *const actions[] = {
        [STEP_SLEEP] = "sleeps with a timeout in ns of",
        [STEP_SEND] = "sends bytes that number",
        [STEP_WRITE] = "writes to a file at offset",
        [STEP_RESULT] = "has an operation end with",
        [STEP_EVENT] = "is told of readiness",
        [STEP_OPEN] = "opens its fd",
        [STEP_CLOSE] = "closes its fd",
        [STEP_PATH] = "uses a path in a request of kind",
        [STEP_LOOK_UP] = "looks up a name for port",
        [STEP_RANDOM] = "draws a number below",
        [STEP_NOTE] = "makes a note of length",
        [STEP_FAULT] = "meets a fault of kind",
        [STEP_END] = "ends with verdict",
    };
    const char *who = !step->host                     ? "the scenario"
                      : step->host <= sim->host_count ? sim->hosts[step->host - 1]->name
                                                      : "a further host";
    int64_t time = step->time - TL_SIM_EPOCH;
    (void)snprintf(out->text, sizeof out->text, "at %" PRId64 ".%09" PRId64 " s, %s %s %" PRId64,
                   time / TL_SEC, time % TL_SEC, who, actions[step->kind], step->value);
    return out->text;
}

static void compare(tl_sim *sim, const struct step *first, const struct step *second, size_t number)
{
    if (first->time != second->time || first->value != second->value ||
        first->host != second->host || first->kind != second->kind)
        tl__sim_conclude(sim, TL_SIM_UNREPEATABLE,
                         "step %zu differs. The first time: %s. The second time: %s", number,
                         describe(sim, first, &(struct step_text){0}),
                         describe(sim, second, &(struct step_text){0}));
    else if (first->bytes != second->bytes)
        tl__sim_conclude(sim, TL_SIM_UNREPEATABLE,
                         "step %zu differs: %s, but the bytes are not the same both times", number,
                         describe(sim, first, &(struct step_text){0}));
}

/* The last step of a run is its end, so a second run that is longer differs before that. */
static void keep_or_compare(tl_sim *sim, const struct step *step)
{
    struct steps *kept = sim->chronicle.kept;
    size_t index = sim->chronicle.step_count++;
    if (!kept->is_complete) {
        RESERVE(kept->all, kept->capacity, kept->count + 1);
        kept->all[kept->count++] = *step;
    } else if (index < kept->count) {
        compare(sim, &kept->all[index], step, index + 1);
    }
}

void tl__sim_step(tl_sim *sim, const tl_sim_host *host, enum step_kind kind, int64_t value,
                  uint64_t bytes)
{
    struct run_record *record = sim->chronicle.record;
    struct step step = {.time = sim->now,
                        .value = value,
                        .bytes = bytes,
                        .host = (uint16_t)(host ? host->index + 1 : 0),
                        .kind = (uint16_t)kind};
    uint64_t digest = absorb(record->digest, (uint64_t)step.time);
    digest = absorb(digest, (uint64_t)step.host << 16 | step.kind);
    record->digest = absorb(absorb(digest, (uint64_t)value), bytes);
    if (unlikely(sim->chronicle.kept))
        keep_or_compare(sim, &step);
}

uint64_t tl_sim_digest(const tl_sim *sim)
{
    return sim->chronicle.record->digest;
}
