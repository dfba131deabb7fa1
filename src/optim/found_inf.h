// A training pass ends by checking its losses on the device. One that is not finite makes the
// gradient norm not finite too, and so stops the update on every rank. The update can therefore be
// queued behind the pass, with no wait for the host in between.
#ifndef STC_OPTIM_FOUND_INF_H
#define STC_OPTIM_FOUND_INF_H

#include "optim/update_scalars.h"
#include "program/emitter.h"

STC_MUST_USE stc_status stc_compile_found_inf(stc_auxiliary_builder *builder);

// Checks the losses of a rank's layers, in all of a replica's micro-batches.
void stc_lower_found_inf(stc_emitter *emitter, const stc_parameter_storage *storage,
                         const stc_model_signature *signature, int micro_batches, int rank);

#endif
