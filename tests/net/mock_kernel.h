/* Plays the kernel for probes on the mock. */
#ifndef THINLOOP_TESTS_NET_MOCK_KERNEL_H
#define THINLOOP_TESTS_NET_MOCK_KERNEL_H

#include <thinloop/mock.h>

#include "tests/net/probe.h"

int fd_of(const probe *self);

/* Enough for anything asked so far to reach the mock, with the clock standing still. */
void turns(void);

/* The first such request that the mock holds, or NULL. */
const tl_request *held(tl_request_kind kind);
const tl_request *held_write(void);

/* Gives bytes to a probe's receive stream. */
void feed(const probe *self, const char *data, size_t size);

/* Each of these ends with turns(). open_probe returns the peer's fd. */
void complete(const tl_request *request, int64_t result);
void pass(int64_t delay_ns);
int open_probe(probe *self, tl_conn_opts opts);

#endif
