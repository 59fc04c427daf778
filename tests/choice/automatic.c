/* Which backend a loop takes when all are linked. Each test has a process, so filters can stay. */
#include <linux/capability.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/choice/choice.h"
#include "tests/support/seccomp.h"

static const int refusals[] = {EPERM, ENOSYS, ENOMEM, EINVAL};

TEST(backends_are_listed_best_first_and_found_by_exact_name)
{
    expect_backends((const char *const[]){"io_uring", "epoll", "poll", NULL});
    ck_assert_ptr_null(tl_backend_at(SIZE_MAX));
    ck_assert_ptr_null(tl_backend_find(""));
    ck_assert_ptr_null(tl_backend_find("epol"));
    ck_assert_ptr_null(tl_backend_find(NULL));
}

TEST(io_uring_is_taken_where_it_works)
{
    need_io_uring();
    choice made = choose(NULL, NULL);
    ck_assert_str_eq(made.backend, "io_uring");
    ck_assert_str_ne(made.reason, "");
}

TEST_EACH(epoll_is_taken_where_io_uring_is_refused_and_the_reason_says_so, COUNT_OF(refusals))
{
    filter_io_uring(SECCOMP_RET_ERRNO | refusals[_i]);
    choice made = choose(NULL, NULL);
    ck_assert_str_eq(made.backend, "epoll");
    ck_assert_msg(strstr(made.reason, "io_uring"), "%s", made.reason);
    if (refusals[_i] == EPERM)
        ck_assert_msg(strstr(made.reason, strerror(EPERM)), "%s", made.reason);
}

TEST(epoll_is_taken_where_a_ring_can_be_made_but_not_entered)
{
    static const int enter[] = {SYS_io_uring_enter};
    filter_syscalls(enter, 1, SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW);
    choice made = choose(NULL, NULL);
    ck_assert_str_eq(made.backend, "epoll");
}

/* Kernels that charge rings to RLIMIT_MEMLOCK exempt whoever has CAP_IPC_LOCK. */
TEST_EACH(a_loop_is_made_however_little_memory_may_be_locked, 2)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    rlim_t limit = _i ? 64 << 10 : 0;
    SYS(syscall(SYS_capset, &header, none));
    SYS(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){limit, limit}));
    ck_assert_int_eq(choose(NULL, NULL).error, 0);
}

TEST(a_backend_that_is_named_works_or_fails)
{
    filter_io_uring(SECCOMP_RET_ERRNO | EPERM);
    ck_assert_int_eq(choose("io_uring", NULL).error, -EPERM);
    ck_assert_int_eq(choose(NULL, "io_uring").error, -EPERM);
}

TEST(the_variable_names_a_backend_and_the_reason_says_so)
{
    choice made = choose(NULL, "poll");
    ck_assert_str_eq(made.backend, "poll");
    ck_assert_msg(strstr(made.reason, "THINLOOP_BACKEND"), "%s", made.reason);
    ck_assert_int_eq(choose(NULL, "kqueue").error, -ENOENT);
}

TEST(an_empty_variable_names_nothing)
{
    choice empty = choose(NULL, ""), unset = choose(NULL, NULL);
    ck_assert_int_eq(empty.error, 0);
    ck_assert_str_eq(empty.backend, unset.backend);
}

TEST(the_options_come_before_the_variable)
{
    choice made = choose("epoll", "poll");
    ck_assert_str_eq(made.backend, "epoll");
    ck_assert_int_eq(choose("epoll", "kqueue").error, 0);
}

static const char *in_options, *in_variable;

static int choose_where_io_uring_kills(void)
{
    filter_io_uring(SECCOMP_RET_KILL_PROCESS);
    return -choose(in_options, in_variable).error;
}

TEST(naming_another_backend_makes_no_io_uring_call)
{
    int unnamed = status_of_child(choose_where_io_uring_kills);
    ck_assert(WIFSIGNALED(unnamed) && WTERMSIG(unnamed) == SIGSYS);
    in_variable = "epoll";
    ck_assert_int_eq(status_of_child(choose_where_io_uring_kills), 0);
    in_variable = NULL;
    in_options = "epoll";
    ck_assert_int_eq(status_of_child(choose_where_io_uring_kills), 0);
    in_options = "poll";
    ck_assert_int_eq(status_of_child(choose_where_io_uring_kills), 0);
}
