/* A program that links //:thinloop_epoll. */
#include <dlfcn.h>

#include "tests/choice/choice.h"
#include "tests/support/seccomp.h"

TEST(epoll_is_the_only_backend)
{
    expect_backends((const char *const[]){"epoll", NULL});
    ck_assert_int_eq(choose(NULL, "io_uring").error, -ENOENT);
}

TEST(it_is_taken_without_an_io_uring_call)
{
    filter_io_uring(SECCOMP_RET_KILL_PROCESS);
    choice made = choose(NULL, NULL);
    ck_assert_str_eq(made.backend, "epoll");
}

TEST(liburing_is_not_linked)
{
    ck_assert_ptr_null(dlsym(RTLD_DEFAULT, "io_uring_queue_init"));
}
