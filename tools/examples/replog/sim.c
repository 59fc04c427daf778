#include "tools/examples/replog/scenario.h"

int main(int argc, char **argv)
{
    tl_sim_search_opts search = replog_search();
    return tl_sim_main(&search, argc, argv);
}
