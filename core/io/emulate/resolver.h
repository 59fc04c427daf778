/* Looking host names up, on threads that the loop never waits for. */
#ifndef THINLOOP_CORE_IO_EMULATE_RESOLVER_H
#define THINLOOP_CORE_IO_EMULATE_RESOLVER_H

#include "core/io/op.h"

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

/* lookup.c */

/* Takes the one step of a REQ_LOOKUP. */
void tl__lookup_start(tl_ctx *ctx, struct op *op);

/* The name that an operation asks for. */
void tl__lookup_name(const struct op *op, struct host_name *out);

/* Asks the name service, which may block for any time. */
void tl__lookup_run(const struct host_name *name, struct answer *out);

/* Fills in the operation's result and its tl_resolved. */
void tl__lookup_answer(struct op *op, const struct answer *answer);

/* resolver.c */

/* Has a thread take the operation's step, or returns why there can be none. */
int tl__resolver_queue(tl_ctx *ctx, struct op *op);

/* Takes it back, unless it has been answered. No thread touches it after that. */
bool tl__resolver_withdraw(tl_ctx *ctx, struct op *op);

/* Joins the threads that are idle and abandons the rest. No operation may be left. */
void tl__resolver_close(tl_ctx *ctx);

#endif
