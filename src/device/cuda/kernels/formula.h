// The launcher of all formulas in ops/elementwise/formulas.h. It keeps the promises of kernels.h.
#ifndef STC_DEVICE_CUDA_KERNELS_FORMULA_H
#define STC_DEVICE_CUDA_KERNELS_FORMULA_H

#include "device/cuda/kernels/kernels.h"
#include "ops/elementwise/formulas.h"
#include "ops/elementwise/strides.h"

STC_BEGIN_C

// An absent operand has no data. y may be an operand of its own type.
typedef struct stc_cuda_formula {
    stc_formula formula;
    stc_strides strides;
    stc_cuda_array operands[STC_FORMULA_OPERANDS], y;
    bool in_f32; // as stc_computes_in_f32 says; otherwise it takes any dtype, and computes in f64
} stc_cuda_formula;

void stc_cuda_compute(const stc_cuda_queue *queue, const stc_cuda_formula *call);

STC_END_C

#endif
