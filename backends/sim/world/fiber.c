/* A fiber is entered with setcontext, and after that with _longjmp, because swapcontext makes a
 * system call for the signal mask. The fortified _longjmp would refuse to change stacks. */
#undef _FORTIFY_SOURCE

#include "backends/sim/world/fiber.h"

#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "backends/sim/world/basics.h"

/* As much as a real thread gets. Only the pages that it reaches take memory. */
enum {
    STACK_SIZE = 8 << 20,
    GUARD_SIZE = 1 << 20,
};

/* A sanitizer has to be told of each switch, even if only the program was built with it. */
#define WEAK __attribute__((weak))
WEAK void __sanitizer_start_switch_fiber(void **fake_stack, const void *bottom, size_t size);
WEAK void __sanitizer_finish_switch_fiber(void *fake_stack, const void **bottom, size_t *size);
WEAK void *__tsan_get_current_fiber(void);
WEAK void *__tsan_create_fiber(unsigned flags);
WEAK void __tsan_destroy_fiber(void *fiber);
WEAK void __tsan_switch_to_fiber(void *fiber, unsigned flags);

enum next_move {
    ENTER,
    RESUME,
    REWIND,
    LEAVE, /* for good, back to `previous` */
};

struct fiber {
    enum next_move next_move;
    fiber_fn *run;
    struct fiber *previous; /* that last switched to it */
    ucontext_t entrance;
    jmp_buf paused, beginning;
    char *mapping; /* NULL if it was adopted */
    const void *bottom;
    size_t size;
    void *fake_stack, *tsan;
};

/* makecontext passes only ints. */
static _Thread_local struct fiber *entering;

struct fiber *tl__sim_fiber_adopt(void)
{
    struct fiber *fiber = NEW(struct fiber);
    fiber->next_move = RESUME;
    fiber->tsan = __tsan_get_current_fiber ? __tsan_get_current_fiber() : NULL;
    return fiber;
}

struct fiber *tl__sim_fiber_new(fiber_fn *run)
{
    char *mapping = mmap(NULL, GUARD_SIZE + STACK_SIZE, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    bool is_ready = mapping != MAP_FAILED && mprotect(mapping, GUARD_SIZE, PROT_NONE) == 0;
    struct fiber *fiber = NEW(struct fiber);
    fiber->mapping = must_have(is_ready ? mapping : NULL);
    fiber->run = run;
    fiber->bottom = mapping + GUARD_SIZE;
    fiber->size = STACK_SIZE;
    fiber->tsan = __tsan_create_fiber ? __tsan_create_fiber(0) : NULL;
    return fiber;
}

void tl__sim_fiber_rewind(struct fiber *fiber)
{
    if (fiber->next_move != ENTER)
        fiber->next_move = REWIND;
}

/* TSan keeps a call stack for each fiber, so no function may return between this and the jump. */
static ALWAYS_INLINE void announce(struct fiber *from, struct fiber *to)
{
    to->previous = from;
    if (__sanitizer_start_switch_fiber)
        __sanitizer_start_switch_fiber(from->next_move == LEAVE ? NULL : &from->fake_stack,
                                       to->bottom, to->size);
    if (__tsan_switch_to_fiber)
        __tsan_switch_to_fiber(to->tsan, 0);
}

static void arrive(struct fiber *self)
{
    if (__sanitizer_finish_switch_fiber)
        __sanitizer_finish_switch_fiber(self->fake_stack, &self->previous->bottom,
                                        &self->previous->size);
    if (self->next_move == REWIND)
        _longjmp(self->beginning, 1);
    if (self->next_move == LEAVE) {
        announce(self, self->previous);
        _longjmp(self->previous->paused, 1);
    }
}

static void begin(void)
{
    struct fiber *volatile self = entering;
    arrive(self);
    (void)_setjmp(self->beginning);
    self->next_move = RESUME;
    self->run();
    abort();
}

/* Its frame is never returned from, so it must hold nothing that ASan would leave poisoned. */
static NOINLINE void enter(struct fiber *from, struct fiber *to)
{
    (void)getcontext(&to->entrance);
    to->entrance.uc_stack.ss_sp = to->mapping + GUARD_SIZE;
    to->entrance.uc_stack.ss_size = STACK_SIZE;
    to->entrance.uc_link = NULL;
    makecontext(&to->entrance, begin, 0);
    entering = to;
    announce(from, to);
    (void)setcontext(&to->entrance);
    abort();
}

void tl__sim_fiber_switch(struct fiber *from, struct fiber *to)
{
    if (_setjmp(from->paused)) {
        arrive(from);
    } else if (to->next_move == ENTER) {
        enter(from, to);
    } else {
        announce(from, to);
        _longjmp(to->paused, 1);
    }
}

void tl__sim_fiber_free(struct fiber *running, struct fiber *fiber)
{
    /* ASan frees a fiber's fake stack only as that fiber leaves. */
    if (fiber->mapping && fiber->fake_stack) {
        fiber->next_move = LEAVE;
        tl__sim_fiber_switch(running, fiber);
    }
    if (fiber->mapping && __tsan_destroy_fiber)
        __tsan_destroy_fiber(fiber->tsan);
    if (fiber->mapping)
        (void)munmap(fiber->mapping, GUARD_SIZE + STACK_SIZE);
    free(fiber);
}
