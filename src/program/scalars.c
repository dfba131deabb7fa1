#include "program/scalars.h"

#include "base/integer.h"
#include "base/memory.h"

enum { CELL = sizeof(double) };

static int64_t moment_bytes(const stc_model_signature *signature, int moments) {
    int64_t bytes = 0;
    for (int i = 0; i < moments; i++)
        bytes += stc_round_up(signature->moments.items[i / 2].channels * CELL, STC_ALIGNMENT);
    return bytes;
}

// Moments are vectors, which kernels want aligned.
static int64_t padded(const stc_model_signature *signature, int64_t bytes) {
    return signature->moments.count ? stc_round_up(bytes, STC_ALIGNMENT) : bytes;
}

int64_t stc_scale_offset(int term) {
    return (int64_t)term * CELL;
}

int64_t stc_inf_mask_offset(const stc_model_signature *signature, int term) {
    return stc_scale_offset(signature->terms.count + term);
}

int64_t stc_named_scalar_offset(const stc_model_signature *signature, int scalar) {
    return stc_inf_mask_offset(signature, signature->terms.count + scalar);
}

int64_t stc_micro_batch_stride(const stc_model_signature *signature) {
    int own_scales = stc_replicas_run_in_step(signature) ? signature->terms.count : 0;
    return padded(signature, moment_bytes(signature, 2 * signature->moments.count) +
                                 (int64_t)sizeof(stc_seed) + stc_scale_offset(own_scales));
}

static int64_t micro_batch_offset(const stc_model_signature *signature, int micro_batch) {
    return padded(signature, stc_named_scalar_offset(signature, signature->named_scalars)) +
           micro_batch * stc_micro_batch_stride(signature);
}

int64_t stc_moment_offset(const stc_model_signature *signature, int micro_batch, int moment) {
    return micro_batch_offset(signature, micro_batch) + moment_bytes(signature, moment);
}

int64_t stc_seed_offset(const stc_model_signature *signature, int micro_batch) {
    return stc_moment_offset(signature, micro_batch, 2 * signature->moments.count);
}

int64_t stc_own_scale_offset(const stc_model_signature *signature, int micro_batch, int term) {
    return stc_seed_offset(signature, micro_batch) + (int64_t)sizeof(stc_seed) +
           stc_scale_offset(term);
}

int64_t stc_loss_offset(const stc_model_signature *signature, int micro_batches, int micro_batch,
                        int slot) {
    return micro_batch_offset(signature, micro_batches) +
           (slot * stc_round_up(micro_batches, STC_CHECKED_LOSSES) + micro_batch) * STC_LOSS_STRIDE;
}

int64_t stc_scalar_bytes(const stc_model_signature *signature, int micro_batches) {
    return stc_loss_offset(signature, micro_batches, 0, signature->slots.count);
}
