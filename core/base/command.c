#include "core/base/command.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <unistd.h>

#include "core/base/compiler.h"

/* As posix_spawn does, the functions here return an errno that is positive. */

enum {
    STREAMS = 3
};

/* A daemon may have closed its streams, and their numbers may since have gone to anything. */
static bool is_inheritable(int fd)
{
    return fcntl(fd, F_GETFD) == 0;
}

/* The child's dup2 calls come one after another, so the first could replace the source of the
 * second. A source among the streams is therefore taken from a duplicate, which `*copy` gets. */
static int redirect(posix_spawn_file_actions_t *actions, int from, int to, int *copy)
{
    if (from == to && is_inheritable(from))
        return 0;
    if (from == to || from == -1)
        return posix_spawn_file_actions_addopen(actions, to, "/dev/null", O_RDWR, 0);
    if (from < STREAMS && (from = *copy = fcntl(from, F_DUPFD_CLOEXEC, STREAMS)) < 0)
        return errno;
    return posix_spawn_file_actions_adddup2(actions, from, to);
}

static int change_directory(posix_spawn_file_actions_t *actions, const char *directory)
{
#if defined(__GLIBC__) && __GLIBC__ == 2 && __GLIBC_MINOR__ < 29
    (void)actions, (void)directory;
    return EOPNOTSUPP;
#else
    return posix_spawn_file_actions_addchdir_np(actions, directory);
#endif
}

/* posix_spawn returns before exec has closed the fds that are close-on-exec. Until it has, closing
 * one of ours would free no port and send no FIN. */
static int close_other_fds(posix_spawn_file_actions_t *actions)
{
#if defined(__GLIBC__) && (__GLIBC__ > 2 || __GLIBC_MINOR__ >= 34)
    return posix_spawn_file_actions_addclosefrom_np(actions, STREAMS);
#else
    (void)actions;
    return 0;
#endif
}

/* A mask and an ignored signal both outlive exec. The library's threads block every signal, and
 * servers ignore SIGPIPE. On Linux none of these calls fails. */
static void init_attributes(posix_spawnattr_t *attributes, const tl_command *command)
{
    sigset_t none, all;
    sigemptyset(&none);
    memset(&all, 0xff, sizeof all); /* sigfillset leaves out libc's own, which it would ignore */
    int group = command->flags & TL_COMMAND_NEW_GROUP ? POSIX_SPAWN_SETPGROUP : 0;
    posix_spawnattr_init(attributes);
    posix_spawnattr_setsigmask(attributes, &none);
    posix_spawnattr_setsigdefault(attributes, &all);
    posix_spawnattr_setflags(attributes,
                             (short)(POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | group));
}

static int run(const tl_command *command, const posix_spawn_file_actions_t *actions, pid_t *pid)
{
    posix_spawnattr_t attributes;
    init_attributes(&attributes, command);
    int error = posix_spawnp(pid, command->program ? command->program : command->argv[0], actions,
                             &attributes, writable(command->argv),
                             command->envp ? writable(command->envp) : environ);
    posix_spawnattr_destroy(&attributes);
    return error;
}

pid_t tl__command_run(const tl_command *command)
{
    /* Checked first, since a duplicate could take the number of one that is closed. */
    for (int i = 0; i < STREAMS; i++)
        if (command->stdio[i] >= STREAMS && fcntl(command->stdio[i], F_GETFD) < 0)
            return -errno;
    posix_spawn_file_actions_t actions;
    int error = posix_spawn_file_actions_init(&actions);
    if (error)
        return -error;
    int copies[STREAMS] = {-1, -1, -1};
    for (int i = 0; i < STREAMS && !error; i++)
        error = i == STDERR_FILENO && command->flags & TL_COMMAND_MERGE_ERRORS
                    ? posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, i)
                    : redirect(&actions, command->stdio[i], i, &copies[i]);
    if (!error && command->directory)
        error = change_directory(&actions, command->directory);
    if (!error && !(command->flags & TL_COMMAND_INHERIT_FDS))
        error = close_other_fds(&actions);
    pid_t pid = 0;
    if (!error)
        error = run(command, &actions, &pid);
    for (int i = 0; i < STREAMS; i++)
        if (copies[i] >= 0)
            close(copies[i]);
    posix_spawn_file_actions_destroy(&actions);
    return error ? -error : pid;
}
