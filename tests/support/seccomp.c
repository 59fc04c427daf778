#include "tests/support/seccomp.h"

#include <linux/filter.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "tests/support/test.h"

enum {
    MAX_LISTED = 16
};

void filter_syscalls(const int *numbers, int count, uint32_t listed, uint32_t others)
{
    EXPECT(count <= MAX_LISTED);
    struct sock_filter code[MAX_LISTED + 3] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
    };
    for (int i = 0; i < count; i++)
        code[1 + i] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, numbers[i], count - i, 0);
    code[count + 1] = (struct sock_filter)BPF_STMT(BPF_RET, others);
    code[count + 2] = (struct sock_filter)BPF_STMT(BPF_RET, listed);

    /* A process that the filter is meant to kill should leave no core file. */
    SYS(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}));
    SYS(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    SYS(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){count + 3, code}));
}

void filter_io_uring(uint32_t action)
{
    static const int calls[] = {SYS_io_uring_setup, SYS_io_uring_enter, SYS_io_uring_register};
    filter_syscalls(calls, COUNT_OF(calls), action, SECCOMP_RET_ALLOW);
}
