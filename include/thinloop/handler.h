/* Lets a handler take only the parameters that it uses, with a typed payload. */
#ifndef THINLOOP_HANDLER_H
#define THINLOOP_HANDLER_H

#include <thinloop/sub.h>

/* Defines a subscriber's handler that calls a function of yours.
 *
 * The macro defines `name` as a static tl_event_fn that calls `function`. `function` must return
 * void. It may take any of these parameters, in any order, and each at most once:
 *
 *     Payload *           the subscriber's payload
 *     const tl_event *    the event
 *     uint32_t            the subscriber's interest
 *     tl_ctx *            the loop
 *
 * Any other signature is a compile error. For example:
 *
 *     static void count(struct counter *counter, const tl_event *event) { ... }
 *     TL_HANDLER(on_event, struct counter, count);
 *
 * `function` is called directly, with no cast of a function pointer, so the handler optimises to
 * the code that you would write by hand. */
#define TL_HANDLER(name, Payload, function) TL_HANDLER_(name, Payload, function)

/* The rest of this header implements TL_HANDLER, and is not part of the API. */

#define TL_HANDLER_RULE_                                                                           \
    "a TL_HANDLER function returns void and takes Payload *, const tl_event *, uint32_t and "      \
    "tl_ctx * at most once each"

/* A type cannot be put in parentheses. NOLINTBEGIN(bugprone-macro-parentheses) */

#ifdef __cplusplus

extern "C++" {

#include <type_traits>

template <typename Payload> struct tl_arguments_ {
    Payload *payload;
    const tl_event *event;
    tl_ctx *ctx;

    template <typename Type> Type pick() const
    {
        if constexpr (std::is_same_v<Type, Payload *>)
            return payload;
        else if constexpr (std::is_same_v<Type, const tl_event *>)
            return event;
        else if constexpr (std::is_same_v<Type, uint32_t>)
            return event->interest;
        else
            return ctx;
    }

    template <typename Result, typename... Types> void pass_to(Result (*function)(Types...)) const
    {
        function(pick<Types>()...);
    }

    template <typename Type, typename... Types>
    static constexpr bool once = (std::is_same_v<Type, Types> + ... + 0) == 1;

    template <typename Result, typename... Types> static constexpr bool suit(Result (*)(Types...))
    {
        return std::is_void_v<Result> &&
               ((once<Types, Types...> &&
                 once<Types, Payload *, const tl_event *, uint32_t, tl_ctx *>)&&...);
    }
};
}

#define TL_HANDLER_(name, Payload, function)                                                       \
    static void name(tl_ctx *tl_ctx_, void *tl_self_, const tl_event *tl_event_)                   \
    {                                                                                              \
        tl_arguments_<Payload>{static_cast<Payload *>(tl_self_), tl_event_, tl_ctx_}.pass_to(      \
            function);                                                                             \
    }                                                                                              \
    static_assert(tl_arguments_<Payload>::suit(function), TL_HANDLER_RULE_)

#else

/* clang-format off */

/* These give the type and the value of each of the four parameters. */
#define TL_TYPE_SELF_(Payload) Payload *
#define TL_TYPE_EVENT_(Payload) const tl_event *
#define TL_TYPE_INTEREST_(Payload) uint32_t
#define TL_TYPE_CTX_(Payload) tl_ctx *
#define TL_VALUE_TL_TYPE_SELF_ tl_self_
#define TL_VALUE_TL_TYPE_EVENT_ tl_event_
#define TL_VALUE_TL_TYPE_INTEREST_ tl_event_->interest
#define TL_VALUE_TL_TYPE_CTX_ tl_ctx_

/* Each of these expands to X(f, pointer type, arguments) for one signature. */
#define TL_FORM1_(X, f, P, a) X(f, void (*)(a(P)), (TL_VALUE_##a))
#define TL_FORM2_(X, f, P, a, b) X(f, void (*)(a(P), b(P)), (TL_VALUE_##a, TL_VALUE_##b))
#define TL_FORM3_(X, f, P, a, b, c) \
    X(f, void (*)(a(P), b(P), c(P)), (TL_VALUE_##a, TL_VALUE_##b, TL_VALUE_##c))
#define TL_FORM4_(X, f, P, a, b, c, d) \
    X(f, void (*)(a(P), b(P), c(P), d(P)), (TL_VALUE_##a, TL_VALUE_##b, TL_VALUE_##c, TL_VALUE_##d))

/* These list the 5 signatures that begin with a and b, the 16 that begin with a, and all 65. */
#define TL_FORMS_AB_(X, f, P, a, b, c, d) \
    TL_FORM2_(X, f, P, a, b), \
    TL_FORM3_(X, f, P, a, b, c), TL_FORM4_(X, f, P, a, b, c, d), \
    TL_FORM3_(X, f, P, a, b, d), TL_FORM4_(X, f, P, a, b, d, c)
#define TL_FORMS_A_(X, f, P, a, b, c, d) \
    TL_FORM1_(X, f, P, a), \
    TL_FORMS_AB_(X, f, P, a, b, c, d), \
    TL_FORMS_AB_(X, f, P, a, c, b, d), \
    TL_FORMS_AB_(X, f, P, a, d, b, c)
#define TL_FORMS_(X, f, P) \
    X(f, void (*)(void), ()), \
    TL_FORMS_A_(X, f, P, TL_TYPE_SELF_, TL_TYPE_EVENT_, TL_TYPE_INTEREST_, TL_TYPE_CTX_), \
    TL_FORMS_A_(X, f, P, TL_TYPE_EVENT_, TL_TYPE_SELF_, TL_TYPE_INTEREST_, TL_TYPE_CTX_), \
    TL_FORMS_A_(X, f, P, TL_TYPE_INTEREST_, TL_TYPE_SELF_, TL_TYPE_EVENT_, TL_TYPE_CTX_), \
    TL_FORMS_A_(X, f, P, TL_TYPE_CTX_, TL_TYPE_SELF_, TL_TYPE_EVENT_, TL_TYPE_INTEREST_)

/* The branches that _Generic discards must compile too, so in those branches a null pointer of the
 * branch's own type stands in for the function. */
#define TL_CALL_(f, Pointer, arguments) \
    Pointer: _Generic(&(f), Pointer: (f), default: (Pointer){0}) arguments
#define TL_SUITS_(f, Pointer, arguments) Pointer: 1

#define TL_HANDLER_(name, Payload, function) \
    static void name(tl_ctx *tl_ctx_, void *tl_self_, const tl_event *tl_event_) \
    { \
        (void)tl_ctx_, (void)tl_self_, (void)tl_event_; \
        _Generic(&(function), TL_FORMS_(TL_CALL_, function, Payload), default: (void)0); \
    } \
    _Static_assert(_Generic(&(function), TL_FORMS_(TL_SUITS_, function, Payload), default: 0), \
                   TL_HANDLER_RULE_)

/* clang-format on */

#endif

/* NOLINTEND(bugprone-macro-parentheses) */

#endif
