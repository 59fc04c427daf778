/* Sizes that several layers agree on. */
#ifndef THINLOOP_CORE_BASE_LIMITS_H
#define THINLOOP_CORE_BASE_LIMITS_H

enum {
    OPTS_SIZE_LIMIT = 4096, /* past this, a struct_size is garbage */
    REASON_SIZE = 160,      /* of tl_backend_reason's sentence */
};

#endif
