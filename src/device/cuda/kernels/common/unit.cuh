// For kernels that only move bytes.
#ifndef STC_DEVICE_CUDA_KERNELS_COMMON_UNIT_CUH
#define STC_DEVICE_CUDA_KERNELS_COMMON_UNIT_CUH

#include <cuda_runtime.h>
#include <stdint.h>

namespace stc {

// Calls `use` with the widest integer or vector that divides `sizes`, which is all the addresses
// and sizes, joined by or.
template <class Use> void with_unit(uint64_t sizes, Use use) {
    if (sizes % 16 == 0)
        use(uint4());
    else if (sizes % 8 == 0)
        use(uint64_t());
    else if (sizes % 4 == 0)
        use(uint32_t());
    else if (sizes % 2 == 0)
        use(uint16_t());
    else
        use(uint8_t());
}

} // namespace stc

#endif
