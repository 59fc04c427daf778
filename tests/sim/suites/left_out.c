/* What the suites do not run on the simulator, and why. Each such test prints a line with N/A. */
#include <stdarg.h>
#include <sys/types.h>

#include "tests/conformance/ops/kinds.h"
#include "tests/sim/shim/host.h"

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
LEFT_OUT(symlink, "symbolic links are not simulated")
LEFT_OUT(symlinkat, "symbolic links are not simulated")
LEFT_OUT(unshare, "it needs a namespace of the real kernel")

WRAP(pid_t, fork, void)
{
    if (is_in_test())
        not_applicable("processes are not simulated");
    return __real_fork();
}

/* A test also ends where the simulator refuses it, if the refusal is among these. */
WRAP(int, tl__sim_unsupported, tl_sim_host *caller UNUSED, const char *format, ...)
{
    static const char *const refusals[][2] = {
        {"tl_custom", "a custom operation makes real system calls"},
        {"MSG_OOB", "urgent data is not simulated"},
        {"tl_spawn", "processes are not simulated"},
        {"tl_child_add", "processes are not simulated"},
        {"tl_socket_open", "only Unix streams are simulated"},
        {"TL_EMBEDDED", "a simulated loop cannot be embedded"},
    };
    char call[256];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(call, sizeof call, format, arguments);
    va_end(arguments);
    for (int i = 0; i < COUNT_OF(refusals); i++)
        if (strstr(call, refusals[i][0]))
            not_applicable(refusals[i][1]);
    fail_at(__FILE__, __LINE__, call, "it cannot be simulated");
}

/* The rules that hold of every kind are still tested, on all the others. */
WRAP(subject, make_subject, int kind)
{
    return __real_make_subject(kind == CUSTOM_RECV ? RECV : kind == CUSTOM_SEND ? SEND : kind);
}

#define REAL_THREADS "it looks at the workers' real threads"
#define OWN_BACKEND "it makes a backend of its own"
#define ERROR_QUEUE "timestamps and MSG_ZEROCOPY are not simulated"
#define EVENTFD "eventfds are not simulated"

/* The rest go by the start of their names. */
static const struct {
    const char *name, *why;
} by_name[] = {
    {"the_loop_sleeps_through_a_write_only_once", OWN_BACKEND},
    {"hearing_late_of_a_write_does_not_postpone", OWN_BACKEND},
    {"only_background_workers_have_the_idle_priority", REAL_THREADS},
    {"workers_block_every_signal", REAL_THREADS},
    {"workers_start_on_first_use", REAL_THREADS},
    {"stalled_background_io_takes_no_place", REAL_THREADS},
    {"a_deadline_that_passes_in_the_workers_queue", REAL_THREADS},
    {"a_queued_error_does_not_make_a", ERROR_QUEUE},
    {"a_reset_ends_what_waits_beside_a_queued_error", ERROR_QUEUE},
    {"a_count_too_large_for_an_eventfd", EVENTFD},
    {"an_eventfd_has_no_position", EVENTFD},
    {"a_partly_cached_read_is_whole", "it looks at the real page cache"},
    {"no_turn_copies_much", "it counts real page faults"},
    {"shared_memory_and_private_mappings", "a simulated file cannot be mapped"},
    {"the_blocking_form_raises_no_sigpipe", "tl_request_run makes real system calls"},
    {"a_given_socket_keeps_its_gro_setting", "GRO is not simulated"},
};

static bool is_used[COUNT_OF(by_name)];

static int row_for(const char *name)
{
    for (int i = 0; i < COUNT_OF(by_name); i++)
        if (strncmp(name, by_name[i].name, strlen(by_name[i].name)) == 0)
            return i;
    return -1;
}

static void leave_out_test(int run UNUSED)
{
    not_applicable(by_name[row_for(tcase_name())].why);
}

static void leave_out_file(int run UNUSED)
{
    not_applicable(OWN_BACKEND);
}

WRAP(void, register_test, test_entry *entry)
{
    int row = row_for(entry->test.name);
    if (row >= 0) {
        entry->test.fn = leave_out_test;
        is_used[row] = true;
    } else if (strstr(entry->test.file, "declared_kinds.c")) {
        entry->test.fn = leave_out_file;
    }
    __real_register_test(entry);
}

TEST(every_name_that_is_left_out_is_that_of_a_test)
{
    for (int i = 0; i < COUNT_OF(by_name); i++)
        ck_assert_msg(is_used[i], "no test is named %s", by_name[i].name);
}
