/* Handlers of every form, from C and from C++, and what the last one called was given. */
#ifndef TESTS_COMPILE_HANDLER_FORMS_H
#define TESTS_COMPILE_HANDLER_FORMS_H

#include <thinloop/handler.h>

TL_BEGIN_DECLS_

enum {
    FORM_COUNT = 65
};

struct payload {
    int value;
};

struct form {
    const char *parameters; /* in order, as the letters P, E, I and C */
    tl_event_fn *handler;
};

struct received {
    struct payload *payload;
    const tl_event *event;
    tl_ctx *ctx;
    uint32_t interest;
    int calls;
};

extern const struct form c_forms[FORM_COUNT];
extern const struct form cxx_forms[FORM_COUNT];
extern struct received received;

TL_END_DECLS_

#endif
