// Where things lie in the scalars of a pass, and in those of the update.
#ifndef STC_PIPE_SCALARS_H
#define STC_PIPE_SCALARS_H

#include "pipe/deployment.h"

// ---- A pass ----
//
//     │ scales │ alarms │ named scalars │ moments, seed │ ... │ losses │ ...
//                                          for each part        for each slot
//
// A loss, a scale, an alarm and a named scalar have 8 bytes, whatever their dtype. `part` counts a
// replica's micro-batches in the order of the data.

// A slot's losses are screened this many at a time, and padded with zeros to suit.
enum { STC_SCREENED_LOSSES = 32 };

int64_t stc_scale_offset(int term);
int64_t stc_alarm_offset(const stc_wiring *wiring, int term);
int64_t stc_named_scalar_offset(const stc_wiring *wiring, int scalar);
int64_t stc_seed_offset(const stc_wiring *wiring, int part);
int64_t stc_loss_offset(const stc_wiring *wiring, int parts, int part, int slot);

// Moment 2i is the mean of slot i, and the next is its variance.
int64_t stc_moment_offset(const stc_wiring *wiring, int part, int moment);

int64_t stc_scalar_bytes(const stc_wiring *wiring, int parts);

// ---- The update ----

// The rank's own stc_exact_sum follows, zero at the start, and on pipeline rank 0 those of the
// rest.
typedef struct stc_update_scalars {
    stc_update_verdict verdict;
    stc_update_settings settings[]; // by parameter id
} stc_update_scalars;

stc_operand stc_verdict_operand(void);
stc_operand stc_settings_operand(const stc_deployment *deployment);
stc_operand stc_sums_operand(const stc_deployment *deployment, int first, int count);

#endif
