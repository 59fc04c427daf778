/* Gathering sends, of bytes that are copied or lent and of ranges of files. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/model/net.h"

#define MOST_FILES 24

static tl_piece in_memory(struct holding *holding, size_t size, tl_loan *loan)
{
    holding->bytes = malloc(size + 1);
    REQUIRE(holding->bytes);
    memcpy(holding->bytes, bytes_at(holding->end->link, holding->from), size);
    return loan ? tl_piece_lent(holding->bytes, size, loan) : tl_piece_copied(holding->bytes, size);
}

/* The file has only the first `present` bytes of the range, and ends there. */
static tl_piece in_file(struct holding *holding, size_t size, size_t present, tl_loan *loan)
{
    off_t offset = one_in(2) ? 0 : (off_t)below(10000);
    holding->fd = memfd_create("piece", MFD_CLOEXEC);
    REQUIRE(holding->fd >= 0);
    EXPECT(ftruncate(holding->fd, offset), 0);
    EXPECT(pwrite(holding->fd, bytes_at(holding->end->link, holding->from), present, offset),
           (int64_t)present);
    return tl_piece_of_file(holding->fd, offset, size, loan);
}

static void add_piece(struct batch *batch, size_t size, bool may_be_file)
{
    struct holding *holding = batch->holdings[batch->count] = malloc(sizeof *holding);
    REQUIRE(holding);
    uint64_t from = batch->end->sent + batch->size;
    *holding = (struct holding){.end = batch->end, .from = from, .until = from + size, .fd = -1};
    tl_loan *loan = one_in(3) ? NULL : any_loan();
    bool is_file = loan && may_be_file && one_in(3);
    size_t present = is_file && size && one_in(30) ? below(size) : size;
    batch->pieces[batch->count++] =
        is_file ? in_file(holding, size, present, loan) : in_memory(holding, size, loan);
    batch->size += size;
    batch->cost += is_file && size ? TL_FILE_PIECE_COST : size;
    batch->has_short_file |= present < size;
}

/* Mostly a few pieces; now and then more small ones than one write has vectors for. */
void make_batch(struct end *end, struct batch *batch)
{
    *batch = (struct batch){.end = end};
    bool is_long = !end->link->has_small_buffers && one_in(16);
    size_t count = is_long ? below(COUNT(batch->pieces) + 1) : one_in(2) ? 1 : below(5);
    while (batch->count < count) {
        size_t size = is_long || one_in(4) ? TL_LEND_MIN - 2 + below(40) : any_size(end->link);
        add_piece(batch, one_in(16) ? 0 : size, !is_long && files_held() < MOST_FILES);
    }
}

static bool is_borrowed(const tl_piece *piece)
{
    return piece->loan && piece->size >= (piece->kind == TL_PIECE_FILE ? 1 : TL_LEND_MIN);
}

/* Whatever the layer has no right to use any longer goes at once. */
void end_batch(struct batch *batch, bool was_sent)
{
    for (size_t i = 0; i < batch->count; i++) {
        const tl_piece *piece = &batch->pieces[i];
        if (batch->count < 5)
            note("  kind %d, %zu bytes", (int)piece->kind, piece->size);
        if (was_sent && is_borrowed(piece))
            add_holding(piece->loan, batch->holdings[i]);
        else
            free_holding(batch->holdings[i]);
    }
    batch->end->sent_short_file |= was_sent && batch->has_short_file;
    while (!one_in(4))
        release_loan();
}

static int send_batch(const struct batch *batch)
{
    const tl_piece *piece = batch->pieces;
    tl_conn id = batch->end->conn.id;
    if (batch->count != 1 || piece->kind == TL_PIECE_COPIED)
        return tl_conn_sendv(world.ctx, id, batch->pieces, batch->count);
    if (piece->kind == TL_PIECE_LENT)
        return tl_conn_lend(world.ctx, id, piece->data, piece->size, piece->loan);
    size_t size = !batch->has_short_file && one_in(2) ? TL_TO_END : piece->size;
    return tl_conn_send_file(world.ctx, id, piece->fd, piece->offset, size, piece->loan);
}

void send_pieces(void)
{
    struct end *end = any_conn();
    if (!end || end->conn.posted)
        return;
    struct batch batch;
    make_batch(end, &batch);
    int expected = expected_send_error(end, batch.cost);
    size_t queued = tl_conn_queued(world.ctx, end->conn.id);
    note("send %zu in %zu pieces on end %d, behind %zu: short file %d: %d", batch.size, batch.count,
         name_of(end), queued, batch.has_short_file, expected);
    if (!expected && batch.size)
        record_queued(end, batch.size);
    EXPECT(NET_CALL(send_batch(&batch)), expected);
    if (batch.size && (!expected || expected == -ENOBUFS))
        queued += record_produced_taken(end, queued);
    if (!may_be_broken(end))
        EXPECT(tl_conn_queued(world.ctx, end->conn.id),
               (int64_t)(queued + (expected ? 0 : batch.size)));
    end_batch(&batch, !expected);
}
