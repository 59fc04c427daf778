/* Which thinloop this is. A program written for one release works with every later one. */
#ifndef THINLOOP_VERSION_H
#define THINLOOP_VERSION_H

#include <thinloop/base.h>

TL_BEGIN_DECLS_

/* The version of these headers. */
#define TL_VERSION_MAJOR 1
#define TL_VERSION_MINOR 1
#define TL_VERSION_PATCH 0

/* A version as one ordered number, as in #if TL_VERSION >= TL_VERSION_OF(1, 2, 0). */
#define TL_VERSION_OF(major, minor, patch) (1000000 * (major) + 1000 * (minor) + (patch))
#define TL_VERSION TL_VERSION_OF(TL_VERSION_MAJOR, TL_VERSION_MINOR, TL_VERSION_PATCH)

/* The TL_VERSION of the library that is running. Any thread. */
int tl_version(void);

TL_END_DECLS_

#endif
