/* libFuzzer's way in, compiled once for each target. */
#include "tests/fuzz/fuzz.h"

#ifdef FUZZ_TARGET
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    FUZZ_TARGET((span){(const char *)data, size});
    return 0;
}
#endif
