/* Asking the system's name service. */
#ifndef THINLOOP_CORE_IO_EMULATE_NAMES_H
#define THINLOOP_CORE_IO_EMULATE_NAMES_H

#include <thinloop/address.h>
#include <thinloop/backend.h>

struct host_name {
    char text[TL_ADDRESS_LIMIT + 1];
};

/* What the name service said. The addresses have no port yet. */
struct answer {
    int error;
    const char *why;
    size_t count;
    tl_address addresses[TL_RESOLVED_LIMIT];
};

/* Blocks for any time. */
void tl__name_look_up(const char *name, struct answer *out);

/* Fills in the tl_resolved of a TL_REQ_LOOKUP, and returns its result. */
int tl__name_answer(const tl_request *request, const struct answer *answer);

/* The blocking forms of the two kinds of look-up. */
int64_t tl__run_lookup(const tl_request *request);
int64_t tl__run_numeric_lookup(const tl_request *request);

#endif
