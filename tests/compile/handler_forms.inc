/* A function of every signature that TL_HANDLER takes, compiled once as C and once as C++. The
 * includer names the table FORMS. P, E, I and C are the payload, event, interest and ctx. */

#define EACH_FORM(F1, F2, F3, F4) \
    F1(P) F1(E) F1(I) F1(C) \
    F2(P, E) F2(P, I) F2(P, C) F2(E, P) F2(E, I) F2(E, C) \
    F2(I, P) F2(I, E) F2(I, C) F2(C, P) F2(C, E) F2(C, I) \
    F3(P, E, I) F3(P, E, C) F3(P, I, E) F3(P, I, C) F3(P, C, E) F3(P, C, I) \
    F3(E, P, I) F3(E, P, C) F3(E, I, P) F3(E, I, C) F3(E, C, P) F3(E, C, I) \
    F3(I, P, E) F3(I, P, C) F3(I, E, P) F3(I, E, C) F3(I, C, P) F3(I, C, E) \
    F3(C, P, E) F3(C, P, I) F3(C, E, P) F3(C, E, I) F3(C, I, P) F3(C, I, E) \
    F4(P, E, I, C) F4(P, E, C, I) F4(P, I, E, C) F4(P, I, C, E) \
    F4(P, C, E, I) F4(P, C, I, E) F4(E, P, I, C) F4(E, P, C, I) \
    F4(E, I, P, C) F4(E, I, C, P) F4(E, C, P, I) F4(E, C, I, P) \
    F4(I, P, E, C) F4(I, P, C, E) F4(I, E, P, C) F4(I, E, C, P) \
    F4(I, C, P, E) F4(I, C, E, P) F4(C, P, E, I) F4(C, P, I, E) \
    F4(C, E, P, I) F4(C, E, I, P) F4(C, I, P, E) F4(C, I, E, P)

#define PARAMETER_P struct payload *payload
#define PARAMETER_E const tl_event *event
#define PARAMETER_I uint32_t interest
#define PARAMETER_C tl_ctx *ctx
#define NOTE_P received.payload = payload
#define NOTE_E received.event = event
#define NOTE_I received.interest = interest
#define NOTE_C received.ctx = ctx

#define DEFINE(form, parameters, notes) \
    static void take_##form parameters \
    { \
        received.calls++; \
        notes; \
    } \
    TL_HANDLER(handle_##form, struct payload, take_##form);
#define DEFINE1(a) DEFINE(a, (PARAMETER_##a), NOTE_##a)
#define DEFINE2(a, b) DEFINE(a##b, (PARAMETER_##a, PARAMETER_##b), (NOTE_##a, NOTE_##b))
#define DEFINE3(a, b, c) \
    DEFINE(a##b##c, (PARAMETER_##a, PARAMETER_##b, PARAMETER_##c), (NOTE_##a, NOTE_##b, NOTE_##c))
#define DEFINE4(a, b, c, d) \
    DEFINE(a##b##c##d, (PARAMETER_##a, PARAMETER_##b, PARAMETER_##c, PARAMETER_##d), \
           (NOTE_##a, NOTE_##b, NOTE_##c, NOTE_##d))

DEFINE(nothing, (void), (void)0)
EACH_FORM(DEFINE1, DEFINE2, DEFINE3, DEFINE4)

#define ROW(form) {#form, handle_##form},
#define ROW1(a) ROW(a)
#define ROW2(a, b) ROW(a##b)
#define ROW3(a, b, c) ROW(a##b##c)
#define ROW4(a, b, c, d) ROW(a##b##c##d)

const struct form FORMS[FORM_COUNT] = {ROW(nothing) EACH_FORM(ROW1, ROW2, ROW3, ROW4)};
