// A sum of doubles that are not negative, with no rounding, so neither the order nor the grouping
// of its terms can change it. It is one long fixed-point number that spans the range of a double.
#ifndef STC_OPS_UPDATE_EXACT_SUM_H
#define STC_OPS_UPDATE_EXACT_SUM_H

#include "base/host_device.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

// Limb i counts units of 2^(32 * i - 1074). A term adds under 2^33 to a limb, so a billion terms
// fit with no carrying, and sums of several ranks merge as plain integers.
enum { STC_EXACT_LIMBS = 67, STC_TERM_LIMBS = 3, STC_LIMB_BITS = 32 };

// Zero is the empty sum.
typedef struct stc_exact_sum {
    uint64_t limbs[STC_EXACT_LIMBS];
    uint64_t not_finite; // how many terms were infinite or NaN
} stc_exact_sum;

void stc_exact_sum_add(stc_exact_sum *sum, double term);
void stc_exact_sum_merge(stc_exact_sum *sum, const stc_exact_sum *other);

// What a finite term adds to the limbs from `first` on.
typedef struct stc_exact_term {
    int first;
    uint64_t limbs[STC_TERM_LIMBS];
} stc_exact_term;

STC_HOST_DEVICE stc_exact_term stc_exact_term_of(double term) {
    const int fraction_bits = 52;
    uint64_t bits = 0;
    memcpy(&bits, &term, sizeof bits);
    int exponent = (int)(bits >> fraction_bits & 0x7ff);
    uint64_t significand = bits & ((UINT64_C(1) << fraction_bits) - 1);
    if (exponent > 0) { // a normal number has a hidden bit, and the scale of the exponent below
        significand |= UINT64_C(1) << fraction_bits;
        exponent--;
    }
    uint64_t low = (significand & UINT32_MAX) << exponent % STC_LIMB_BITS;
    uint64_t high = (significand >> STC_LIMB_BITS) << exponent % STC_LIMB_BITS;
    stc_exact_term split = {
        exponent / STC_LIMB_BITS,
        {low & UINT32_MAX, (low >> STC_LIMB_BITS) + (high & UINT32_MAX), high >> STC_LIMB_BITS},
    };
    return split;
}

// Leaves each limb below 2^32, with room for a billion more terms. Equal sums then have equal
// bytes.
STC_HOST_DEVICE void stc_exact_sum_carry(stc_exact_sum *sum) {
    for (int i = 0; i + 1 < STC_EXACT_LIMBS; i++) {
        sum->limbs[i + 1] += sum->limbs[i] >> STC_LIMB_BITS;
        sum->limbs[i] &= UINT32_MAX;
    }
}

// The sum to within a unit in the last place, or NaN if a term was not finite.
STC_HOST_DEVICE double stc_exact_sum_value(const stc_exact_sum *sum) {
    const int smallest_exponent = -1074;
    if (sum->not_finite)
        return NAN;
    double value = 0;
    uint64_t carry = 0;
    for (int i = 0; i < STC_EXACT_LIMBS; i++) {
        carry += sum->limbs[i];
        value += ldexp((double)(carry & UINT32_MAX), STC_LIMB_BITS * i + smallest_exponent);
        carry >>= STC_LIMB_BITS;
    }
    return value;
}

#endif
