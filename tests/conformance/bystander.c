#include "tests/conformance/bystander.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/test.h"

typedef struct {
    bystander_fn *body;
    int stat_fd; /* of the thread whose sleep comes first, or -1 */
} errand;

static bool is_asleep(int stat_fd)
{
    char line[128] = "";
    SYS(pread(stat_fd, line, sizeof line - 1, 0));
    return strstr(line, ") S ") != NULL;
}

static void *run_errand(void *arg)
{
    errand mine = *(errand *)arg;
    free(arg);
    if (mine.stat_fd >= 0) {
        /* Twice, so that a short wait inside pthread_create does not count. */
        WAIT_UNTIL(is_asleep(mine.stat_fd) && (nap(), is_asleep(mine.stat_fd)));
        SYS(close(mine.stat_fd));
    }
    mine.body();
    return NULL;
}

static pthread_t start(errand job)
{
    errand *copy = malloc(sizeof *copy);
    EXPECT(copy != NULL);
    *copy = job;
    pthread_t thread;
    MUST(-pthread_create(&thread, NULL, run_errand, copy));
    return thread;
}

pthread_t bystander_start(bystander_fn *body)
{
    return start((errand){body, -1});
}

pthread_t bystander_once_asleep(bystander_fn *body)
{
    return start((errand){body, SYS(open("/proc/thread-self/stat", O_RDONLY | O_CLOEXEC))});
}

void bystander_join(pthread_t thread)
{
    MUST(-pthread_join(thread, NULL));
}

void bystander_run(bystander_fn *body)
{
    bystander_join(bystander_start(body));
}
