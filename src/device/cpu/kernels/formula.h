// The kernel of all formulas in ops/elementwise/formulas.h. It keeps the promises of kernels.h.
#ifndef STC_DEVICE_CPU_KERNELS_FORMULA_H
#define STC_DEVICE_CPU_KERNELS_FORMULA_H

#include "device/cpu/kernels/kernels.h"
#include "ops/elementwise/formulas.h"
#include "ops/elementwise/strides.h"

// Each tensor is f32, bf16, f16 or u8, and an absent operand has no data. y may be an operand of
// its own type. As u8 it takes only results from 0 to 255.
typedef struct stc_cpu_formula {
    stc_formula formula;
    stc_strides strides;
    stc_tensor operands[STC_FORMULA_OPERANDS], y;
} stc_cpu_formula;

void stc_cpu_compute(const stc_cpu *cpu, const stc_cpu_formula *call);

#endif
