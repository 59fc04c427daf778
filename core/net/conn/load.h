/* How much output there is, as the water mark and the cap each count it. */
#ifndef THINLOOP_CORE_NET_CONN_LOAD_H
#define THINLOOP_CORE_NET_CONN_LOAD_H

#include <thinloop/piece.h>

typedef struct {
    size_t bytes; /* against high_water; at most INT64_MAX */
    size_t cost;  /* against max_output */
} tl__load;

static inline tl__load load_sum(tl__load a, tl__load b)
{
    return (tl__load){a.bytes + b.bytes, a.cost + b.cost};
}

/* What is there may have passed the cap already, as a detached connection's output can. */
static inline bool load_fits(tl__load there, tl__load added, size_t cap)
{
    return added.cost <= cap && there.cost <= cap - added.cost &&
           added.bytes <= INT64_MAX - there.bytes;
}

/* Whether sending the piece takes a reference to its loan. Any other is copied, or is empty. */
static inline bool holds_loan(const tl_piece *piece)
{
    return piece->kind == TL_PIECE_FILE
               ? piece->size > 0
               : piece->kind == TL_PIECE_LENT && piece->size >= TL_LEND_MIN;
}

/* Checks the user's pieces and adds them up. -EINVAL, -EBADF; -ENOBUFS if no cap could take them.
 */
int tl__load_of_pieces(const tl_piece *pieces, size_t count, tl__load *out);

#endif
