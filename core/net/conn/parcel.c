#include "core/net/conn/parcel.h"

#include <assert.h>
#include <string.h>

#include <thinloop/memory.h>

/* So that many small sends share a parcel, and cost little more than their bytes. */
enum {
    LEAST_ROOM = 512
};

/* Copied bytes that follow each other are one piece. */
tl__parcel *tl__parcel_new(tl__parcel_size size)
{
    size_t pieces = 2 * size.loans + 1;
    size_t room = size.loans || size.bytes > LEAST_ROOM ? size.bytes : LEAST_ROOM;
    tl__parcel *parcel = tl_malloc(sizeof *parcel + pieces * sizeof(tl_piece) + room);
    if (parcel)
        *parcel = (tl__parcel){.end = (char *)(parcel->pieces + pieces), .room = room};
    return parcel;
}

void tl__parcel_add(tl__parcel *parcel, const tl_piece *piece)
{
    if (holds_loan(piece)) {
        tl_loan_retain(piece->loan);
        parcel->pieces[parcel->count++] = *piece;
        return;
    }
    if (!piece->size)
        return;
    assert(piece->size <= parcel->room);
    if (!parcel->count || parcel->pieces[parcel->count - 1].kind != TL_PIECE_COPIED)
        parcel->pieces[parcel->count++] = tl_piece_copied(parcel->end, 0);
    memcpy(parcel->end, piece->data, piece->size);
    parcel->pieces[parcel->count - 1].size += piece->size;
    parcel->end += piece->size;
    parcel->room -= piece->size;
}

void tl__parcel_free(tl__parcel *parcel)
{
    for (size_t i = 0; parcel && i < parcel->count; i++)
        if (holds_loan(&parcel->pieces[i]))
            tl_loan_release(parcel->pieces[i].loan);
    tl_free(parcel);
}
