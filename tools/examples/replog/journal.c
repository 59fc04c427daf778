#include "tools/examples/replog/journal.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "tools/examples/common/blocking.h"
#include "tools/examples/kv/hash.h"

/* Where the first `count` lines end. */
static size_t end_of(const journal *self, int64_t count)
{
    return count ? self->ends[count - 1].offset : 0;
}

span journal_entry(const journal *self, int64_t number)
{
    size_t start = end_of(self, number - 1);
    span line = {self->lines.data + start, end_of(self, number) - start - 1};
    take_word(&line);
    take_word(&line);
    return line;
}

int64_t journal_hash(const journal *self, int64_t count)
{
    return count ? self->ends[count - 1].hash : 0;
}

/* Counts the line that has just been added to `lines`. */
static void count_line(journal *self)
{
    size_t count = (size_t)self->count;
    if (!(count & (count + 1)))
        self->ends = must_realloc(self->ends, 2 * (count + 1) * sizeof *self->ends);
    hash_seed before = {{(uint64_t)journal_hash(self, self->count++)}};
    self->ends[count].offset = self->lines.size;
    self->ends[count].hash = (int64_t)(siphash(before, journal_entry(self, self->count)) / 2);
}

/* Appending. Entries that come during one write share the next. */

/* A sync is never tried again: Linux has dropped the pages, and the next would succeed. */
static void fail(tl_ctx *ctx, journal *self, int error)
{
    warnx("cannot write " JOURNAL_NAME ": %s", strerror(-error));
    self->error = error;
    tl_quit(ctx);
}

static void write_more(tl_ctx *ctx, journal *self)
{
    if (self->durable == self->count || self->error || tl_op_in_flight(&self->write))
        return;
    size_t start = end_of(self, self->durable);
    clear_buffer(&self->writing);
    must_append(&self->writing, span_from(span_in(&self->lines), start));
    self->count_written = self->count;
    int error = tl_pwrite_sync(ctx, self->file, &self->write, self->writing.data,
                               self->writing.size, (int64_t)start);
    if (error && error != -ESHUTDOWN)
        fail(ctx, self, error);
}

static void on_written(tl_ctx *ctx, void *payload, tl_op *op, const tl_result *result)
{
    (void)payload;
    journal *self = op->arg;
    if (result->error && result->error != -ECANCELED)
        fail(ctx, self, result->error);
    if (result->error)
        return;
    self->durable = self->count_written;
    write_more(ctx, self);
    self->on_durable(ctx, self);
}

static void append_number(tl_buffer *line, int64_t number)
{
    must_append(line, span_of_integer(number, &(digits){0}));
    must_append(line, span_of(" "));
}

void journal_append(tl_ctx *ctx, journal *self, span entry)
{
    tl_buffer checked = {0};
    append_number(&checked, self->durable);
    must_append(&checked, entry);
    append_number(&self->lines, crc32c(span_in(&checked)));
    must_append(&self->lines, span_in(&checked));
    must_append(&self->lines, span_of("\n"));
    tl_buffer_free(&checked);
    count_line(self);
    write_more(ctx, self);
}

/* Opening. */

/* Keeps the lines before the first bad one, if a power cut can explain that. It leaves zeros where
 * bytes are missing. It may leave good lines after those, but none which says that the bad one had
 * been durable. */
static bool keep_intact(journal *self, span contents)
{
    bool is_past_gap = false;
    for (span rest = contents, line; find_line(rest, &line);
         rest = span_from(rest, line.size + 1)) {
        span words = line;
        int64_t checksum = take_number(&words);
        bool is_good = words.size > 0 && checksum == crc32c(words);
        if (is_good ? take_number(&words) > self->count : !memchr(line.data, 0, line.size))
            return false;
        is_past_gap |= !is_good;
        if (!is_past_gap) {
            must_append(&self->lines, (span){line.data, line.size + 1});
            count_line(self);
        }
    }
    if (self->lines.size < contents.size)
        warnx(JOURNAL_NAME ": dropped a torn tail of %zu bytes", contents.size - self->lines.size);
    return true;
}

static int64_t load(blocker *io, tl_sub file, journal *self)
{
    char chunk[65536];
    tl_buffer contents = {0};
    int64_t result;
    while ((result = BLOCK_WITH(io, tl_pread, file, chunk, sizeof chunk, (int64_t)contents.size)) >
           0)
        must_append(&contents, (span){chunk, (size_t)result});
    if (!result && !keep_intact(self, span_in(&contents)))
        result = -EBADMSG;
    tl_buffer_free(&contents);
    return result;
}

/* All of it is written again, since what a failed sync has dropped still reads back well. */
static int64_t make_durable(blocker *io, tl_sub folder, tl_sub file, const journal *self)
{
    int64_t result = BLOCK_WITH(io, tl_ftruncate, file, (int64_t)self->lines.size);
    if (!result)
        result = BLOCK_WITH(io, tl_pwrite_sync, file, self->lines.data, self->lines.size, 0);
    return result < 0 ? result : BLOCK(io, tl_fsync, folder);
}

/* Returns the file's fd. A node that was killed may hold the lock for a moment longer. */
static int recover(blocker *io, journal *self, const char *path)
{
    int fd = -1;
    int64_t error = BLOCK_WITH(io, tl_open, io->sub, AT_FDCWD, path, O_DIRECTORY, 0, NULL);
    tl_sub folder = io->result.sub;
    if (error || (error = tl_get_fd(io->ctx, folder, &fd)) ||
        (error = BLOCK_WITH(io, tl_open, folder, fd, JOURNAL_NAME, O_RDWR | O_CREAT, 0600, NULL)))
        return (int)error;
    tl_sub file = io->result.sub;
    io->op.deadline = tl_clock(io->ctx) + TL_SEC;
    error = BLOCK_WITH(io, tl_flock, file, LOCK_EX);
    io->op.deadline = TL_FOREVER;
    if (error || (error = load(io, file, self)) || (error = make_durable(io, folder, file, self)))
        return (int)error;
    tl_get_fd(io->ctx, file, &fd);
    tl_disown_fd(io->ctx, file);
    return fd;
}

bool journal_open(tl_ctx *ctx, journal *self, const char *folder)
{
    blocker io;
    int error = blocker_open(&io, tl_backend_of(ctx));
    tl_sub_opts opts = tl_sub_make(error ? error : recover(&io, self, folder), 0, NULL);
    blocker_close(&io);
    opts.flags = TL_OWN_FD;
    error = opts.fd < 0 ? opts.fd : tl_add(ctx, &opts, &self->file, NULL);
    self->durable = self->count;
    self->write = (tl_op){.on_done = on_written, .arg = self};
    if (error == -EBADMSG)
        warnx(
            "%s/" JOURNAL_NAME
            " is damaged in line %jd: copy it, byte for byte, from the node with the most entries",
            folder, (intmax_t)self->count + 1);
    else if (error)
        warnx("cannot open %s/" JOURNAL_NAME ": %s", folder,
              error == -ETIMEDOUT ? "another node is using it" : strerror(-error));
    return !error;
}

void journal_free(journal *self)
{
    tl_buffer_free(&self->lines);
    tl_buffer_free(&self->writing);
    tl_free(self->ends);
}
