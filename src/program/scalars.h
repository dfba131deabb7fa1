// Where things lie in the scalars of a pass:
//
//     │ scales │ inf masks │ named scalars │ moments, seed │ ... │ losses │ ...
//                                           for each micro-batch  for each slot
//
// Where replicas run in step, each micro-batch also has scales of its own after its seed, which are
// 0 if it has no rows.
//
// A loss, a scale, an inf mask and a named scalar have 8 bytes, whatever their dtype. A replica's
// micro-batches are counted in the order of the data.
#ifndef STC_PROGRAM_SCALARS_H
#define STC_PROGRAM_SCALARS_H

#include "model/signature.h"

// A slot's losses are checked for infinities this many at a time, and padded with zeros to suit.
enum { STC_CHECKED_LOSSES = 32 };

int64_t stc_scale_offset(int term);
int64_t stc_inf_mask_offset(const stc_model_signature *signature, int term);
int64_t stc_named_scalar_offset(const stc_model_signature *signature, int scalar);
int64_t stc_seed_offset(const stc_model_signature *signature, int micro_batch);
int64_t stc_loss_offset(const stc_model_signature *signature, int micro_batches, int micro_batch,
                        int slot);

// Only where replicas run in step.
int64_t stc_own_scale_offset(const stc_model_signature *signature, int micro_batch, int term);

// Moment 2i is the mean of slot i, and the next is its variance.
int64_t stc_moment_offset(const stc_model_signature *signature, int micro_batch, int moment);

// From one micro-batch's loss to the next one's, and likewise for its moments and its seed.
enum { STC_LOSS_STRIDE = sizeof(double) };
int64_t stc_micro_batch_stride(const stc_model_signature *signature);

int64_t stc_scalar_bytes(const stc_model_signature *signature, int micro_batches);

#endif
