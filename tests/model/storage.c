/* Operations on paths, and closes: a name changes exactly when a result says that it has. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/model/model.h"

enum kind {
    CLOSE,
    OPEN,
    STAT,
    RENAME,
    LINK,
    UNLINK,
    MKDIR,
    REPLACE,
    KINDS
};

/* What a name can be, besides a file of some size. */
enum {
    ABSENT = -1,
    DIRECTORY = -2
};

static struct name {
    const char *path;
    int64_t size;
    bool busy; /* an operation that is in flight has it to itself */
} names[] = {{.path = "a"}, {.path = "b"}, {.path = "c"}, {.path = "d"}};

static struct op {
    tl_op *real; /* NULL unless in flight; freed in its final callback */
    struct sub *sub;
    enum kind kind;
    struct name *from, *to;
    int expected; /* unless it is ended early */
    size_t size;
    struct statx status;
    bool cancelled;
} ops[6];

static char folder[PATH_MAX];
static int dir;

void open_folder(void)
{
    if (!(world.uses_paths = !world.networked && one_in(3)))
        return;
    const char *parent = getenv("TEST_TMPDIR");
    (void)snprintf(folder, sizeof folder, "%s/model-XXXXXX", parent ? parent : P_tmpdir);
    REQUIRE(mkdtemp(folder) && (dir = open(folder, O_RDONLY | O_CLOEXEC)) >= 0);
    foreach (struct name, name, names)
        name->size = ABSENT;
}

static int unlink_flags(const struct name *name)
{
    return name->size == DIRECTORY ? AT_REMOVEDIR : 0;
}

/* It fails if anything else has been left there. */
void remove_folder(void)
{
    if (!world.uses_paths)
        return;
    foreach (struct name, name, names)
        EXPECT(unlinkat(dir, name->path, unlink_flags(name)), name->size == ABSENT ? -1 : 0);
    EXPECT(close(dir), 0);
    EXPECT(rmdir(folder), 0);
}

static int64_t real_size(const struct name *name)
{
    struct stat file;
    if (fstatat(dir, name->path, &file, 0) < 0)
        return ABSENT;
    return S_ISDIR(file.st_mode) ? DIRECTORY : file.st_size;
}

static bool are_one_file(const struct op *op)
{
    struct stat from, to;
    return fstatat(dir, op->from->path, &from, 0) == 0 && fstatat(dir, op->to->path, &to, 0) == 0 &&
           from.st_ino == to.st_ino;
}

static void apply(const struct op *op, const tl_result *result)
{
    int64_t *from = &op->from->size;
    if (op->kind == OPEN) {
        *from = 0;
        EXPECT(tl_delete(world.ctx, result->sub), 0);
    } else if (op->kind == STAT) {
        EXPECT(S_ISDIR(op->status.stx_mode) ? DIRECTORY : (int64_t)op->status.stx_size, *from);
    } else if (op->kind == RENAME || op->kind == LINK) {
        op->to->size = *from;
        *from = op->kind == LINK ? *from : ABSENT;
    } else if (op->kind == REPLACE) {
        EXPECT(result->bytes, (int64_t)op->size);
    } else {
        *from = op->kind == MKDIR ? DIRECTORY : ABSENT;
    }
}

static void check_names(const struct op *op, const tl_result *result)
{
    if (!result->error)
        apply(op, result);
    if (op->kind == REPLACE && result->bytes)
        op->from->size = (int64_t)op->size;
    /* With nobody to take the file it is closed again, but it has been made. */
    if (op->kind == OPEN && result->error && !op->expected && may_be_cancelled_with(op->sub))
        op->from->size = real_size(op->from) == 0 ? 0 : ABSENT;
    EXPECT(real_size(op->from), op->from->size);
    EXPECT(real_size(op->to), op->to->size);
    op->from->busy = op->to->busy = false;
}

static void on_done(tl_ctx *ctx, void *self, tl_op *real, const tl_result *result)
{
    struct op *op = real->arg;
    struct sub *sub = op->sub;
    note("storage op %d of kind %d: error %d", (int)(op - ops), (int)op->kind, result->error);
    REQUIRE(ctx == world.ctx && real == op->real && self == sub->payload);
    enter_stage(IO);
    if (result->error == -ETIMEDOUT)
        REQUIRE(real->deadline && real->deadline <= tl_clock(ctx));
    else if (result->error == -ECANCELED)
        REQUIRE(op->cancelled || may_be_cancelled_with(sub));
    else
        EXPECT(result->error, op->expected);
    EXPECT(result->sub.bits != 0, op->kind == OPEN && !result->error);
    if (op->kind == CLOSE)
        REQUIRE(result->error || sub->ops == 1);
    else
        check_names(op, result);
    free(real);
    op->real = NULL;
    sub->ops--;
    sub->had_ops = true;
    act_in_callback(&sub->life);
}

/* The fd may be gone at any moment from now on. That it does go is checked as the program ends. */
static int submit_close(struct op *op)
{
    struct sub *sub = op->sub;
    int refused = expected_submit_error(sub);
    int result;
    WITHOUT_ALLOCATING(result = tl_close(world.ctx, sub->id, op->real));
    EXPECT(result, refused                        ? refused
                   : !sub->owns_fd                ? -EBADF
                   : sub->inbound + sub->outbound ? -EBUSY
                                                  : 0);
    if (result)
        return result;
    sub->life.state = DYING;
    sub->spared = !op->real->deadline;
    sub->had_ops = true;
    sub->owns_fd = false;
    sub->file->fd = -1;
    let_go_of_file(sub);
    return 0;
}

static int submit_on_paths(struct op *op)
{
    static const char zeroes[100];
    tl_ctx *ctx = world.ctx;
    tl_sub id = op->sub->id;
    const char *from = op->from->path, *to = op->to->path;
    bool exists = op->from->size != ABSENT;
    op->expected = exists ? 0 : -ENOENT;
    switch (op->kind) {
    case OPEN:
        op->expected = exists ? -EEXIST : 0;
        return tl_open(ctx, id, op->real, dir, from, O_RDWR | O_CREAT | O_EXCL, 0600, NULL);
    case STAT:
        return tl_stat(ctx, id, op->real, dir, from, 0, &op->status);
    case RENAME:
        return tl_rename(ctx, id, op->real, dir, from, dir, to, 0);
    case LINK:
        op->expected = exists && op->to->size != ABSENT ? -EEXIST : op->expected;
        return tl_link(ctx, id, op->real, dir, from, dir, to, 0);
    case UNLINK:
        return tl_unlink(ctx, id, op->real, dir, from, unlink_flags(op->from));
    case MKDIR:
        op->expected = exists ? -EEXIST : 0;
        return tl_mkdir(ctx, id, op->real, dir, from, 0700);
    default:
        op->expected = op->from->size == DIRECTORY ? -EISDIR : 0;
        op->size = 1 + below(sizeof zeroes);
        return tl_replace_file(ctx, id, op->real, dir, from, zeroes, op->size, 0600);
    }
}

static bool is_modelled(const struct op *op)
{
    if (op->kind == CLOSE) /* the model follows the end of a socket only through a delete */
        return !op->sub->file || op->sub->file->kind == REGULAR || !op->sub->owns_fd;
    if (!world.uses_paths || op->from->busy || op->to->busy)
        return false;
    return (op->kind != RENAME && op->kind != LINK) ||
           (op->from->size != DIRECTORY && op->to->size != DIRECTORY && !are_one_file(op));
}

void submit_storage_op(void)
{
    struct op *op = ANY(ops);
    struct sub *sub = any_owner();
    if (op->real || !sub || sub->closed_early)
        return;
    enum kind kind = one_in(3) ? CLOSE : (enum kind)below(KINDS);
    *op = (struct op){.sub = sub, .kind = kind, .from = ANY(names), .to = ANY(names)};
    if (!is_modelled(op))
        return;
    REQUIRE((op->real = malloc(sizeof(tl_op))));
    *op->real = (tl_op){.on_done = on_done, .arg = op, .deadline = any_op_deadline()};
    op->real->flags = one_in(4) ? TL_OP_BACKGROUND : 0;
    note("submit storage op %d of kind %d on sub %d", (int)(op - ops), (int)kind,
         (int)(sub - world.subs));
    int result;
    if (kind == CLOSE) {
        result = submit_close(op);
    } else {
        WITHOUT_ALLOCATING(result = submit_on_paths(op));
        EXPECT(result, expected_submit_error(sub));
        op->from->busy = op->to->busy = !result;
    }
    sub->ops += !result;
    if (result) {
        free(op->real);
        op->real = NULL;
    }
}

void cancel_storage_op(void)
{
    struct op *op = ANY(ops);
    if (!op->real)
        return;
    note("cancel storage op %d", (int)(op - ops));
    WITHOUT_ALLOCATING(EXPECT(tl_op_cancel(world.ctx, op->real), 0));
    op->cancelled = true;
    op->sub->spared &= op->kind != CLOSE;
}

bool storage_owed(void)
{
    foreach (struct op, op, ops)
        if (op->real)
            return true;
    return false;
}
