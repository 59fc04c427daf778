#ifndef THINLOOP_BACKENDS_EPOLL_H
#define THINLOOP_BACKENDS_EPOLL_H

#include <thinloop/backend.h>

extern const tl_backend tl__epoll_backend;

#endif
