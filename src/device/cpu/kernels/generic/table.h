// Compiles every kernel for the instruction set that includes this file. See vector.h.
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_TABLE_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_TABLE_H

#include "device/cpu/kernels/generic/activation.h"
#include "device/cpu/kernels/generic/attention/bias_gradient.h"
#include "device/cpu/kernels/generic/attention/forward.h"
#include "device/cpu/kernels/generic/convert.h"
#include "device/cpu/kernels/generic/cross_entropy.h"
#include "device/cpu/kernels/generic/elementwise.h"
#include "device/cpu/kernels/generic/formula.h"
#include "device/cpu/kernels/generic/matmul.h"
#include "device/cpu/kernels/generic/norm.h"
#include "device/cpu/kernels/generic/optimizer.h"
#include "device/cpu/kernels/generic/reduction/softmax.h"
#include "device/cpu/kernels/generic/reduction/top_k.h"
#include "device/cpu/kernels/generic/rope.h"
#include "device/cpu/kernels/generic/thin_matmul.h"

const stc_isa ISA = {
    .name = ISA_NAME,
    .fused = FUSED,
    .tile_rows = TILE_ROWS,
    .panel_columns = PANEL_COLUMNS,
    .matmul_workspace = matmul_workspace,
    .attention_workspace = attention_workspace,
    .convert = convert_kernel,
    .activate = activation_kernel,
    .swiglu = swiglu_kernel,
    .combine = combine_kernel,
    .formula = formula_kernel,
    .dropout = dropout_kernel,
    .sum_rows = sum_rows_kernel,
    .multiply = matmul_kernel,
    .multiply_thin = thin_matmul_kernel,
    .prepack = prepack_kernel,
    .normalize = normalize_kernel,
    .norm_gradient = norm_gradient_kernel,
    .rope = rope_kernel,
    .attend = attention_kernel,
    .attention_gradient = attention_gradient_kernel,
    .attention_bias_gradient = bias_gradient_kernel,
    .log_sum_exp = log_sum_exp_kernel,
    .cross_entropy_gradient = cross_entropy_gradient_kernel,
    .softmax = softmax_kernel,
    .sum_lines = sum_lines_kernel,
    .sum_lines_gradient = sum_lines_gradient_kernel,
    .top_k = top_k_kernel,
    .cross_entropy_each = cross_entropy_each_kernel,
    .row_squares = row_squares_kernel,
    .adamw = adamw_kernel,
    .sgd = sgd_kernel,
};

#endif
