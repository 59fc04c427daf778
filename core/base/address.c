/* Addresses to and from text. */
#include "core/base/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SPACES " \t\r\n"
#define DIGITS "0123456789"
#define NAME_CHARS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-._"
#define UNIX_PREFIX "unix:"
#define PATH_OFFSET offsetof(struct sockaddr_un, sun_path)

static bool made_of(const char *text, const char *chars)
{
    return text[0] && !text[strspn(text, chars)];
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool looks_like_path(const char *text)
{
    return text[0] == '/' || text[0] == '@' || starts_with(text, "./") ||
           (strchr(text, '/') && !strchr(text, ':'));
}

static const char *parse_path(const char *path, tl_address *out)
{
    /* An abstract name has its NUL in front, in the place of the '@', and a file's behind. */
    bool abstract = path[0] == '@';
    size_t length = strlen(path);
    size_t size = abstract ? length : length + 1;
    if (size == 1)
        return "the socket path is empty";
    if (size > sizeof out->as.local.sun_path)
        return "the socket path is longer than 107 bytes";
    out->as.local.sun_family = AF_UNIX;
    memcpy(out->as.local.sun_path, path, size);
    if (abstract)
        out->as.local.sun_path[0] = '\0';
    out->size = (socklen_t)(PATH_OFFSET + size);
    return NULL;
}

static const char *parse_port(const char *text, uint16_t *port)
{
    if (!text[0])
        return "the port is missing after the ':'";
    if (!made_of(text, DIGITS))
        return "the port is not a number";
    unsigned long value = strtoul(text, NULL, 10);
    if (value > UINT16_MAX)
        return "the port is above 65535";
    *port = (uint16_t)value;
    return NULL;
}

static const char out_of_fds[] = "there is no fd to spare for looking the interface up";

static const char *parse_zone(const char *zone, uint32_t *index)
{
    errno = 0;
    unsigned long value = made_of(zone, DIGITS) ? strtoul(zone, NULL, 10) : if_nametoindex(zone);
    /* if_nametoindex needs a socket. Without one glibc says ENOENT, and for a bad name ENODEV. */
    if (value == 0 && (errno == EMFILE || errno == ENFILE || errno == ENOENT))
        return out_of_fds;
    if (value == 0 || value > UINT32_MAX)
        return "there is no such interface as follows the '%'";
    *index = (uint32_t)value;
    return NULL;
}

/* `text` is what follows the '['. */
static const char *parse_ipv6(char *text, tl__endpoint *out)
{
    const char *host = strsep(&text, "]");
    if (!text)
        return "the '[' has no ']'";
    char *zone = strchr(host, '%');
    if (zone)
        *zone++ = '\0';
    struct sockaddr_in6 *ipv6 = &out->address.as.ipv6;
    if (inet_pton(AF_INET6, host, &ipv6->sin6_addr) != 1)
        return "what is in brackets is not an IPv6 address";
    if (text[0] != ':')
        return "the port is missing: write [ADDRESS]:PORT";
    ipv6->sin6_family = AF_INET6;
    out->address.size = sizeof *ipv6;
    const char *why = zone ? parse_zone(zone, &ipv6->sin6_scope_id) : NULL;
    return why ? why : parse_port(text + 1, &out->port);
}

static const char *parse_name(const char *host, tl__endpoint *out)
{
    size_t length = strlen(host);
    if (!made_of(host, NAME_CHARS))
        return "the host name has a character other than letters, digits, '-', '_' and '.'";
    if (length > TL__HOST_LIMIT)
        return "the host name is too long";
    memcpy(out->name, host, length + 1);
    return NULL;
}

static const char *parse_host(const char *host, tl__endpoint *out)
{
    bool any = !host[0] || strcmp(host, "*") == 0;
    if (!any && !made_of(host, DIGITS "."))
        return parse_name(host, out);
    struct sockaddr_in *ipv4 = &out->address.as.ipv4;
    if (!any && inet_pton(AF_INET, host, &ipv4->sin_addr) != 1)
        return "an IPv4 address is four numbers up to 255, with no leading zeros";
    ipv4->sin_family = AF_INET;
    out->address.size = sizeof *ipv4;
    return NULL;
}

static const char *parse_host_and_port(char *text, tl__endpoint *out)
{
    if (strstr(text, "://"))
        return "this is a URL: write HOST:PORT";
    const char *host = strsep(&text, ":");
    if (!text && made_of(host, DIGITS))
        return "a port needs a ':' before it";
    if (!text)
        return "the port is missing: write HOST:PORT, or ./NAME for a socket path";
    if (strchr(text, ':'))
        return "more than one ':': an IPv6 address goes in brackets, as in [::1]:80";
    const char *why = parse_host(host, out);
    return why ? why : parse_port(text, &out->port);
}

static const char *parse_trimmed(char *text, tl__endpoint *out)
{
    if (starts_with(text, UNIX_PREFIX "//"))
        return parse_path(text + strlen(UNIX_PREFIX "//"), &out->address);
    if (starts_with(text, UNIX_PREFIX))
        return parse_path(text + strlen(UNIX_PREFIX), &out->address);
    if (looks_like_path(text))
        return parse_path(text, &out->address);
    const char *why = text[0] == '[' ? parse_ipv6(text + 1, out) : parse_host_and_port(text, out);
    tl__address_set_port(&out->address, out->port);
    return why;
}

const char *tl__endpoint_parse(const char *text, tl__endpoint *out)
{
    memset(out, 0, sizeof *out);
    if (text && strnlen(text, TL_ADDRESS_LIMIT + 1) > TL_ADDRESS_LIMIT)
        return "the address is too long";
    text = text ? text + strspn(text, SPACES) : "";
    size_t length = strlen(text);
    while (length && strchr(SPACES, text[length - 1]))
        length--;
    if (!length)
        return "the address is empty";
    char trimmed[TL_ADDRESS_LIMIT + 1];
    memcpy(trimmed, text, length);
    trimmed[length] = '\0';
    return parse_trimmed(trimmed, out);
}

int tl_address_parse(const char *text, tl_address *out, const char **why)
{
    tl__endpoint endpoint;
    const char *fault = tl__endpoint_parse(text, &endpoint);
    if (!fault && !endpoint.name[0]) {
        *out = endpoint.address;
        return 0;
    }
    if (why)
        *why = fault ? fault : "the host is a name, where a numeric address is needed";
    if (fault == out_of_fds)
        return -EMFILE;
    return fault ? -EINVAL : -ENXIO;
}

void tl__address_set_port(tl_address *address, uint16_t port)
{
    if (address->as.any.sa_family == AF_INET)
        address->as.ipv4.sin_port = htons(port);
    else if (address->as.any.sa_family == AF_INET6)
        address->as.ipv6.sin6_port = htons(port);
}

uint16_t tl_address_port(const tl_address *address)
{
    if (address->as.any.sa_family == AF_INET)
        return ntohs(address->as.ipv4.sin_port);
    return address->as.any.sa_family == AF_INET6 ? ntohs(address->as.ipv6.sin6_port) : 0;
}

static void name_ipv4(const struct sockaddr_in *ipv4, tl_address_text *out)
{
    char host[INET_ADDRSTRLEN];
    inet_ntop(AF_INET, &ipv4->sin_addr, host, sizeof host);
    (void)snprintf(out->text, sizeof out->text, "%s:%d", host, ntohs(ipv4->sin_port));
}

static void name_ipv6(const struct sockaddr_in6 *ipv6, tl_address_text *out)
{
    char host[INET6_ADDRSTRLEN];
    char zone[IF_NAMESIZE] = "";
    inet_ntop(AF_INET6, &ipv6->sin6_addr, host, sizeof host);
    if (ipv6->sin6_scope_id && !if_indextoname(ipv6->sin6_scope_id, zone))
        (void)snprintf(zone, sizeof zone, "%" PRIu32, ipv6->sin6_scope_id);
    (void)snprintf(out->text, sizeof out->text, "[%s%s%s]:%d", host, zone[0] ? "%" : "", zone,
                   ntohs(ipv6->sin6_port));
}

static void name_path(const tl_address *address, tl_address_text *out)
{
    /* The kernel allows a path that fills sun_path with no NUL. */
    char path[sizeof address->as.local.sun_path + 1] = "";
    size_t size = address->size - PATH_OFFSET;
    memcpy(path, address->as.local.sun_path, size < sizeof path ? size : sizeof path - 1);
    if (!path[0])
        path[0] = '@';
    bool stands_alone = looks_like_path(path) && !strchr(SPACES, path[0]);
    (void)snprintf(out->text, sizeof out->text, "%s%s", stands_alone ? "" : UNIX_PREFIX, path);
}

const char *tl_address_name(const tl_address *address, tl_address_text *out)
{
    sa_family_t family = address->as.any.sa_family;
    if (family == AF_INET)
        name_ipv4(&address->as.ipv4, out);
    else if (family == AF_INET6)
        name_ipv6(&address->as.ipv6, out);
    else if (family == AF_UNIX && address->size > PATH_OFFSET)
        name_path(address, out);
    else
        *out = (tl_address_text){"unnamed"};
    return out->text;
}
