// Where things lie in the scalars of a pass, and in those of the update.
#ifndef STC_PROGRAM_SCALARS_H
#define STC_PROGRAM_SCALARS_H

#include "pipe/placement.h"

// ---- A pass ----
//
//     │ scales │ alarms │ named scalars │ moments, seed │ ... │ losses │ ...
//                                          for each part        for each slot
//
// A loss, a scale, an alarm and a named scalar have 8 bytes, whatever their dtype. `part` counts a
// replica's micro-batches in the order of the data.

// A slot's losses are screened this many at a time, and padded with zeros to suit.
enum { STC_CHECKED_LOSSES = 32 };

int64_t stc_scale_offset(int term);
int64_t stc_inf_mask_offset(const stc_model_signature *signature, int term);
int64_t stc_named_scalar_offset(const stc_model_signature *signature, int scalar);
int64_t stc_seed_offset(const stc_model_signature *signature, int part);
int64_t stc_loss_offset(const stc_model_signature *signature, int parts, int part, int slot);

// Moment 2i is the mean of slot i, and the next is its variance.
int64_t stc_moment_offset(const stc_model_signature *signature, int part, int moment);

int64_t stc_scalar_bytes(const stc_model_signature *signature, int parts);

// ---- The update ----

// The rank's own stc_exact_sum follows, zero at the start, and on pipeline rank 0 those of the
// rest.
typedef struct stc_update_scalars {
    stc_grad_norm grad_norm;
    stc_update_settings settings[]; // by parameter id
} stc_update_scalars;

stc_buffer_slice stc_grad_norm_slice(void);
stc_buffer_slice stc_settings_slice(const stc_placement *placement);
stc_buffer_slice stc_sums_slice(const stc_placement *placement, int first, int count);

#endif
