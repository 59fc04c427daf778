/* Talking to a kv that runs as the test's child. Any failure fails the test. */
#ifndef KV_TESTS_TALK_H
#define KV_TESTS_TALK_H

#include <stdbool.h>

#include "tests/support/test.h"
#include "tools/examples/common/child.h"

#define KV "tools/examples/kv/kv"

/* What a subscriber hears. Each string comes after its size, as in JOINED(4, "news", 1). */
#define BULK(size, text) "$" #size "\r\n" text "\r\n"
#define JOINED(size, name, count) "*3\r\n" BULK(9, "subscribe") BULK(size, name) ":" #count "\r\n"
#define LEFT(size, name, count) "*3\r\n" BULK(11, "unsubscribe") BULK(size, name) ":" #count "\r\n"

/* A message of one byte on a channel of one, in each version of the protocol. */
#define MESSAGE(name, text) "*3\r\n" BULK(7, "message") BULK(1, name) BULK(1, text)
#define PUSHED(name, text) ">3\r\n" BULK(7, "message") BULK(1, name) BULK(1, text)

/* A path at which there is no file, until the test makes one. */
const char *fresh_path(void);

/* `log_path` may be NULL. */
child start_kv(const char *backend, const char *log_path);

void say(int fd, const char *requests);
void hear(int fd, const char *replies);

/* Switches a connection to version 3 of the protocol. */
void say_hello(int fd);

/* Both, on a connection of their own. */
void converse(const child *kv, const char *requests, const char *replies);

#endif
