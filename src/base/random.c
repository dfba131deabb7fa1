#include "base/random.h"

#include <math.h>

uint64_t stc_random_derive(uint64_t key, uint64_t number) {
    return stc_derive_inline(key, number);
}

uint64_t stc_random_derive_name(uint64_t key, const char *name) {
    for (; *name; name++)
        key = stc_random_derive(key, (unsigned char)*name);
    return stc_random_derive(key, 0);
}

uint32_t stc_random_bits(uint64_t key, uint32_t index) {
    return stc_bits_inline(key, index);
}

double stc_random_uniform(uint64_t key, uint64_t index) {
    return (double)(stc_random_derive(key, index) >> 11) * 0x1p-53;
}

// Box and Muller's transform. The radius is drawn from (0, 1], so its logarithm is finite.
float stc_random_normal(uint64_t key, uint64_t index) {
    uint64_t bits = stc_random_derive(key, index);
    float radius = (float)((int64_t)(bits >> 32) + 1) * 0x1p-32F;
    float turn = (float)(int32_t)(bits & 0xffffff) * 0x1p-24F;
    return sqrtf(-2 * logf(radius)) * cosf(2 * (float)M_PI * turn);
}
