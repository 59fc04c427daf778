/* Linked with an example that has one bug planted in it. The build defines SEARCH, which gives the
 * example's ordinary search, and what its report must say. */
#include <stdlib.h>
#include <string.h>

#include <thinloop/sim.h>

#include "tests/support/test.h"

#ifndef EVIDENCE /* as for the linters */
#define EVIDENCE "no evidence is defined"
#endif

tl_sim_search_opts SEARCH(void);

TEST(the_bug_is_found_within_1000_seeds_and_shrunk_to_5_faults)
{
    char *report = NULL;
    size_t size = 0;
    tl_sim_search_opts search = SEARCH();
    search.seeds = 1000;
    search.out = open_memstream(&report, &size);
    tl_sim_finding found;
    int result = tl_sim_search(&search, &found);
    SYS(fclose(search.out));
    (void)fputs(report, stdout);

    ck_assert_int_eq(result, 1);
    ck_assert_int_eq(found.verdict, TL_SIM_BROKEN);
    EXPECT(found.faults_left >= 1 && found.faults_left <= 5);
    EXPECT(strstr(report, EVIDENCE));
    free(report);
}
