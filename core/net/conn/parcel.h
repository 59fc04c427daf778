/* Output on its way between threads: pieces, with copies of their bytes and references to their
 * loans. A parcel comes from malloc, since a loop's allocator is not another thread's to call. */
#ifndef THINLOOP_CORE_NET_CONN_PARCEL_H
#define THINLOOP_CORE_NET_CONN_PARCEL_H

#include "core/base/list.h"
#include "core/net/conn/load.h"

typedef struct {
    struct link place;
    char *end;   /* of the bytes, which follow the pieces */
    size_t room; /* behind that */
    size_t count;
    tl_piece pieces[];
} tl__parcel;

/* What a parcel needs to hold some pieces. Start it zeroed. */
typedef struct {
    size_t bytes; /* to copy */
    size_t loans;
} tl__parcel_size;

static inline void parcel_measure(tl__parcel_size *size, const tl_piece *piece)
{
    if (holds_loan(piece))
        size->loans++;
    else
        size->bytes += piece->size;
}

/* An empty parcel, or NULL. */
tl__parcel *tl__parcel_new(tl__parcel_size size);

/* Whether one that is not empty has room for that much more. Spare room is for bytes alone. */
static inline bool parcel_takes(const tl__parcel *parcel, tl__parcel_size size)
{
    return !size.loans && size.bytes <= parcel->room;
}

void tl__parcel_add(tl__parcel *parcel, const tl_piece *piece);

/* Gives its loans up with tl_loan_release. NULL is allowed. */
void tl__parcel_free(tl__parcel *parcel);

#endif
