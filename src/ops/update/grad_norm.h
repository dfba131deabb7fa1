// The gradient norm over all ranks, the clip factor that follows from it, and found-inf.
#ifndef STC_OPS_UPDATE_GRAD_NORM_H
#define STC_OPS_UPDATE_GRAD_NORM_H

#include "ops/update/exact_sum.h"
#include "ops/update/settings.h"

// The device decides these from the gradients of all ranks.
typedef struct stc_grad_norm {
    double norm;  // if it is not finite, every parameter is idle
    double scale; // what gradients are multiplied by, to clip them and to undo the loss scale
} stc_grad_norm;

STC_HOST_DEVICE stc_grad_norm stc_grad_norm_of(const stc_update_settings *settings,
                                               const stc_exact_sum *squares) {
    double norm = sqrt(stc_exact_sum_value(squares)) / settings->loss_scale;
    // PyTorch's clip_grad_norm_ adds the same small number.
    double clip_factor = settings->clip > 0 ? fmin(1.0, settings->clip / (norm + 1e-6)) : 1;
    stc_grad_norm result = {norm, clip_factor / settings->loss_scale};
    return result;
}

// The norm is built from blocks of this many elements, counted from the start of each tensor.
enum { STC_NORM_BLOCK = 1024 };

extern const stc_op stc_op_add_squares; // (settings, sum, gradient): sum, an stc_exact_sum, grows
// The same with a term for each element, in f64. It is slower, and needs no blocks, so the elements
// may be divided among the ranks in any way. It leaves the sum carried, since a model may have more
// elements than a limb has room for.
extern const stc_op stc_op_add_each_square;

extern const stc_op stc_op_grad_norm; // (settings, sums of all ranks) → an stc_grad_norm

// A loss of any dtype lies in the low bytes of a 64-bit cell. Its inf mask is the bits that are all
// set only if it is not finite, or so large that a sum of such losses might not be. Zero finds
// nothing.
uint64_t stc_inf_mask_of(stc_dtype dtype);

STC_HOST_DEVICE bool stc_found_inf(uint64_t inf_mask, uint64_t loss) {
    return inf_mask && (loss & inf_mask) == inf_mask;
}

// (inf mask, losses, sum), all i64: each loss that matches the mask counts in the sum as a term
// that is not finite. So it stops the update on every rank, with no word from the host.
extern const stc_op stc_op_found_inf;

#endif
