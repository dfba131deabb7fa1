#include "ops/exact_sum.h"

#include <math.h>
#include <string.h>

enum { LIMB_BITS = 32, FRACTION_BITS = 52, SMALLEST_EXPONENT = -1074 };

static void add_shifted(uint64_t *limbs, uint64_t digit, int shift) {
    uint64_t shifted = digit << shift;
    limbs[0] += shifted & UINT32_MAX;
    limbs[1] += shifted >> LIMB_BITS;
}

void stc_exact_sum_add(stc_exact_sum *sum, double term) {
    if (!isfinite(term)) {
        sum->not_finite++;
        return;
    }
    uint64_t bits = 0;
    memcpy(&bits, &term, sizeof bits);
    int exponent = (int)(bits >> FRACTION_BITS & 0x7ff);
    uint64_t significand = bits & ((UINT64_C(1) << FRACTION_BITS) - 1);
    if (exponent > 0) { // a normal number has a hidden bit, and the scale of the exponent below
        significand |= UINT64_C(1) << FRACTION_BITS;
        exponent--;
    }
    uint64_t *limbs = &sum->limbs[exponent / LIMB_BITS];
    add_shifted(limbs, significand & UINT32_MAX, exponent % LIMB_BITS);
    add_shifted(limbs + 1, significand >> LIMB_BITS, exponent % LIMB_BITS);
}

void stc_exact_sum_merge(stc_exact_sum *sum, const stc_exact_sum *other) {
    for (int i = 0; i < STC_EXACT_LIMBS; i++)
        sum->limbs[i] += other->limbs[i];
    sum->not_finite += other->not_finite;
}

double stc_exact_sum_value(const stc_exact_sum *sum) {
    if (sum->not_finite)
        return NAN;
    double value = 0;
    uint64_t carry = 0;
    for (int i = 0; i < STC_EXACT_LIMBS; i++) {
        carry += sum->limbs[i];
        value += ldexp((double)(carry & UINT32_MAX), LIMB_BITS * i + SMALLEST_EXPONENT);
        carry >>= LIMB_BITS;
    }
    return value;
}
