/* Agreeing on an application's protocol, as in RFC 7301. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "core/tls/tls.h"

#define SPACES " \t"

enum {
    LONGEST_LIST = 4096
};

static const char *next_protocol(const char *protocol)
{
    return protocol + strlen(protocol) + 1;
}

static bool is_named(const char *protocol, const unsigned char *name, size_t size)
{
    return strlen(protocol) == size && memcmp(protocol, name, size) == 0;
}

/* The server's order decides. OpenSSL has checked the form of the client's list. */
static int choose(SSL *ssl, const unsigned char **out, unsigned char *out_size,
                  const unsigned char *offered, unsigned size, void *arg)
{
    (void)ssl;
    for (const char *protocol = arg; *protocol; protocol = next_protocol(protocol))
        for (const unsigned char *at = offered; at < offered + size; at += 1 + *at)
            if (is_named(protocol, at + 1, *at)) {
                *out = at + 1;
                *out_size = *at;
                return SSL_TLSEXT_ERR_OK;
            }
    return SSL_TLSEXT_ERR_ALERT_FATAL;
}

/* On the wire, each name follows its length. */
static bool offer(const tl__site *site)
{
    unsigned char wire[LONGEST_LIST + 1];
    unsigned size = 0;
    for (const char *protocol = site->protocols; *protocol; protocol = next_protocol(protocol)) {
        wire[size] = (unsigned char)strlen(protocol);
        memcpy(wire + size + 1, protocol, wire[size]);
        size += 1 + wire[size];
    }
    return SSL_CTX_set_alpn_protos(site->context, wire, size) == 0;
}

static bool split(const char *list, char *out)
{
    do {
        list += strspn(list, SPACES);
        size_t span = strcspn(list, ","), size = span;
        while (size && strchr(SPACES, list[size - 1]))
            size--;
        if (!size || size > UCHAR_MAX)
            return false;
        memcpy(out, list, size);
        out += size + 1;
        list += span;
    } while (*list++);
    return true;
}

int tl__tls_set_protocols(tl__site *site, const char *list, tl_tls_message *why)
{
    size_t size = strnlen(list, LONGEST_LIST + 1);
    if (!(site->protocols = calloc(1, size + 2)))
        return tl__tls_out_of_memory(why);
    if (size > LONGEST_LIST || !split(list, site->protocols))
        return tl__tls_refuse(why, -EINVAL,
                              "The ALPN list must have names of 1 to 255 bytes, with commas "
                              "between, and at most %d bytes in all.",
                              LONGEST_LIST);
    if (is_server(site))
        SSL_CTX_set_alpn_select_cb(site->context, choose, site->protocols);
    return is_server(site) || offer(site) ? 0 : tl__tls_out_of_memory(why);
}

const char *tl__tls_protocol(const tl__stream *stream)
{
    const unsigned char *name = NULL;
    unsigned size = 0;
    SSL_get0_alpn_selected(stream->ssl, &name, &size);
    for (const char *at = stream->site->protocols; at && *at; at = next_protocol(at))
        if (is_named(at, name, size))
            return at;
    return NULL;
}
