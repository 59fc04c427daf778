/* A bound on the memory of a server that is a test's child. */
#ifndef TOOLS_EXAMPLES_SERVICE_TESTS_RESIDENT_H
#define TOOLS_EXAMPLES_SERVICE_TESTS_RESIDENT_H

#include "tests/support/test.h"
#include "tools/examples/common/child.h"

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED true
#else
#define SANITIZED false
#endif

/* Checks the peak so far; but not under a sanitizer, whose own memory is most of it. */
static inline void expect_resident_under(const child *server, long mebibytes)
{
    if (!SANITIZED)
        ck_assert_int_lt(child_status(server, "VmHWM"), mebibytes * 1024);
}

#endif
