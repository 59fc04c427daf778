/* Compacting the log while kv goes on serving. */
#ifndef KV_REWRITE_H
#define KV_REWRITE_H

#include <sys/stat.h>

#include "tools/examples/kv/command.h"
#include "tools/examples/kv/log.h"

/* A log is rewritten unasked once it has doubled, and is larger than this. */
#define REWRITE_LEAST_SIZE (INT64_C(64) << 20)

/* During a rewrite, the log may grow by this much and by half of what the rewrite has written. */
#define REWRITE_HEAD_START (INT64_C(4) << 20)

typedef struct rewriter rewriter;
typedef void rewrite_step_fn(tl_ctx *ctx, rewriter *self, const tl_result *result);

/* What one rewrite knows. */
typedef struct {
    rewrite_step_fn *next; /* to follow the operation in flight, or the log's pause */
    const char *action;    /* that operation, for a message */
    bool is_last_round;
    bool is_ending; /* only cleaning up is left */
    bool has_name;  /* the new file is at its temporary path */
    tl_sub directory, file;
    int directory_fd, fd;
    struct statx old, named; /* the log, and what is at its path */
    table_walk walk;
    tl_buffer records;      /* of that walk, on their way to the new file */
    char *tail;             /* likewise, of the old file */
    int64_t size, unsynced; /* of the new file */
    int64_t copied;         /* in the old file: it has all that came before */
    int64_t goal;           /* for that to reach in this round */
} rewrite_job;

struct rewriter {
    rewrite_control control;
    log_watcher watcher;
    tl_ctx *ctx;
    commit_log *log;
    const table *keys;
    int64_t due_at; /* the size at which the log is next rewritten unasked */
    char folder[PATH_MAX];
    size_t name_offset; /* in the log's real and temporary paths */
    tl_sub sub;
    tl_op op;
    rewrite_job job;
};

/* `log` has been started, and has every change to `keys`. All three must outlive the loop. */
int rewriter_init(tl_ctx *ctx, rewriter *self, commit_log *log, const table *keys);

#endif
