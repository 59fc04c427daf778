/* Pieces of a connection's output: bytes to copy, bytes that are lent, and ranges of files.
 *
 * Any thread may use all of this. */
#ifndef THINLOOP_PIECE_H
#define THINLOOP_PIECE_H

#include <thinloop/base.h>

TL_BEGIN_DECLS_

typedef struct tl_loan tl_loan;

/* Called once, by whichever thread gives up the last reference. When that is a connection's, it is
 * an ordinary callback of that loop, and comes before the connection's on_drained or on_close. It
 * may free the loan, or use it again as a new one. */
typedef void tl_loan_fn(tl_loan *loan);

/* A count of those who still need some bytes or a file, in memory that the caller owns. A send
 * that succeeds holds a reference until the kernel has its bytes or the connection has ended, and
 * one that fails takes none. So one loan serves any number of pieces, connections and loops:
 *
 *     message->loan = tl_loan_make(free_message, message);
 *     for (size_t i = 0; i < count; i++)
 *         tl_conn_lend(ctx, conns[i], message->bytes, message->size, &message->loan);
 *     tl_loan_release(&message->loan);
 *
 * Until on_release the loan must not move, the bytes must not change, and the file must stay open.
 */
struct tl_loan {
    tl_loan_fn *on_release; /* optional */
    void *arg;              /* the caller's */
    union {
        uint64_t align;
        unsigned char bytes[32];
    } opaque;
};

/* A loan with one reference, which is the caller's. */
static inline tl_loan tl_loan_make(tl_loan_fn *on_release, void *arg)
{
    tl_loan loan = TL_ZERO_;
    loan.on_release = on_release;
    loan.arg = arg;
    return loan;
}

/* Add a reference, and give one up. If that was the last, on_release runs during the call. */
void tl_loan_retain(tl_loan *loan);
void tl_loan_release(tl_loan *loan);

typedef enum {
    TL_PIECE_COPIED,
    TL_PIECE_LENT,
    TL_PIECE_FILE,
} tl_piece_kind;

/* A piece. It comes from one of the three makers below, and need last only for the send's call. */
typedef struct {
    tl_piece_kind kind;
    int fd;
    const void *data;
    int64_t offset;
    size_t size;
    tl_loan *loan;
} tl_piece;

/* Bytes that the send copies. */
static inline tl_piece tl_piece_copied(const void *data, size_t size)
{
    tl_piece piece = TL_ZERO_;
    piece.data = data;
    piece.size = size;
    return piece;
}

/* Fewer bytes than this are copied even if they are lent, since that costs less. */
#define TL_LEAST_LENT 256u

/* Bytes that are sent from where they are. */
static inline tl_piece tl_piece_lent(const void *data, size_t size, tl_loan *loan)
{
    tl_piece piece = tl_piece_copied(data, size);
    piece.kind = TL_PIECE_LENT;
    piece.loan = loan;
    return piece;
}

/* What a range of a file counts for against max_output, which bounds memory. */
#define TL_FILE_PIECE_COST 1024u

/* A range of a file or a block device. The fd's own position is neither used nor moved. */
static inline tl_piece tl_piece_of_file(int fd, int64_t offset, size_t size, tl_loan *loan)
{
    tl_piece piece = TL_ZERO_;
    piece.kind = TL_PIECE_FILE;
    piece.fd = fd;
    piece.offset = offset;
    piece.size = size;
    piece.loan = loan;
    return piece;
}

TL_END_DECLS_

#endif
