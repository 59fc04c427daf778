/* The echo example, as it is built, on each backend. */
#include "bench/scenarios/client.h"
#include "bench/scenarios/scenarios.h"

static void run(const subject *self)
{
    exchange_rounds(start_example("echo", self, NULL, NULL), 64, REQUEST_SIZE, 12);
}

static void plan(void)
{
    static const figure echo = {NULL,
                                "The echo example: its CPU, and the time, per 64-byte request "
                                "over 64 connections"};
    experiment *e = add_experiment(&(experiment){
        .metrics = {{labelled("cpu"), "ns", &echo}, {labelled("wall"), "ns", &echo}},
        .seconds = 10,
        .rounds = 10,
    });
    add_backends(e, "", run, 0);
}

const scenario echo_scenario = {
    .name = "echo",
    .summary = "the echo example on each backend",
    .plan = plan,
};
