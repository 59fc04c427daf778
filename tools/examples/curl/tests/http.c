#include "tools/examples/curl/tests/http.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "tests/support/fds.h"
#include "tests/support/test.h"

static void answer(FILE *client)
{
    char line[256];
    if (!fgets(line, sizeof line, client))
        return;
    char *unconsumed = NULL;
    long size = strtol(line + strlen("GET /"), &unconsumed, 10);
    long missing = *unconsumed == '/';
    while (fgets(line, sizeof line, client) && strcmp(line, "\r\n") != 0)
        continue;
    (void)fprintf(client, "HTTP/1.0 200 OK\r\nContent-Length: %ld\r\n\r\n", size);
    for (long left = size - missing; left > 0; left -= 26)
        (void)fwrite("abcdefghijklmnopqrstuvwxyz", 1, left < 26 ? left : 26, client);
}

static noreturn void serve(int listener, int together)
{
    for (FILE *clients[64];;) {
        for (int i = 0; i < together; i++) {
            TEMP_FAILURE_RETRY(poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, -1));
            clients[i] = fdopen(SYS(accept(listener, NULL, NULL)), "r+");
        }
        for (int i = together; i-- > 0; (void)fclose(clients[i]))
            answer(clients[i]);
    }
}

const char *start_http_server(int together)
{
    SYS(setenv("no_proxy", "*", true));
    int listener = make_listener();
    if (SYS(fork()) == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        serve(listener, together);
    }
    static char address[32];
    (void)sprintf(address, "127.0.0.1:%d", ntohs(address_of(listener).sin_port));
    return address;
}
