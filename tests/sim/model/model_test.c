/* The model test's random programs, each on the one host of a new world. THINLOOP_PROGRAMS says how
 * many to run. */
#include <signal.h>
#include <unistd.h>

#include "tests/model/report.h"
#include "tests/sim/shim/host.h"

int run_program(uint64_t seed);

enum {
    PARTS = 10
};

static uint64_t seed;

static int run(void)
{
    EXPECT(signal(SIGALRM, SIG_DFL) !=
           SIG_ERR); /* in place of Check's, so that a hang is reported */
    alarm((unsigned)(patience_ns() / TL_SEC));
    return run_program(seed);
}

static int run_in_new_world(void)
{
    enter_new_world(seed);
    return status_of_child(run) != 0;
}

TEST_EACH(random_programs_keep_to_the_model, PARTS)
{
    report_open();
    uint64_t last = (uint64_t)env_number("THINLOOP_PROGRAMS", 200);
    for (seed = 1 + (uint64_t)_i; seed <= last; seed += PARTS) {
        report_begin(seed);
        int status = status_of_child(run_in_new_world);
        if (status)
            report_failure();
        ck_assert_int_eq(status, 0);
    }
}
