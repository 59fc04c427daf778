/* Loans: each is released once, after its last bytes have been written and before the callback that
 * says so. One loan may cover pieces of several connections. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/model/net.h"

static struct loan {
    tl_loan *real; /* freed in on_release, so that a later touch shows */
    struct holding *holdings;
    bool is_held; /* the program has yet to give up its own reference */
} loans[8];

/* The sanitizer does not see what the kernel reads, but the peer would see the zeros. */
void free_holding(struct holding *holding)
{
    if (holding->bytes)
        explicit_bzero(holding->bytes, holding->until - holding->from);
    if (holding->fd >= 0)
        EXPECT(close(holding->fd), 0);
    free(holding->bytes);
    free(holding);
}

static void check_unneeded(const struct holding *holding)
{
    struct end *end = holding->end;
    if (!end || end->state != OPEN || observe(end) || may_be_broken(end))
        return;
    /* A detach copies what is left of a piece, if that is too little to lend. */
    bool was_carried = holding->bytes && holding->until <= end->conn.adopted_with;
    REQUIRE(bytes_written(end) + (was_carried ? TL_LEND_MIN - 1 : 0) >= holding->until);
}

static void on_release(tl_loan *real)
{
    struct loan *loan = real->arg;
    note("on_release of loan %d", (int)(loan - loans));
    REQUIRE(loan->real == real && !loan->is_held);
    if (!net.in_release)
        enter_net_callback(world.ctx, NULL);
    for (struct holding *holding = loan->holdings; holding; holding = holding->next)
        check_unneeded(holding);
    for (struct holding *holding; (holding = loan->holdings);) {
        loan->holdings = holding->next;
        free_holding(holding);
    }
    free(real);
    loan->real = NULL;
    if (!net.in_release)
        leave_net_callback();
}

/* One that the program has a reference to, or NULL. */
tl_loan *any_loan(void)
{
    struct loan *loan = ANY(loans);
    if (!loan->real) {
        *loan = (struct loan){.real = malloc(sizeof(tl_loan)), .is_held = true};
        REQUIRE(loan->real);
        *loan->real = tl_loan_make(on_release, loan);
    }
    return loan->is_held ? loan->real : NULL;
}

void add_holding(tl_loan *real, struct holding *holding)
{
    struct loan *loan = real->arg;
    if (!loan->holdings || loan->holdings->end != holding->end)
        note("  end %d holds loan %d", name_of(holding->end), (int)(loan - loans));
    holding->next = loan->holdings;
    loan->holdings = holding;
}

size_t files_held(void)
{
    size_t count = 0;
    foreach (struct loan, loan, loans)
        for (struct holding *holding = loan->holdings; holding; holding = holding->next)
            count += holding->fd >= 0;
    return count;
}

static int64_t surcharge(const struct holding *file, uint64_t written)
{
    if (file->until <= written)
        return 0;
    uint64_t left = file->until - (file->from > written ? file->from : written);
    return TL_FILE_PIECE_COST - (int64_t)left;
}

/* How much more than their bytes an end's unwritten files count for. It is often negative. */
int64_t file_surcharge(const struct end *end, uint64_t written)
{
    int64_t sum = 0;
    foreach (struct loan, loan, loans)
        for (struct holding *holding = loan->holdings; holding; holding = holding->next)
            if (holding->end == end && holding->fd >= 0)
                sum += surcharge(holding, written);
    return sum;
}

/* The end must have given up its references to its output before `until`. */
void end_holdings(const struct end *end, uint64_t until)
{
    foreach (struct loan, loan, loans)
        for (struct holding *holding = loan->holdings; holding; holding = holding->next)
            if (holding->end == end && holding->until <= until)
                holding->end = NULL;
}

static bool may_be_needed(const struct loan *loan)
{
    for (struct holding *holding = loan->holdings; holding; holding = holding->next)
        if (holding->end)
            return true;
    return loan->is_held;
}

void check_loans_returned(void)
{
    foreach (struct loan, loan, loans)
        REQUIRE(!loan->real || may_be_needed(loan));
}

static void give_up(struct loan *loan)
{
    if (!loan->is_held)
        return;
    note("release loan %d", (int)(loan - loans));
    loan->is_held = false;
    bool is_last = !may_be_needed(loan);
    net.in_release = true;
    tl_loan_release(loan->real);
    net.in_release = false;
    REQUIRE(!is_last || !loan->real);
}

void release_loan(void)
{
    give_up(ANY(loans));
}

void close_loans(void)
{
    foreach (struct loan, loan, loans) {
        give_up(loan);
        REQUIRE(!loan->real);
    }
}

static bool has_all_arrived(const struct loan *loan)
{
    for (struct holding *holding = loan->holdings; holding; holding = holding->next)
        if (holding->end && holding->end->peer->received < holding->end->sent)
            return false;
    return true;
}

bool loan_pending(void)
{
    foreach (struct loan, loan, loans)
        if (loan->real && !loan->is_held && has_all_arrived(loan))
            return true;
    return false;
}
