#include "core/net/conn/load.h"

#include <errno.h>

static int check_piece(const tl_piece *piece)
{
    switch (piece->kind) {
    case TL_PIECE_COPIED:
        return 0;
    case TL_PIECE_LENT:
        return piece->loan ? 0 : -EINVAL;
    case TL_PIECE_FILE:
        if (!piece->loan || piece->offset < 0 ||
            piece->size > (uint64_t)(INT64_MAX - piece->offset))
            return -EINVAL;
        return piece->fd < 0 ? -EBADF : 0;
    }
    return -EINVAL;
}

int tl__load_of_pieces(const tl_piece *pieces, size_t count, tl__load *out)
{
    *out = (tl__load){0};
    for (size_t i = 0; i < count; i++) {
        int error = check_piece(&pieces[i]);
        if (error)
            return error;
        size_t size = pieces[i].size;
        tl__load one = {size, size && pieces[i].kind == TL_PIECE_FILE ? TL_FILE_PIECE_COST : size};
        if (!load_fits(*out, one, INT64_MAX))
            return -ENOBUFS;
        *out = load_sum(*out, one);
    }
    return 0;
}
