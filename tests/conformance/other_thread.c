#include "tests/conformance/other_thread.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/test.h"

typedef struct {
    other_thread_fn *body;
    int stat_fd; /* of the thread whose sleep comes first, or -1 */
} thread_job;

static bool is_asleep(int stat_fd)
{
    char line[128] = "";
    SYS(pread(stat_fd, line, sizeof line - 1, 0));
    return strstr(line, ") S ") != NULL;
}

static void *run_job(void *arg)
{
    thread_job mine = *(thread_job *)arg;
    free(arg);
    if (mine.stat_fd >= 0) {
        /* Twice, so that a short wait inside pthread_create does not count. */
        WAIT_UNTIL(is_asleep(mine.stat_fd) && (nap(), is_asleep(mine.stat_fd)));
        SYS(close(mine.stat_fd));
    }
    mine.body();
    return NULL;
}

static pthread_t start(thread_job job)
{
    thread_job *copy = malloc(sizeof *copy);
    EXPECT(copy != NULL);
    *copy = job;
    pthread_t thread;
    MUST(-pthread_create(&thread, NULL, run_job, copy));
    return thread;
}

pthread_t other_thread_start(other_thread_fn *body)
{
    return start((thread_job){body, -1});
}

pthread_t other_thread_once_asleep(other_thread_fn *body)
{
    return start((thread_job){body, SYS(open("/proc/thread-self/stat", O_RDONLY | O_CLOEXEC))});
}

void other_thread_join(pthread_t thread)
{
    MUST(-pthread_join(thread, NULL));
}

void other_thread_run(other_thread_fn *body)
{
    other_thread_join(other_thread_start(body));
}
