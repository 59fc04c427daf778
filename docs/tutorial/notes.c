#include "notes.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

enum {
    NAME_LIMIT = 64
};

/* The payload of a subscriber that lives for as long as one save takes. */
struct save {
    tl_op op;
    tl_sub sub;
    tl_conn conn;
    char path[NAME_LIMIT + sizeof ".note"];
    char text[];
};

static void answer(tl_ctx *ctx, tl_conn conn, int error)
{
    char reply[128] = "saved\n";
    if (error)
        snprintf(reply, sizeof reply, "failed: %s\n", strerror(-error));
    error = tl_conn_send(ctx, conn, reply, strlen(reply));
    if (error)
        tl_conn_abort(ctx, conn, error);
}

static void on_saved(tl_ctx *ctx, void *self, tl_op *op, const tl_result *result)
{
    (void)op;
    struct save *save = self;
    answer(ctx, save->conn, result->error);
    tl_conn_resume(ctx, save->conn);
    tl_delete(ctx, save->sub);
}

/* Returns the length of the line's name, or 0 if it has none that is safe to use in a path. */
static size_t find_name(const char *line, size_t length)
{
    size_t end = 0;
    while (end < length && isalnum((unsigned char)line[end]))
        end++;
    return end <= NAME_LIMIT && end < length && line[end] == ' ' ? end : 0;
}

static int start_save(tl_ctx *ctx, tl_conn conn, const char *line, size_t length)
{
    size_t name = find_name(line, length);
    if (!name)
        return -EINVAL;
    size_t size = length - name - 1;

    tl_sub_opts opts = tl_sub_make(-1, 0, NULL); /* no fd, no interest and no handler */
    opts.size = sizeof(struct save) + size;
    tl_sub sub;
    void *self;
    int error = tl_add(ctx, &opts, &sub, &self);
    if (error)
        return error;

    struct save *save = self;
    *save = (struct save){.op = tl_op_make(on_saved), .sub = sub, .conn = conn};
    snprintf(save->path, sizeof save->path, "%.*s.note", (int)name, line);
    memcpy(save->text, line + name + 1, size);
    error = tl_replace_file(ctx, sub, &save->op, AT_FDCWD, save->path, save->text, size, 0644);
    if (error)
        tl_delete(ctx, sub);
    return error;
}

static void on_data(tl_ctx *ctx, void *self, tl_conn conn, tl_buffer *input)
{
    (void)self;
    for (size_t size, length; (size = tl_buffer_find_line(input, &length));) {
        int error = start_save(ctx, conn, input->data, length);
        tl_buffer_consume(input, size);
        if (error) {
            answer(ctx, conn, error);
            continue;
        }
        tl_conn_pause(ctx, conn); /* the next line waits until this one has been saved */
        return;
    }
}

tl_conn_opts notes_conn_opts(void)
{
    tl_conn_opts opts = tl_conn_make(on_data, NULL);
    opts.max_input = 4096;
    opts.idle_ns = 60 * TL_SEC;
    return opts;
}
