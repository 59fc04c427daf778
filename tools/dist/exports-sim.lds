/* What libthinloop-sim exports. A node that has been released never gains or loses a name. */
THINLOOP_SIM_1.1 {
global:
    tl_sim_calm;
    tl_sim_current;
    tl_sim_current_host;
    tl_sim_digest;
    tl_sim_elapsed;
    tl_sim_enter;
    tl_sim_fail;
    tl_sim_file_get;
    tl_sim_file_put;
    tl_sim_free;
    tl_sim_heal;
    tl_sim_host_add;
    tl_sim_inject;
    tl_sim_main;
    tl_sim_new;
    tl_sim_note;
    tl_sim_point;
    tl_sim_random;
    tl_sim_run;
    tl_sim_run_until;
    tl_sim_search;
    tl_sim_verdict_of;
local:
    *;
};
