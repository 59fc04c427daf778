/* What the suites do not run on the simulator, and why. Each such test prints a line with N/A. */
#include <sys/types.h>

#include "tests/sim/suites/host.h"

/* A test ends at its first call of one of these. */
#define LEFT_OUT(name, why)                                                                        \
    WRAP(int, name, void)                                                                          \
    {                                                                                              \
        not_applicable(why);                                                                       \
    }

LEFT_OUT(dup2, "it chooses the number of an fd")
LEFT_OUT(dup3, "it chooses the number of an fd")
LEFT_OUT(eventfd, "eventfds are not simulated")
LEFT_OUT(fstatfs, "it asks about the real file system")
LEFT_OUT(make_datagram_pair, "only Unix streams are simulated")
LEFT_OUT(mkfifoat, "pipes are not simulated")
LEFT_OUT(pipe2, "pipes are not simulated")
LEFT_OUT(posix_openpt, "terminals are not simulated")
LEFT_OUT(prctl, "it makes real system calls fail")
LEFT_OUT(setrlimit, "it changes a limit of the real process")
LEFT_OUT(symlink, "symbolic links are not simulated")
LEFT_OUT(symlinkat, "symbolic links are not simulated")
LEFT_OUT(unshare, "it needs a namespace of the real kernel")

WRAP(pid_t, fork, void)
{
    if (is_in_test())
        not_applicable("processes are not simulated");
    return __real_fork();
}
