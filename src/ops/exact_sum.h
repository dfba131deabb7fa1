// A sum of doubles that are not negative, with no rounding, so neither the order nor the grouping
// of its terms can change it. It is one long fixed-point number that spans the range of a double.
#ifndef STC_OPS_EXACT_SUM_H
#define STC_OPS_EXACT_SUM_H

#include <stdint.h>

// Limb i counts units of 2^(32 * i - 1074). A term adds under 2^33 to a limb, so a billion terms
// fit with no carrying, and sums of several ranks merge as plain integers.
enum { STC_EXACT_LIMBS = 67 };

// Zero is the empty sum.
typedef struct stc_exact_sum {
    uint64_t limbs[STC_EXACT_LIMBS];
    uint64_t not_finite; // how many terms were infinite or NaN
} stc_exact_sum;

void stc_exact_sum_add(stc_exact_sum *sum, double term);
void stc_exact_sum_merge(stc_exact_sum *sum, const stc_exact_sum *other);

// The sum to within a unit in the last place, or NaN if a term was not finite.
double stc_exact_sum_value(const stc_exact_sum *sum);

#endif
