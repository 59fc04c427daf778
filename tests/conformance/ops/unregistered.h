/* A kernel that will register nothing more with a ring, as when locked memory has run out. */
#ifndef TESTS_CONFORMANCE_OPS_UNREGISTERED_H
#define TESTS_CONFORMANCE_OPS_UNREGISTERED_H

/* For the rest of the test, io_uring_register fails with the positive `error`. */
void refuse_registrations(int error);

#endif
