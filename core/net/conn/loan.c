#include "core/net/conn/loan.h"

#include <stdatomic.h>

typedef struct __attribute__((may_alias)) {
    atomic_size_t others; /* references beyond the first, so that a zeroed loan has one */
    struct link place;    /* in a net loop's `released` */
} loan_state;

_Static_assert(sizeof(loan_state) <= sizeof((tl_loan *)0)->opaque, "a loan fits its opaque area");

static loan_state *state_of(tl_loan *loan)
{
    return (loan_state *)&loan->opaque;
}

tl_loan *tl_loan_retain(tl_loan *loan)
{
    atomic_fetch_add_explicit(&state_of(loan)->others, 1, memory_order_relaxed);
    return loan;
}

/* Returns whether on_release is due. */
static bool let_go(tl_loan *loan)
{
    if (atomic_fetch_sub(&state_of(loan)->others, 1) > 0)
        return false;
    atomic_store_explicit(&state_of(loan)->others, 0, memory_order_relaxed);
    return loan->on_release != NULL;
}

void tl_loan_release(tl_loan *loan)
{
    if (let_go(loan))
        loan->on_release(loan);
}

void tl__loan_release_soon(tl__net_loop *net, tl_loan *loan)
{
    if (!let_go(loan))
        return;
    net->released_count++;
    net_loop_enlist(net, &net->released, &state_of(loan)->place);
}

/* Those that the callbacks add wait, lest one that lends and flushes again never ends. */
void tl__loans_return(tl__net_loop *net)
{
    for (size_t left = net->released_count; left && net->released_count; left--) {
        net->released_count--;
        tl_loan *loan = container_of(container_of(list_pop(&net->released), loan_state, place),
                                     tl_loan, opaque);
        TIMED(net->ctx, TL_CALLBACK_DROP, tl_no_sub(), loan->on_release, loan->on_release(loan));
    }
}
