/* Seccomp filters on the calling thread. They cannot be taken off, so use them in a child. */
#ifndef TESTS_SUPPORT_SECCOMP_H
#define TESTS_SUPPORT_SECCOMP_H

#include <linux/seccomp.h>
#include <stdint.h>

/* Answers the `count` system calls listed with one SECCOMP_RET_ action and the rest with another.
 */
void filter_syscalls(const int *numbers, int count, uint32_t listed, uint32_t others);

/* Answers io_uring's three system calls with `action`. */
void filter_io_uring(uint32_t action);

#endif
