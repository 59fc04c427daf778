/* Writing a trace out: on the caller's thread, or on a worker. */
#include "core/loop/observe/observe.h"
#include "core/loop/observe/snapshot.h"
#include "core/sub/registry.h"

int tl_trace_write(tl_trace *trace, FILE *file)
{
    struct snapshot *snapshot;
    int error = trace && file ? tl__snapshot_take(trace, &snapshot) : -EINVAL;
    if (error)
        return error;
    error = tl__snapshot_write(snapshot, file);
    tl__snapshot_free(snapshot);
    return error;
}

/* The payload of a subscriber that is there for the sake of the operation. */
struct save {
    tl_op op;
    tl_sub self;
    struct snapshot *snapshot;
    tl_trace_saved_fn *on_saved;
    void *arg;
    char path[];
};

static int write_file(const struct snapshot *snapshot, const char *path)
{
    FILE *file = fopen(path, "we");
    if (!file)
        return -errno;
    int error = tl__snapshot_write(snapshot, file);
    return fclose(file) && !error ? -errno : error;
}

/* Freeing the copy takes long enough to make a slow turn. */
static int64_t write_and_free(void *arg)
{
    struct save *save = arg;
    int error = write_file(save->snapshot, save->path);
    tl__snapshot_free(save->snapshot);
    save->snapshot = NULL;
    return error;
}

static void on_written(tl_ctx *ctx, void *self, tl_op *op, const tl_result *result)
{
    (void)op;
    struct save *save = self;
    tl__snapshot_free(save->snapshot);
    ctx->instruments.is_saving = false;
    (void)tl_delete(ctx, save->self);
    if (save->on_saved)
        save->on_saved(ctx, save->arg, result->error);
}

int tl_trace_save(tl_ctx *ctx, const char *path, tl_trace_saved_fn *on_saved, void *arg)
{
    int error = check_open(ctx);
    if (error || !path)
        return error ? error : -EINVAL;
    if (!ctx->instruments.trace)
        return -ENOENT;
    if (ctx->instruments.is_saving)
        return -EBUSY;
    tl_sub_opts opts = tl_sub_make(-1, 0, NULL);
    opts.size = sizeof(struct save) + strlen(path) + 1;
    tl_sub self;
    void *payload;
    if ((error = tl_add(ctx, &opts, &self, &payload)))
        return error;
    struct save *save = payload;
    *save = (struct save){.op = {.on_done = on_written, .flags = TL_OP_BACKGROUND},
                          .self = hide_sub(ctx, self),
                          .on_saved = on_saved,
                          .arg = arg};
    memcpy(save->path, path, strlen(path) + 1);
    if ((error = tl__snapshot_take(ctx->instruments.trace, &save->snapshot)) ||
        (error = tl_work(ctx, self, &save->op, write_and_free, save))) {
        tl__snapshot_free(save->snapshot);
        (void)tl_delete(ctx, self);
        return error;
    }
    ctx->instruments.is_saving = true;
    return 0;
}
