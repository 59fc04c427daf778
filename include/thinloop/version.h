/* Identifies the release of thinloop.
 *
 * A program that is written for one release works with every later release. */
#ifndef THINLOOP_VERSION_H
#define THINLOOP_VERSION_H

#include <thinloop/base.h>

TL_BEGIN_DECLS_

/* The version of these headers. */
#define TL_VERSION_MAJOR 1
#define TL_VERSION_MINOR 1
#define TL_VERSION_PATCH 0

/* Encodes a version as one number that can be compared, as in
 * `#if TL_VERSION >= TL_VERSION_OF(1, 2, 0)`. */
#define TL_VERSION_OF(major, minor, patch) (1000000 * (major) + 1000 * (minor) + (patch))

/* The version of these headers, encoded by TL_VERSION_OF. */
#define TL_VERSION TL_VERSION_OF(TL_VERSION_MAJOR, TL_VERSION_MINOR, TL_VERSION_PATCH)

/* Returns the version of the library that the program is running with.
 *
 * The result is the TL_VERSION that the library was built with. It may be called from any
 * thread. */
int tl_version(void);

TL_END_DECLS_

#endif
