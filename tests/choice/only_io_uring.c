/* A program that links //:thinloop_io_uring. */
#include "tests/choice/choice.h"
#include "tests/support/seccomp.h"

TEST(io_uring_is_the_only_backend)
{
    expect_backends((const char *const[]){"io_uring", NULL});
    ck_assert_int_eq(choose(NULL, "epoll").error, -ENOENT);
}

TEST(it_is_taken_unnamed)
{
    need_io_uring();
    choice made = choose(NULL, NULL);
    ck_assert_str_eq(made.backend, "io_uring");
}

TEST(where_it_is_refused_the_kernels_error_is_the_result)
{
    filter_io_uring(SECCOMP_RET_ERRNO | EPERM);
    ck_assert_int_eq(choose(NULL, NULL).error, -EPERM);
}
