/* The text of a tl_pem, laid out so that OpenSSL finds each of its blocks. */
#ifndef THINLOOP_CORE_TLS_SOURCE_H
#define THINLOOP_CORE_TLS_SOURCE_H

#include "core/tls/tls.h"

typedef struct {
    const char *text;
    size_t size;
    char *memory;
    char label[512]; /* what messages call it */
} tl__source;

/* Reads it once, since a file may be a pipe. `role` is for the label. It is to be closed even after
 * an error. */
int tl__source_open(tl__source *self, const tl_pem *pem, const char *role, tl_tls_message *why);

/* Wipes its memory, which may hold a key. */
void tl__source_close(tl__source *self);

#endif
