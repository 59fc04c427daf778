/* Pieces of a connection's output, and the loans that keep them alive.
 *
 * A piece is bytes to copy, bytes that are lent to the connection, or a range of a file. Everything
 * in this header may be used from any thread. */
#ifndef THINLOOP_PIECE_H
#define THINLOOP_PIECE_H

#include <thinloop/base.h>

TL_BEGIN_DECLS_

typedef struct tl_loan tl_loan;

/* A loan's release callback. It is called once, on the thread that releases the last reference. If
 * a connection held that reference, the callback is an ordinary callback of the connection's loop,
 * and comes before the connection's on_drained or on_close. It may free the loan, or reuse it as a
 * new loan. */
typedef void tl_loan_fn(tl_loan *loan);

/* A reference count for bytes or a file that you lend to connections. The caller owns the loan's
 * memory.
 *
 * A send that succeeds holds a reference until the kernel has its bytes or the connection has
 * ended. A send that fails takes no reference. One loan can therefore serve any number of pieces,
 * connections and loops:
 *
 *     message->loan = tl_loan_make(free_message, message);
 *     for (size_t i = 0; i < count; i++)
 *         tl_conn_lend(ctx, conns[i], message->bytes, message->size, &message->loan);
 *     tl_loan_release(&message->loan);
 *
 * Until on_release is called, the loan must not move, the bytes must not change, and the file must
 * stay open. */
struct tl_loan {
    tl_loan_fn *on_release; /* optional */
    void *arg;              /* for the caller's use */
    union {
        uint64_t align;
        unsigned char bytes[32];
    } opaque;
};

/* Returns a loan with one reference, which belongs to the caller. */
static inline tl_loan tl_loan_make(tl_loan_fn *on_release, void *arg)
{
    tl_loan loan = TL_ZERO_;
    loan.on_release = on_release;
    loan.arg = arg;
    return loan;
}

/* Adds a reference to a loan.
 *
 * Returns `loan`. It may be called from any thread. */
tl_loan *tl_loan_retain(tl_loan *loan);

/* Releases a reference to a loan.
 *
 * If the reference was the last, on_release runs during this call. It may be called from any
 * thread. */
void tl_loan_release(tl_loan *loan);

/* The kinds of piece. */
typedef enum {
    TL_PIECE_COPIED,
    TL_PIECE_LENT,
    TL_PIECE_FILE,
} tl_piece_kind;

/* A piece of output. Make it with tl_piece_copied, tl_piece_lent or tl_piece_of_file. The struct
 * itself needs to stay valid only during the call that sends it. */
typedef struct {
    tl_piece_kind kind;
    int fd;
    const void *data;
    int64_t offset;
    size_t size;
    tl_loan *loan;
} tl_piece;

/* Returns a piece whose bytes are copied by the call that sends it. */
static inline tl_piece tl_piece_copied(const void *data, size_t size)
{
    tl_piece piece = TL_ZERO_;
    piece.data = data;
    piece.size = size;
    return piece;
}

/* A lent piece with fewer bytes than this is copied anyway, because copying it is cheaper. */
#define TL_LEND_MIN 256u

/* Returns a piece whose bytes are sent without being copied.
 *
 * The bytes must stay in place and unchanged until the loan's on_release is called. A piece that is
 * smaller than TL_LEND_MIN is copied anyway. */
static inline tl_piece tl_piece_lent(const void *data, size_t size, tl_loan *loan)
{
    tl_piece piece = tl_piece_copied(data, size);
    piece.kind = TL_PIECE_LENT;
    piece.loan = loan;
    return piece;
}

/* A range of a file counts as this many bytes against max_output, whatever its size, because
 * max_output limits memory. */
#define TL_FILE_PIECE_COST 1024u

/* Returns a piece that is a range of a file or a block device.
 *
 * The fd must stay open until the loan's on_release is called. Its file position is neither used
 * nor changed. */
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
