#include "program/scalars.h"

#include "base/integer.h"
#include "base/memory.h"
#include "model/model.h"

#include <stddef.h>

enum { CELL = sizeof(double) };

// ---- A pass ----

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

static int64_t part_offset(const stc_model_signature *signature, int part) {
    int64_t bytes =
        moment_bytes(signature, 2 * signature->moments.count) + (int64_t)sizeof(stc_seed);
    return padded(signature, stc_named_scalar_offset(signature, signature->named_scalars)) +
           part * padded(signature, bytes);
}

int64_t stc_moment_offset(const stc_model_signature *signature, int part, int moment) {
    return part_offset(signature, part) + moment_bytes(signature, moment);
}

int64_t stc_seed_offset(const stc_model_signature *signature, int part) {
    return stc_moment_offset(signature, part, 2 * signature->moments.count);
}

int64_t stc_loss_offset(const stc_model_signature *signature, int parts, int part, int slot) {
    return part_offset(signature, parts) +
           (slot * stc_round_up(parts, STC_CHECKED_LOSSES) + part) * CELL;
}

int64_t stc_scalar_bytes(const stc_model_signature *signature, int parts) {
    return stc_loss_offset(signature, parts, 0, signature->slots.count);
}

// ---- The update ----

static stc_buffer_slice update_scalars(int64_t offset, int64_t bytes) {
    return (stc_buffer_slice){.space = STC_SPACE_UPDATE_SCALARS, .offset = offset, .bytes = bytes};
}

stc_buffer_slice stc_grad_norm_slice(void) {
    return update_scalars(offsetof(stc_update_scalars, grad_norm), sizeof(stc_grad_norm));
}

stc_buffer_slice stc_settings_slice(const stc_placement *placement) {
    int64_t entries = placement->options.compiled.model->parameters.count + 1;
    return update_scalars(offsetof(stc_update_scalars, settings),
                          entries * (int64_t)sizeof(stc_update_settings));
}

stc_buffer_slice stc_sums_slice(const stc_placement *placement, int first, int count) {
    const int64_t size = sizeof(stc_exact_sum);
    stc_buffer_slice settings = stc_settings_slice(placement);
    return update_scalars(settings.offset + settings.bytes + first * size, count * size);
}
