#ifndef THINLOOP_BACKENDS_IO_URING_H
#define THINLOOP_BACKENDS_IO_URING_H

#include <thinloop/backend.h>

extern const tl_backend tl__io_uring_backend;

#endif
