/* The poll(2) backend. */
#ifndef THINLOOP_BACKENDS_POLL_POLL_H
#define THINLOOP_BACKENDS_POLL_POLL_H

#include <thinloop/backend.h>

extern const tl_backend tl__poll_backend;

#endif
