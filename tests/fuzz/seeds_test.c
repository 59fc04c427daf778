/* Runs each fuzz target without libFuzzer, over its seeds and every prefix of them. */
#include <fcntl.h>
#include <glob.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"
#include "tests/support/test.h"

static void run_seeds(const char *pattern, void (*target)(span))
{
    glob_t seeds;
    ck_assert_msg(glob(pattern, 0, NULL, &seeds) == 0, "nothing matches %s", pattern);
    for (size_t i = 0; i < seeds.gl_pathc; i++) {
        char seed[4096];
        int fd = SYS(open(seeds.gl_pathv[i], O_RDONLY));
        int size = SYS(read(fd, seed, sizeof seed));
        close(fd);
        for (int prefix = 0; prefix <= size; prefix++)
            target((span){seed, prefix});
    }
    globfree(&seeds);
}

#define SEEDS_TEST(target)                                                                         \
    TEST(the_##target##_target_holds_on_its_seeds)                                                 \
    {                                                                                              \
        run_seeds("tests/fuzz/seeds/" #target "/*", fuzz_##target);                                \
    }

SEEDS_TEST(address)
SEEDS_TEST(log)
SEEDS_TEST(nbd)
SEEDS_TEST(redis)
