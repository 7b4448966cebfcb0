/* tide_load, whose seeds decide which format is explored. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    read_as_file(load, data, size);
    return 0;
}
