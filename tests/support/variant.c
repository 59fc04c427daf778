/* The one file that is compiled for each variant. tools/rules/conformance.bzl sets the macros. */
#include "tests/support/variant.h"

#ifdef VARIANT_FUNCTION
const tl_backend *VARIANT_FUNCTION(void);
#else
#define VARIANT_FUNCTION find_backend
#ifndef VARIANT_BACKEND
#define VARIANT_BACKEND epoll
#endif
#define TEXT(name) #name
#define TEXT_OF(macro) TEXT(macro)

static const tl_backend *find_backend(void)
{
    return tl_backend_find(TEXT_OF(VARIANT_BACKEND));
}
#endif

const test_variant variant = {
    .backend = VARIANT_FUNCTION,
#ifdef VARIANT_SPIN_NS
    .spin_ns = VARIANT_SPIN_NS,
#endif
#ifdef VARIANT_SQPOLL
    .sqpoll = true,
#endif
};
