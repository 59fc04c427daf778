/* The proxy's options for TLS, and the filters that they ask for. */
#ifndef TOOLS_EXAMPLES_PROXY_TLS_H
#define TOOLS_EXAMPLES_PROXY_TLS_H

#include <thinloop/filter.h>

/* As the command line gave them. The strings are paths, or NULL. */
typedef struct {
    const char *certificate, *key;
    bool to_tls;
    const char *roots;
} proxy_tls;

/* Each is a reference for the caller to release, or NULL for a side without TLS. */
typedef struct {
    tl_filter *inbound, *outbound;
} proxy_filters;

/* Checks the options and reads their files. A failure is reported in one line, and exits. */
proxy_filters proxy_make_filters(const proxy_tls *options, const char *target);

#endif
