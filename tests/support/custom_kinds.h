/* Custom kinds that do what built-in operations do, so that the same checks serve for both. */
#ifndef TESTS_SUPPORT_CUSTOM_KINDS_H
#define TESTS_SUPPORT_CUSTOM_KINDS_H

#include <sys/uio.h>

#include <thinloop/custom.h>

/* The argument of these is a struct iovec. */
extern const tl_custom_kind custom_recv;        /* whose function runs on a worker */
extern const tl_custom_kind custom_recv_inline; /* and on the loop's thread */
extern const tl_custom_kind custom_send;        /* which may be short */

/* A multishot accept, with no argument. */
extern const tl_custom_kind custom_accepts;

#endif
