/* The echo server of `tls`: a peer's, or that of `tcp` with thinloop's filter on it. */
#include <string.h>

#include <thinloop/tls.h>

#include "bench/scenarios/tls.h"
#include "bench/scenarios/tls_client.h"
#include "bench/scenarios/tls_setup.h"

static int on_context(void *arg, SSL_CTX *context)
{
    (void)arg;
    fix_tls_parameters(context);
    return 0;
}

static void serve_on_thinloop(const subject *self)
{
    const certificate *identity = tls_identity();
    tl_tls_opts opts = tl_tls_server_make(NULL, NULL);
    opts.certificate = tl_pem_memory(identity->pem, strlen(identity->pem));
    opts.key = tl_pem_memory(identity->key_pem, strlen(identity->key_pem));
    opts.on_context = on_context;
    tl_tls *tls = NULL;
    tl_tls_message why;
    if (tl_tls_new(&opts, &tls, &why))
        fail("tl_tls_new: %s", why.text);
    serve_echo_on_thinloop(self, tl_tls_filter(tls));
}

server start_tls_server(const subject *self)
{
    server started = start_server(self->peer ? serve_echo : serve_on_thinloop, self);
    started.layer = &tls_layer;
    return started;
}
