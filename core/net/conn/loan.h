/* Loans, as a connection holds them. */
#ifndef THINLOOP_CORE_NET_CONN_LOAN_H
#define THINLOOP_CORE_NET_CONN_LOAN_H

#include <thinloop/piece.h>

#include "core/net/conn/net_loop.h"

/* tl_loan_release, but on_release waits for the call below, which the net loop's task makes at the
 * latest. */
void tl__loan_release_soon(tl__net_loop *net, tl_loan *loan);

/* Calls on_release of the loans that are waiting for that. */
void tl__loans_return(tl__net_loop *net);

static inline void return_loans(tl__net_loop *net)
{
    if (unlikely(net->released_count))
        tl__loans_return(net);
}

#endif
