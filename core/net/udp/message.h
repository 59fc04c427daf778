/* What a struct msghdr points to, and its control data. */
#ifndef THINLOOP_CORE_NET_UDP_MESSAGE_H
#define THINLOOP_CORE_NET_UDP_MESSAGE_H

#include <stdalign.h>
#include <string.h>

#include <thinloop/address.h>

/* For a receive. There is room for what the library asks for, and for a user's timestamps. */
typedef struct {
    tl_address source;
    struct iovec bytes;
    alignas(struct cmsghdr) char control[256];
} tl__arrival;

/* For a send. */
typedef struct {
    struct iovec bytes;
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct in6_pktinfo)) +
                                         CMSG_SPACE(sizeof(uint16_t))];
    size_t count; /* of datagrams */
} tl__envelope;

/* A result that the kernel did not give, such as the mock's, has no source and no control data. */
static inline struct msghdr expect_arrival(tl__arrival *arrival, char *buffer, size_t size)
{
    arrival->source.as.any.sa_family = AF_UNSPEC;
    arrival->bytes = (struct iovec){.iov_base = buffer, .iov_len = size};
    memset(arrival->control, 0, sizeof(struct cmsghdr));
    return (struct msghdr){.msg_name = &arrival->source.as,
                           .msg_namelen = sizeof arrival->source.as.ipv6,
                           .msg_iov = &arrival->bytes,
                           .msg_iovlen = 1,
                           .msg_control = arrival->control,
                           .msg_controllen = sizeof arrival->control};
}

/* Copies the part's value, if it is of that kind and whole. */
static inline bool read_control(const struct cmsghdr *part, int level, int type, void *out,
                                size_t size)
{
    if (part->cmsg_level != level || part->cmsg_type != type || part->cmsg_len < CMSG_LEN(size))
        return false;
    memcpy(out, part + 1, size);
    return true;
}

static inline void add_control(struct msghdr *message, int level, int type, const void *value,
                               size_t size)
{
    struct cmsghdr *part = (void *)((char *)message->msg_control + message->msg_controllen);
    memset(part, 0, CMSG_SPACE(size));
    *part = (struct cmsghdr){
        .cmsg_len = (socklen_t)CMSG_LEN(size), .cmsg_level = level, .cmsg_type = type};
    memcpy(part + 1, value, size);
    message->msg_controllen += (socklen_t)CMSG_SPACE(size);
}

#endif
