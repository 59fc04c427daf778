/* The names of functions. dladdr knows only exported ones, and most callbacks are static. */
#ifndef THINLOOP_CORE_LOOP_OBSERVE_SYMBOLS_H
#define THINLOOP_CORE_LOOP_OBSERVE_SYMBOLS_H

#include <stddef.h>
#include <stdint.h>

#include <thinloop/trace.h>

struct symbol {
    uintptr_t address;
    char name[TL_TRACE_NAME_LIMIT + 1];
};

/* Zeroed, it is empty. Free `all` afterwards. */
struct symbols {
    struct symbol *all; /* by address */
    size_t count, capacity;
};

/* Adds a function, unless it is there. 0 or -ENOMEM. */
int tl__symbols_want(struct symbols *symbols, uintptr_t address);

/* Names them all, from the symbol tables of the program and its libraries. One that those lack is
 * called FILE+OFFSET, as addr2line takes it. This reads files. */
void tl__symbols_resolve(struct symbols *symbols);

/* The name of one that has been added. */
const char *tl__symbols_name(const struct symbols *symbols, uintptr_t address);

#endif
