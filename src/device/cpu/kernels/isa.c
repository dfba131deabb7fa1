#include "device/cpu/kernels/isa.h"

#include <stddef.h>

const stc_isa *stc_isa_at(int index) {
    const stc_isa *runnable[3];
    int count = 0;
#if defined(__x86_64__)
    // These also check that the operating system saves the wider registers. Every processor that
    // has both has F16C too, for which not every compiler can ask.
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        if (__builtin_cpu_supports("avx512f"))
            runnable[count++] = &stc_isa_avx512;
        runnable[count++] = &stc_isa_avx2;
    }
#elif defined(__aarch64__)
    runnable[count++] = &stc_isa_neon;
#endif
    runnable[count++] = &stc_isa_portable;
    return index >= 0 && index < count ? runnable[index] : NULL;
}

const char *stc_isa_name(const stc_isa *isa) {
    return isa->name;
}
