#include "tools/examples/kv/tests/talk.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *fresh_path(void)
{
    static char path[PATH_MAX];
    const char *folder = getenv("TEST_TMPDIR");
    (void)snprintf(path, sizeof path, "%s/kv-XXXXXX", folder ? folder : P_tmpdir);
    close(SYS(mkstemp(path)));
    SYS(unlink(path));
    return path;
}

child start_kv(const char *backend, const char *log_path)
{
    return child_start(backend, ARGS(KV, log_path ? "--log" : NULL, log_path));
}

void say(int fd, const char *requests)
{
    send_all(fd, requests, strlen(requests));
}

void hear(int fd, const char *replies)
{
    char heard[512] = "";
    EXPECT(strlen(replies) < sizeof heard);
    recv_all(fd, heard, strlen(replies));
    if (strcmp(heard, replies) != 0)
        ck_assert_str_eq(heard, replies);
}

void say_hello(int fd)
{
    say(fd, "HELLO 3\n");
    for (char byte = 0; byte != ':';)
        recv_all(fd, &byte, 1);
    hear(fd, "3\r\n");
}

void converse(const child *kv, const char *requests, const char *replies)
{
    int fd = child_connect(kv);
    say(fd, requests);
    SYS(shutdown(fd, SHUT_WR));
    hear(fd, replies);
    expect_closed(fd);
    close(fd);
}
