/* Talking to a kv that runs as the test's child. Any failure fails the test. */
#ifndef KV_TESTS_TALK_H
#define KV_TESTS_TALK_H

#include <stdbool.h>

#include "tests/support/test.h"
#include "tools/examples/common/child.h"

#define KV "tools/examples/kv/kv"

/* A path at which there is no file, until the test makes one. */
const char *fresh_path(void);

/* `log_path` may be NULL. */
child start_kv(const char *backend, const char *log_path);

void say(int fd, const char *requests);
void hear(int fd, const char *replies);

/* Both, on a connection of their own. */
void converse(const child *kv, const char *requests, const char *replies);

#endif
