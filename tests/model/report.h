/* The record of a run, in memory that the supervising process shares. */
#ifndef TESTS_MODEL_REPORT_H
#define TESTS_MODEL_REPORT_H

#include <stdint.h>

void report_open(void);

/* Starts the record of another program. */
void report_begin(uint64_t seed);

/* Prints the last steps of the last program, and how to replay it. */
void report_failure(void);

#endif
