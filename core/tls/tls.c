/* The user's handle: a filter, and the configuration that its new connections get. */
#include "core/tls/tls.h"

#include <stdlib.h>

struct tl_tls {
    tl_filter *filter; /* whose references are the handle's */
    pthread_mutex_t lock;
    tl__config *config;
};

static int open_stream(void *state, void *arg, const char *name)
{
    tl_tls *tls = arg;
    pthread_mutex_lock(&tls->lock);
    tl__config *config = tls->config;
    atomic_fetch_add_explicit(&config->refs, 1, memory_order_relaxed);
    pthread_mutex_unlock(&tls->lock);
    return tl__tls_open(state, config, name);
}

static void free_tls(void *arg)
{
    tl_tls *tls = arg;
    tl__tls_config_release(tls->config);
    pthread_mutex_destroy(&tls->lock);
    free(tls);
}

static int make_filter(tl_tls *tls)
{
    tl_filter_opts opts = tl_filter_make(tl__tls_read, tl__tls_write);
    opts.open = open_stream;
    opts.handshake = tl__tls_handshake;
    opts.farewell = tl__tls_farewell;
    opts.close = tl__tls_close;
    opts.on_drop = free_tls;
    opts.arg = tls;
    opts.size = sizeof(tl__stream);
    opts.flags = TL_FILTER_CLOSE_AT_CRASH;
    return tl_filter_new(&opts, &tls->filter);
}

int tl_tls_new(const tl_tls_opts *opts, tl_tls **out, tl_tls_message *why)
{
    tl__config *config = NULL;
    int error = tl__tls_config_new(opts, &config, why);
    if (error)
        return error;
    tl_tls *tls = malloc(sizeof *tls);
    if (tls)
        *tls = (tl_tls){.lock = PTHREAD_MUTEX_INITIALIZER, .config = config};
    if (!tls || make_filter(tls)) {
        tl__tls_config_release(config);
        free(tls);
        return tl__tls_out_of_memory(why);
    }
    config->owns_args = true;
    *out = tls;
    return 0;
}

int tl_tls_replace(tl_tls *tls, const tl_tls_opts *opts, tl_tls_message *why)
{
    tl__config *config = NULL;
    int error = tl__tls_config_new(opts, &config, why);
    if (error)
        return error;
    pthread_mutex_lock(&tls->lock);
    tl__config *unused = config;
    bool has_same_role = is_server(config->sites) == is_server(tls->config->sites);
    if (has_same_role) {
        config->owns_args = true;
        unused = tls->config;
        tls->config = config;
    }
    pthread_mutex_unlock(&tls->lock);
    tl__tls_config_release(unused);
    return has_same_role
               ? 0
               : tl__tls_refuse(why, -EINVAL, "A server and a client cannot change places.");
}

tl_filter *tl_tls_filter(tl_tls *tls)
{
    return tls->filter;
}

void tl_tls_release(tl_tls *tls)
{
    if (tls)
        tl_filter_release(tls->filter);
}

SSL *tl_tls_ssl(tl_ctx *ctx, tl_conn conn)
{
    const tl__stream *stream = tl_conn_filter_state(ctx, conn, tl__tls_read);
    return stream ? stream->ssl : NULL;
}

const char *tl_tls_alpn(tl_ctx *ctx, tl_conn conn)
{
    const tl__stream *stream = tl_conn_filter_state(ctx, conn, tl__tls_read);
    return stream ? tl__tls_protocol(stream) : NULL;
}
