#include "tools/examples/kv/database.h"

#include <err.h>
#include <string.h>

bool database_open_log(tl_ctx *ctx, database *db, const char *path, log_failure_fn *on_failure)
{
    log_file file;
    if (!recover_log_on(tl_backend_of(ctx), path, &db->keys, &file))
        return false;
    int error = log_start(ctx, &db->log, file, on_failure);
    if (error || (error = rewriter_init(ctx, &db->rewriter, &db->log, &db->keys)))
        warnx("cannot start the log: %s", strerror(-error));
    db->logging = !error;
    return db->logging;
}

void database_free(database *db)
{
    broker_free(&db->broker);
    request_free(&db->parsed);
    table_free(&db->keys);
}
