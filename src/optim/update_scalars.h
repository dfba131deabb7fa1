// The scalars of the update, as the host writes and reads them, as a program's arguments, and as
// the inputs of auxiliaries.
#ifndef STC_OPTIM_UPDATE_SCALARS_H
#define STC_OPTIM_UPDATE_SCALARS_H

#include "fsdp/storage.h"
#include "ops/update/optimizer.h"
#include "program/auxiliary.h"

// The rank's own sum of squares follows, an stc_exact_sum that is zero at the start, and on
// pipeline rank 0 those of the other ranks.
typedef struct stc_update_scalars {
    stc_grad_norm grad_norm;
    stc_update_settings settings[]; // by parameter id
} stc_update_scalars;

stc_buffer_slice stc_grad_norm_slice(void);
stc_buffer_slice stc_settings_slice(const stc_parameter_storage *storage);
stc_buffer_slice stc_sums_slice(const stc_parameter_storage *storage, int first, int count);

stc_value stc_grad_norm_input(stc_auxiliary_builder *builder);
stc_value stc_settings_input(stc_auxiliary_builder *builder, const stc_parameter_storage *storage);
stc_value stc_sums_input(stc_auxiliary_builder *builder, int count);

#endif
