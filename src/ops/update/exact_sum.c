#include "ops/update/exact_sum.h"

void stc_exact_sum_add(stc_exact_sum *sum, double term) {
    if (!isfinite(term)) {
        sum->not_finite++;
        return;
    }
    stc_exact_term split = stc_exact_term_of(term);
    for (int i = 0; i < STC_TERM_LIMBS; i++)
        sum->limbs[split.first + i] += split.limbs[i];
}

void stc_exact_sum_merge(stc_exact_sum *sum, const stc_exact_sum *other) {
    for (int i = 0; i < STC_EXACT_LIMBS; i++)
        sum->limbs[i] += other->limbs[i];
    sum->not_finite += other->not_finite;
}
