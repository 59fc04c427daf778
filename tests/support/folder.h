/* Directories to test in. Any failure fails the test. */
#ifndef TESTS_SUPPORT_FOLDER_H
#define TESTS_SUPPORT_FOLDER_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct {
    char path[PATH_MAX / 2];
    int fd; /* closed when the test ends */
} test_folder;

/* An empty directory inside the test's own. */
test_folder make_folder(void);

/* unshare(2), in a user namespace of its own if that is what it takes. False if neither works. */
bool unshare_as_root(int flags);

/* An empty directory on a disk of `size` bytes, which only this process and its children see. Call
 * it before any thread starts. */
test_folder make_small_disk(size_t size);

/* Gives a file these contents; and whether it has them. */
void put_file(int dir, const char *name, const char *text);
bool file_has(int dir, const char *name, const char *text);

/* How many entries a directory has, other than "." and "..". */
int entry_count(int dir);

#endif
