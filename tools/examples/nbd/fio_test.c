/* Debian's fio writes through the NBD server and verifies what it reads back, on every backend. */
#include <stdio.h>
#include <string.h>

#include "tests/support/test.h"
#include "tools/examples/common/child.h"
#include "tools/examples/nbd/test_client.h"

TEST_EACH(fio_verifies_aligned_and_unaligned_writes, CHILD_BACKENDS)
{
    const char *backend = child_backend(_i);
    int file = make_disk((8 << 20) + 1234);
    child server = child_start(backend, ARGS("tools/examples/nbd", "--file", child_path_of(file)));
    char uri[64];
    (void)snprintf(uri, sizeof uri, "--uri=nbd://127.0.0.1:%s", server.port);

    child_outcome fio =
        child_run(ARGS("fio", "--ioengine=nbd", uri, "--verify=crc32c", "--verify_state_save=0",
                       "--rw=randwrite", "--iodepth=32", "--name=aligned", "--size=4m", "--bs=4k",
                       "--fsync=256", "--name=unaligned", "--offset=4m", "--size=4m", "--bs=9001"));
    ck_assert_msg(fio.exit_code != 127, "this test needs fio: apt-get install fio");
    ck_assert_msg(fio.exit_code == 0 && strstr(fio.output, "READ: bw="), "%.3000s", fio.output);
    child_stop(&server);
}
