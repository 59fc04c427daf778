#include "tools/examples/kv/simulation/scenario.h"

int main(int argc, char **argv)
{
    tl_sim_search_opts search = kv_search();
    return tl_sim_main(&search, argc, argv);
}
