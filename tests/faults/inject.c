#include "tests/faults/inject.h"

#include <errno.h>
#include <stdatomic.h>
#include <stddef.h>
#include <string.h>

#include "tests/faults/wrappers.h"

_Thread_local int sparing;

static atomic_bool armed;
static _Atomic fault_kind chosen;
static atomic_long target, counted;
static _Atomic(const char *) failed_call;
static atomic_int failed_with;

void arm(fault_kind kind, long number)
{
    chosen = kind;
    target = number;
    counted = 0;
    failed_call = NULL;
    armed = true;
}

fault disarm(void)
{
    armed = false;
    return (fault){failed_call, target, failed_with};
}

bool sync_has_failed(void)
{
    const char *call = failed_call;
    return armed && call && strstr(call, "sync");
}

int injected_error(const char *call, int error, call_nature nature)
{
    if (!armed || sparing || (chosen == INTERRUPTION && nature != BLOCKS) ||
        (chosen == EXHAUSTION && nature != ALLOCATES))
        return 0;
    long number = ++counted;
    error = chosen == INTERRUPTION ? EINTR : error;
    if (number == target) {
        failed_with = error;
        failed_call = call;
    }
    return number == target || (chosen == EXHAUSTION && number > target) ? error : 0;
}
